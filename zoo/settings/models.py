"""Each family's settings, which know its size and how to build it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import Field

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
    # uniform: every weight within +-init_scale.
    init: Literal["keras", "fan_in", "uniform"] = "keras"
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
    """A stack of recurrent layers. With no `embedding_size`, it is `hidden_size`."""

    gates: ClassVar[int]
    biases: ClassVar[int] = 1

    hidden_size: Count = 256
    embedding_size: Count | None = None
    layers: Annotated[int, Field(ge=1, le=1000)] = 1

    @property
    def embedding_width(self) -> int:
        return self.embedding_size or self.hidden_size

    def parameters_by_layer(self, vocab_size: int) -> dict[str, int]:
        hidden, embedding = self.hidden_size, self.embedding_width
        inputs = [embedding] + [hidden] * (self.layers - 1)
        return {
            "embedding": vocab_size * embedding,
            **{
                f"{self.family()}_{i}": (width + hidden + self.biases) * self.gates * hidden
                for i, width in enumerate(inputs, 1)
            },
            "head": self._head_parameters(hidden, embedding, vocab_size),
        }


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
