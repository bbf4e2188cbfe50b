"""The settings of a Gated DeltaNet."""

from typing import TYPE_CHECKING, Self

from pydantic import model_validator

from zoo.families.base.block_settings import Blocks, MLPRatio
from zoo.families.base.settings import require_whole_heads
from zoo.settings.base import Count

if TYPE_CHECKING:
    from zoo.families.base.mixer import Mixer


class DeltaNet(Blocks):
    """Blocks of the gated delta rule. With `negative_eigenvalues`, a token can flip a memory."""

    stored_name = "deltanet"

    heads: Count = 4
    negative_eigenvalues: bool = False
    mlp_ratio: MLPRatio = 2

    @model_validator(mode="after")
    def _check_heads(self) -> Self:
        require_whole_heads(self.hidden_size, self.heads)
        return self

    def mixer(self, layer: int, name: str) -> "Mixer":
        from zoo.families.deltanet.model import DeltaNetMixer

        return DeltaNetMixer(self, name)

    def mixer_parameters(self, layer: int) -> int:
        width, heads = self.hidden_size, self.heads
        return width * (5 * width + 2 * heads + 3 * self.convolution) + 2 * heads + width // heads

    def mlp_width(self, layer: int) -> int:
        return round(self.mlp_ratio * self.hidden_size)
