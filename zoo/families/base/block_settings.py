"""The settings that the families built of residual blocks share."""

from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from zoo.families.base.settings import Embedded
from zoo.settings.base import Count

if TYPE_CHECKING:
    from zoo.families.base.mixer import Mixer
    from zoo.layers.language_model import LanguageModel

Multiple = Annotated[int, Field(ge=1, le=16)]  # of hidden_size
MLPRatio = Annotated[float, Field(ge=0, le=16)]  # an MLP's width over hidden_size; 0 for none


class Blocks(Embedded):
    """A stack of blocks, each a mixer along time and perhaps an MLP. A family gives the mixer."""

    hidden_size: Count = 128
    embedding_size: Count | None = None
    layers: Annotated[int, Field(ge=1, le=1000)] = 2
    convolution: Annotated[int, Field(ge=1, le=32)] = 4  # its width in tokens

    def mixer(self, layer: int, name: str) -> "Mixer":
        """A new mixer for the block at `layer`, which counts from 0."""
        raise NotImplementedError

    def mixer_parameters(self, layer: int) -> int:
        raise NotImplementedError

    def mlp_width(self, layer: int) -> int:
        return 0

    def build(self, vocab_size: int, boundary_id: int) -> "LanguageModel":
        from zoo.families.base.blocks import BlockModel

        return BlockModel(self, vocab_size)

    @property
    def embedding_width(self) -> int:
        return self.embedding_size or self.hidden_size

    def parameters_by_layer(self, vocab_size: int) -> dict[str, int]:
        width, embedding = self.hidden_size, self.embedding_width

        def block(layer: int) -> int:
            count = width + self.mixer_parameters(layer)  # the norm's gain, and the mixer
            if mlp_width := self.mlp_width(layer):
                count += width + 3 * width * mlp_width  # another gain, and SwiGLU's matrices
            return count

        widening = embedding * width if embedding != width else 0
        return {
            "embedding": vocab_size * embedding + widening,
            **{f"block_{layer + 1}": block(layer) for layer in range(self.layers)},
            "norm": width,
            "head": self._head_parameters(width, embedding, vocab_size),
        }

    def floats_per_token(self, window: int) -> int:
        return 40 * self.layers * self.hidden_size
