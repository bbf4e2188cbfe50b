"""The settings of a minGRU."""

from typing import TYPE_CHECKING

from zoo.families.base.block_settings import Blocks, MLPRatio, Multiple

if TYPE_CHECKING:
    from zoo.families.base.mixer import Mixer


class MinGRU(Blocks):
    """Blocks of a GRU whose gates see only the input, `expansion` times as wide as the model."""

    stored_name = "mingru"

    expansion: Multiple = 2
    mlp_ratio: MLPRatio = 2

    def mixer(self, layer: int, name: str) -> "Mixer":
        from zoo.families.mingru.model import MinGRUMixer

        return MinGRUMixer(self, name)

    def mixer_parameters(self, layer: int) -> int:
        return (self.convolution + 3 * self.expansion * self.hidden_size) * self.hidden_size

    def mlp_width(self, layer: int) -> int:
        return round(self.mlp_ratio * self.hidden_size)
