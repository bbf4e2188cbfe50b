"""The settings of a Mamba-2."""

from typing import TYPE_CHECKING, Self

from pydantic import model_validator

from zoo.families.base.block_settings import Blocks, Multiple
from zoo.families.base.settings import require_whole_heads
from zoo.settings.base import Count

if TYPE_CHECKING:
    from zoo.families.base.mixer import Mixer


class Mamba2(Blocks):
    """Selective state-space blocks, which keep `state_size` numbers for each of their channels."""

    stored_name = "mamba2"

    heads: Count = 4
    state_size: Count = 16
    expansion: Multiple = 2

    @model_validator(mode="after")
    def _check_heads(self) -> Self:
        require_whole_heads(self.hidden_size, self.heads)
        return self

    def mixer(self, layer: int, name: str) -> "Mixer":
        from zoo.families.mamba2.model import Mamba2Mixer

        return Mamba2Mixer(self, name)

    def mixer_parameters(self, layer: int) -> int:
        inner = self.expansion * self.hidden_size
        channels = inner + 2 * self.state_size
        matrices = self.hidden_size * (2 * inner + channels + self.heads)
        return matrices + (self.convolution + 1) * channels + 3 * self.heads + inner
