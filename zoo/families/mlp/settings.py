"""The settings of a feed-forward model."""

from typing import TYPE_CHECKING

from zoo.families.base.settings import Windowed
from zoo.settings.base import Count

if TYPE_CHECKING:
    from zoo.layers.language_model import LanguageModel


class MLP(Windowed):
    """The last `context` embeddings side by side, then a tanh layer (Bengio et al. 2003)."""

    stored_name = "mlp"

    context: Count = 6
    embedding_size: Count = 64
    hidden_size: Count = 512
    direct: bool = False

    def build(self, vocab_size: int, boundary_id: int) -> "LanguageModel":
        from zoo.families.mlp.model import MLPModel

        return MLPModel(self, vocab_size, boundary_id)

    def parameters_by_layer(self, vocab_size: int) -> dict[str, int]:
        joined = self.context * self.embedding_size
        counts = {
            "embedding": vocab_size * self.embedding_size,
            "hidden": (joined + 1) * self.hidden_size,
        }
        if self.direct:
            counts["direct"] = joined * vocab_size
        counts["head"] = self._head_parameters(self.hidden_size, self.embedding_size, vocab_size)
        return counts

    def floats_per_token(self, window: int) -> int:
        return super().floats_per_token(window) + 4 * self.hidden_size
