"""The settings of a continuous bag of words."""

from typing import TYPE_CHECKING

from zoo.families.base.settings import Windowed
from zoo.settings.base import Count

if TYPE_CHECKING:
    from zoo.layers.language_model import LanguageModel


class CBOW(Windowed):
    """The sum of the last `context` embeddings, which cannot see their order."""

    stored_name = "cbow"

    context: Count = 3
    embedding_size: Count = 128

    def build(self, vocab_size: int, boundary_id: int) -> "LanguageModel":
        from zoo.families.cbow.model import CBOWModel

        return CBOWModel(self, vocab_size, boundary_id)

    def parameters_by_layer(self, vocab_size: int) -> dict[str, int]:
        width = self.embedding_size
        return {
            "embedding": vocab_size * width,
            "head": self._head_parameters(width, width, vocab_size),
        }
