"""The settings of every neural model, and those that the built-in ones share."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from data_prep.errors import UserError
from zoo.settings.base import Count, Positive, Share
from zoo.settings.model import ModelSettings

if TYPE_CHECKING:
    from zoo.layers.initializers import Initializers
    from zoo.layers.language_model import LanguageModel, NeuralPredictor


class NeuralSettings(ModelSettings):
    """Subclass this, with fields of your own and `build`, to train a Keras model of your own."""

    fitted_by = "gradients"

    def build(self, vocab_size: int, boundary_id: int) -> "LanguageModel":
        raise UserError(f"{type(self).__name__} needs a method build(vocab_size, boundary_id)")

    def build_model(self, vocab_size: int, boundary_id: int, seed: int) -> "LanguageModel":
        """Call `build` under a seed, make all the model's weights, and check its shapes."""
        from zoo import backend

        backend.start()
        with backend.seeded(seed):
            try:
                model = self.build(vocab_size, boundary_id)
                model.check_shapes(vocab_size)
            except Exception as error:
                if isinstance(error, UserError) or not self.is_custom():
                    raise
                cause = " ".join(str(error).split())[:300]
                raise UserError(f"{type(self).__name__} does not build: {cause}") from error
        return model

    def load_predictor(
        self, arrays: Mapping[str, Any], vocab_size: int, boundary_id: int
    ) -> "NeuralPredictor":
        model = self.build_model(vocab_size, boundary_id, seed=0)
        from zoo.layers.language_model import NeuralPredictor, load_weights

        load_weights(model, arrays)
        return NeuralPredictor(model)

    def tokens_in_state(self) -> int:
        """How many tokens the state is, if it is only the last few, and otherwise 0.

        Only a model with such a state can have its batches shuffled.
        """
        return 0

    def floats_per_token(self, window: int) -> int:
        """About how many numbers the body keeps for each token of a training batch."""
        return 0

    def has_cudnn(self, backend: str) -> bool:
        """Whether the model can `train_on_cudnn`."""
        return False

    def divergence_hint(self) -> str:
        """What in this model, if anything, makes training blow up."""
        return ""


class Embedded(NeuralSettings):
    """The settings that the built-in neural families share: an embedding, a body and a head."""

    has_sampled_softmax = True

    parameters: Annotated[int, Field(ge=1, le=10**11)] | None = None  # scales the widths
    dropout: Share = 0.0
    tied: bool = False
    # keras: the stock layers' defaults. fan_in: N(0, 1/fan_in), embeddings N(0, 0.01^2).
    # uniform: every weight within +-init_scale. by_width: embeddings within +-init_scale, and a
    # recurrent layer's weights within +-1/sqrt(its width).
    init: Literal["keras", "fan_in", "uniform", "by_width"] = "keras"
    init_scale: Positive = 0.1

    def wanted_parameters(self) -> int | None:
        return self.parameters

    def initializers(self) -> "Initializers":
        from zoo.layers.initializers import Initializers

        return Initializers(self.init, self.init_scale)

    def _head_parameters(self, features: int, embedding: int, vocab_size: int) -> int:
        if not self.tied:
            return (features + 1) * vocab_size
        return vocab_size + (features * embedding if features != embedding else 0)


class Windowed(Embedded):
    """A model of the last `context` tokens."""

    context: Count
    embedding_size: Count

    def tokens_in_state(self) -> int:
        return self.context

    def floats_per_token(self, window: int) -> int:
        return 2 * self.context * self.embedding_size


def require_whole_heads(hidden_size: int, heads: int) -> None:
    if hidden_size % heads:
        raise UserError(
            f"model.hidden_size={hidden_size} does not divide among model.heads={heads}: "
            "make it a multiple"
        )
