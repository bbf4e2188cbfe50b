"""The settings of a transformer."""

from typing import TYPE_CHECKING, Annotated, Self

from pydantic import Field, model_validator

from zoo.families.base.settings import Embedded, require_whole_heads
from zoo.settings.base import Count

if TYPE_CHECKING:
    from zoo.layers.language_model import LanguageModel


class Transformer(Embedded):
    """Layers of self-attention, in each of which a token sees the last `context` positions."""

    stored_name = "transformer"

    hidden_size: Count = 128
    layers: Annotated[int, Field(ge=1, le=1000)] = 3
    heads: Count = 4
    context: Count = 32

    @model_validator(mode="after")
    def _check_heads(self) -> Self:
        require_whole_heads(self.hidden_size, self.heads)
        return self

    def build(self, vocab_size: int, boundary_id: int) -> "LanguageModel":
        from zoo.families.transformer.model import TransformerModel

        return TransformerModel(self, vocab_size)

    def parameters_by_layer(self, vocab_size: int) -> dict[str, int]:
        width = self.hidden_size
        block = 12 * width * width + 4 * width + self.context * self.heads
        return {
            "embedding": vocab_size * width,
            **{f"block_{number}": block for number in range(1, self.layers + 1)},
            "norm": 2 * width,
            "head": self._head_parameters(width, width, vocab_size),
        }

    def floats_per_token(self, window: int) -> int:
        return self.layers * (16 * self.hidden_size + 2 * self.heads * (self.context + window))
