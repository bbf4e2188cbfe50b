"""Each family's settings, which know its size and how to build it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from data_prep.errors import UserError
from zoo.settings.base import Count, Positive, Settings, Share

if TYPE_CHECKING:
    from zoo.models.language_model import LanguageModel

FAMILIES: dict[str, type["ModelSettings"]] = {}


class ModelSettings(Settings):
    prefix = "model."

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        FAMILIES[cls.family()] = cls

    @classmethod
    def family(cls) -> str:
        """The name that a run stores. A user's class can never take a built-in one."""
        return cls.__name__.lower() if cls.__module__ == __name__ else f"custom:{cls.__name__}"

    def parameters_by_layer(self, vocab_size: int) -> dict[str, int]:
        """Empty where only building or counting can tell."""
        return {}


class NGram(ModelSettings):
    """Counts of runs of `order` tokens. With no `alpha`, add-alpha picks it on validation."""

    order: Annotated[int, Field(ge=1, le=64)] = 2
    smoothing: Literal["add-alpha", "kneser-ney"] = "kneser-ney"
    alpha: Positive | None = None

    def changed(self, changes: Mapping[str, object]) -> Self:
        changes = dict(changes)
        if "context" in changes:  # the key that the windowed models use for the same thing
            context = str(changes.pop("context"))
            if not context.isdecimal():
                raise UserError(f"model.context cannot be {context!r}: it should be a whole number")
            changes["order"] = int(context) + 1
        return super().changed(changes)


class NeuralSettings(ModelSettings):
    """Subclass this, with fields of your own and `build`, to train a Keras model of your own."""

    def build(self, vocab_size: int, boundary_id: int) -> "LanguageModel":
        raise UserError(f"{type(self).__name__} needs a method build(vocab_size, boundary_id)")


class Embedded(NeuralSettings):
    """What the built-in neural families share."""

    dropout: Share = 0.0
    tied: bool = False
    # keras: the stock layers' defaults. fan_in: N(0, 1/fan_in), embeddings N(0, 0.01^2).
    # uniform: every weight within +-init_scale. by_width: embeddings within +-init_scale, and a
    # recurrent layer's weights within +-1/sqrt(its width).
    init: Literal["keras", "fan_in", "uniform", "by_width"] = "keras"
    init_scale: Positive = 0.1

    def _head_parameters(self, features: int, embedding: int, vocab_size: int) -> int:
        if not self.tied:
            return (features + 1) * vocab_size
        return vocab_size + (features * embedding if features != embedding else 0)


class CBOW(Embedded):
    """The sum of the last `context` embeddings, which cannot see their order."""

    context: Count = 3
    embedding_size: Count = 128

    def build(self, vocab_size: int, boundary_id: int) -> "LanguageModel":
        from zoo.models.cbow import CBOWModel

        return CBOWModel(self, vocab_size, boundary_id)

    def parameters_by_layer(self, vocab_size: int) -> dict[str, int]:
        width = self.embedding_size
        return {
            "embedding": vocab_size * width,
            "head": self._head_parameters(width, width, vocab_size),
        }


class MLP(Embedded):
    """The last `context` embeddings side by side, then a tanh layer (Bengio et al. 2003)."""

    context: Count = 6
    embedding_size: Count = 64
    hidden_size: Count = 512
    direct: bool = False

    def build(self, vocab_size: int, boundary_id: int) -> "LanguageModel":
        from zoo.models.mlp import MLPModel

        return MLPModel(self, vocab_size, boundary_id)

    def parameters_by_layer(self, vocab_size: int) -> dict[str, int]:
        joined = self.context * self.embedding_size
        return {
            "embedding": vocab_size * self.embedding_size,
            "hidden": (joined + 1) * self.hidden_size,
            **({"direct": joined * vocab_size} if self.direct else {}),
            "head": self._head_parameters(self.hidden_size, self.embedding_size, vocab_size),
        }


class Recurrent(Embedded):
    """A stack of recurrent layers. With no `embedding_size`, it is the last layer's width."""

    gates: ClassVar[int]
    biases: ClassVar[int] = 1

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
        """After the embedding, then after each layer."""
        chosen = (self.input_dropout, *[self.between_dropout] * (self.layers - 1), None)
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
        return (input_size + width + self.biases) * self.gates * width


class RNN(Recurrent):
    """Plain (Elman) recurrent layers."""

    gates = 1
    activation: Literal["tanh", "relu"] = "tanh"

    def build(self, vocab_size: int, boundary_id: int) -> "LanguageModel":
        from zoo.models.recurrent import RecurrentModel
        from zoo.models.rnn import RNNCell

        return RecurrentModel(self, RNNCell(self.activation), vocab_size)


class GRU(Recurrent):
    """Gated recurrent units."""

    gates = 3
    biases = 2

    def build(self, vocab_size: int, boundary_id: int) -> "LanguageModel":
        from zoo.models.gru import GRUCell
        from zoo.models.recurrent import RecurrentModel

        return RecurrentModel(self, GRUCell(), vocab_size)


class LSTM(Recurrent):
    """Long short-term memory."""

    gates = 4

    def build(self, vocab_size: int, boundary_id: int) -> "LanguageModel":
        from zoo.models.lstm import LSTMCell
        from zoo.models.recurrent import RecurrentModel

        return RecurrentModel(self, LSTMCell(), vocab_size)


class Mogrifier(Recurrent):
    """An LSTM whose input and hidden vector gate each other, through maps of low `rank` or full."""

    gates = 4
    rounds: Annotated[int, Field(ge=0, le=100)] = 5
    rank: Count | None = None
    # Multiplies each map. Below 1 the gates learn more slowly than the cell, which lets the cell
    # take a learning rate at which five rounds of gating would otherwise blow up.
    map_scale: Positive = 1.0

    def build(self, vocab_size: int, boundary_id: int) -> "LanguageModel":
        from zoo.models.lstm import LSTMCell
        from zoo.models.mogrifier import Mogrification
        from zoo.models.recurrent import RecurrentModel

        return RecurrentModel(self, LSTMCell(), vocab_size, Mogrification)

    def map_shapes(self, input_size: int, width: int) -> list[list[tuple[int, int]]]:
        """For each round, its matrices. The first maps the hidden vector onto the input."""
        ends = [(input_size, width) if i % 2 else (width, input_size) for i in range(self.rounds)]
        return [[(a, self.rank), (self.rank, b)] if self.rank else [(a, b)] for a, b in ends]

    def _layer_parameters(self, input_size: int, width: int) -> int:
        maps = sum(a * b for shapes in self.map_shapes(input_size, width) for a, b in shapes)
        return super()._layer_parameters(input_size, width) + maps


class Transformer(Embedded):
    """Layers of self-attention, in each of which a token sees the last `context` positions."""

    hidden_size: Count = 128
    layers: Annotated[int, Field(ge=1, le=1000)] = 3
    heads: Count = 4
    context: Count = 32

    @model_validator(mode="after")
    def _check_heads(self) -> Self:
        if self.hidden_size % self.heads:
            raise UserError(
                f"model.hidden_size={self.hidden_size} does not divide among "
                f"model.heads={self.heads}: make it a multiple"
            )
        return self

    def build(self, vocab_size: int, boundary_id: int) -> "LanguageModel":
        from zoo.models.transformer import TransformerModel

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
