"""The settings of a stack of recurrent layers, which also hold its cell's equations."""

import math
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from pydantic import Field, field_validator, model_validator

from data_prep.errors import UserError
from zoo.families.base.settings import Embedded
from zoo.settings.base import Count, Share

if TYPE_CHECKING:
    from zoo.layers.language_model import LanguageModel

Tensor = Any
Vectors = tuple[Tensor, ...]


class Recurrent(Embedded):
    """A stack of recurrent layers. Subclass this, with `gate_names` and `step`, for your own cell.

    With no `embedding_size`, it is the last layer's width.
    """

    gate_names: ClassVar[tuple[str, ...]] = ("hidden",)  # x and r have a block for each
    carry_size: ClassVar[int] = 1  # vectors that a layer carries on, the hidden one first
    biases: ClassVar[int] = 1  # with 2, r has a bias of its own

    hidden_size: Count | tuple[Count, ...] = 256  # of all layers, or of each
    embedding_size: Count | None = None
    layers: Annotated[int, Field(ge=1, le=1000)] = 1

    # AWD-LSTM's regularisers. Where the next two are None, `dropout` applies there too.
    input_dropout: Share | None = None
    between_dropout: Share | None = None
    locked_dropout: bool = False
    token_dropout: Share = 0.0
    weight_drop: Share = 0.0
    activation_penalty: Annotated[float, Field(ge=0)] = 0.0
    change_penalty: Annotated[float, Field(ge=0)] = 0.0

    def step(self, x: Tensor, r: Tensor, carry: Vectors) -> tuple[Vectors, Vectors]:
        """One step: from x = input W + b and r = h U, it returns the new carry and the gates.

        Whatever else `step_back` needs may follow the gates.
        """
        raise UserError(f"{type(self).__name__} needs a method step(x, r, carry)")

    def extra_weights(self, input_size: int, width: int) -> dict[str, tuple[int, ...]]:
        """The shapes of a layer's other weights, which `step` gets by name."""
        return {}

    def first_bias(self) -> tuple[float, ...] | None:
        """A value for each gate's bias to start at, in place of `init`'s."""
        return None

    def build(self, vocab_size: int, boundary_id: int) -> "LanguageModel":
        from zoo.families.base.recurrent import RecurrentModel

        return RecurrentModel(self, vocab_size)

    def optional_method(self, name: str) -> Any:
        """The method `step_back`, `stock_layer` or `onnx_operator`, or None if there is none.

        One that is inherited does not count once a subclass has replaced the `step` that it is for.
        """
        for kind in type(self).__mro__:
            if name in vars(kind):
                return getattr(self, name)
            if "step" in vars(kind):
                break
        return None

    def floats_per_token(self, window: int) -> int:
        return 4 * sum(self.widths) * len(self.gate_names) + 2 * self.embedding_width

    @field_validator("hidden_size", mode="before")
    @classmethod
    def _split_at_commas(cls, value: object) -> object:
        return value.split(",") if isinstance(value, str) and "," in value else value

    @model_validator(mode="after")
    def _check_widths(self) -> Self:
        if len(self.widths) != self.layers:
            raise UserError(
                f"model.hidden_size gives {len(self.widths)} widths and model.layers is "
                f"{self.layers}: give one width, or one for each layer"
            )
        return self

    @property
    def widths(self) -> tuple[int, ...]:
        sizes = self.hidden_size
        return sizes if isinstance(sizes, tuple) else (sizes,) * self.layers

    @property
    def embedding_width(self) -> int:
        return self.embedding_size or self.widths[-1]

    @property
    def layer_sizes(self) -> list[tuple[int, int]]:
        """Each layer's input size and width."""
        return list(zip((self.embedding_width, *self.widths), self.widths, strict=False))

    @property
    def dropout_rates(self) -> tuple[float, ...]:
        """The rate of dropout after the embedding, and then after each layer."""
        between = [self.between_dropout] * (self.layers - 1)
        chosen = (self.input_dropout, *between, self.dropout)
        return tuple(self.dropout if rate is None else rate for rate in chosen)

    def parameters_by_layer(self, vocab_size: int) -> dict[str, int]:
        return {
            "embedding": vocab_size * self.embedding_width,
            **{
                f"{self.family()}_{number}": self._layer_parameters(*sizes)
                for number, sizes in enumerate(self.layer_sizes, 1)
            },
            "head": self._head_parameters(self.widths[-1], self.embedding_width, vocab_size),
        }

    def _layer_parameters(self, input_size: int, width: int) -> int:
        extras = sum(map(math.prod, self.extra_weights(input_size, width).values()))
        return (input_size + width + self.biases) * len(self.gate_names) * width + extras
