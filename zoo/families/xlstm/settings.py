"""The settings of an xLSTM."""

from typing import TYPE_CHECKING, Self

from pydantic import model_validator

from data_prep.errors import UserError
from zoo.families.base.block_settings import Blocks, MLPRatio, Multiple
from zoo.families.base.settings import require_whole_heads
from zoo.settings.base import Count

if TYPE_CHECKING:
    from zoo.families.base.mixer import Mixer


class XLSTM(Blocks):
    """mLSTM and sLSTM blocks. `blocks` has a letter for each, and repeats to fill the layers."""

    stored_name = "xlstm"

    blocks: str = "m"
    heads: Count = 4
    expansion: Multiple = 2  # of an mLSTM block
    mlp_ratio: MLPRatio = 2  # of an sLSTM block

    @model_validator(mode="after")
    def _check_blocks(self) -> Self:
        require_whole_heads(self.hidden_size, self.heads)
        if not self.blocks or self.blocks.strip("ms"):
            raise UserError(
                f"model.blocks cannot be {self.blocks!r}: write m for an mLSTM block and s for an "
                "sLSTM block, as in m, s or mms"
            )
        if len(self.blocks) > self.layers:
            raise UserError(
                f"model.blocks={self.blocks} names {len(self.blocks)} blocks and model.layers is "
                f"{self.layers}: name fewer, or add layers"
            )
        return self

    def mixer(self, layer: int, name: str) -> "Mixer":
        from zoo.families.xlstm.mlstm import MLSTMMixer
        from zoo.families.xlstm.slstm import SLSTMMixer

        if self._is_matrix(layer):
            return MLSTMMixer(self, f"mlstm_{layer + 1}")
        return SLSTMMixer(self, f"slstm_{layer + 1}")

    def mixer_parameters(self, layer: int) -> int:
        width, heads = self.hidden_size, self.heads
        if not self._is_matrix(layer):
            return width * (4 * width + 4 * width // heads + self.convolution + 6)
        inner = self.expansion * width
        return inner * (3 * (width + inner // heads + 2 * heads + 1) + self.convolution) + 2 * heads

    def mlp_width(self, layer: int) -> int:
        return 0 if self._is_matrix(layer) else round(self.mlp_ratio * self.hidden_size)

    def _is_matrix(self, layer: int) -> bool:
        return self.blocks[layer % len(self.blocks)] == "m"
