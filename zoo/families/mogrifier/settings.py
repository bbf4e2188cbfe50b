"""The settings of a Mogrifier LSTM."""

from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from zoo.families.lstm.cell import LSTM
from zoo.settings.base import Count, Positive

if TYPE_CHECKING:
    from zoo.layers.language_model import LanguageModel


class Mogrifier(LSTM):
    """An LSTM whose input and hidden vector gate each other, through maps of low `rank` or full."""

    stored_name = "mogrifier"
    step = LSTM.step  # named again, so that the LSTM's shortcuts, such as cuDNN, do not apply

    rounds: Annotated[int, Field(ge=0, le=100)] = 5
    rank: Count | None = None
    # Multiplies each map. Below 1 the gates learn more slowly than the cell, which lets the cell
    # take a learning rate at which five rounds of gating would otherwise blow up.
    map_scale: Positive = 1.0

    def build(self, vocab_size: int, boundary_id: int) -> "LanguageModel":
        from zoo.families.base.recurrent import RecurrentModel
        from zoo.families.mogrifier.model import Mogrification

        return RecurrentModel(self, vocab_size, Mogrification)

    def map_shapes(self, input_size: int, width: int) -> list[list[tuple[int, int]]]:
        """The shapes of each round's matrices. Round 1 maps the hidden vector onto the input."""
        ends = [(input_size, width) if i % 2 else (width, input_size) for i in range(self.rounds)]
        return [[(a, self.rank), (self.rank, b)] if self.rank else [(a, b)] for a, b in ends]

    def _layer_parameters(self, input_size: int, width: int) -> int:
        maps = sum(a * b for shapes in self.map_shapes(input_size, width) for a, b in shapes)
        return super()._layer_parameters(input_size, width) + maps
