"""The base of every neural model, and its compiled form under the NumPy contract."""

from collections.abc import Mapping

import keras
import numpy as np
from keras import ops

from data_prep.errors import UserError
from zoo import backend
from zoo.backend import Tensor
from zoo.models.contract import Predictor, State
from zoo.models.layers.loss import softmax_nats
from zoo.settings import NeuralSettings


class LanguageModel(keras.Model):
    """A body that gives features, and a `head` layer that turns them into logits.

    State goes in and comes out as one tensor, batch first. Keras's `stateful=True` would carry
    nothing on JAX, and on TensorFlow would leak from training into validation.
    """

    head: keras.Layer

    def initial_state(self, batch_size: int | Tensor) -> Tensor:
        raise NotImplementedError("a LanguageModel needs initial_state(batch_size)")

    def features(
        self, tokens: Tensor, state: Tensor, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        """tokens [B, T], state -> features [B, T, H], state."""
        raise NotImplementedError("a LanguageModel needs features(tokens, state, training)")

    def call(self, tokens: Tensor, state: Tensor, training: bool = False) -> tuple[Tensor, Tensor]:
        features, state = self.features(tokens, state, training=training)
        return self.head(features), state

    def nats(
        self, tokens: Tensor, targets: Tensor, state: Tensor, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        features, state = self.features(tokens, state, training=training)
        # As one matrix of B * T rows, the output layer is a single plain product.
        logits = self.head(ops.reshape(features, (-1, features.shape[-1])))
        nats = softmax_nats(logits, ops.reshape(targets, (-1,)))
        return ops.reshape(nats, ops.shape(targets)), state

    def build(self, *shapes: object) -> None:
        """Layers make their weights when `build_model` first calls them."""


def build_model(
    settings: NeuralSettings, vocab_size: int, boundary_id: int, seed: int
) -> LanguageModel:
    with backend.seeded(seed):
        try:
            model = settings.build(vocab_size, boundary_id)
            state = model.initial_state(2)
            logits, next_state = model(ops.zeros((2, 3), "int32"), state)
        except (AttributeError, NameError, NotImplementedError, TypeError, ValueError) as error:
            if not settings.family().startswith("custom:"):
                raise
            cause = " ".join(str(error).split())[:300]
            raise UserError(f"{type(settings).__name__} does not build: {cause}") from error
    if tuple(logits.shape) != (2, 3, vocab_size) or next_state.shape != state.shape:
        raise UserError(
            f"{type(model).__name__} must turn tokens [2, 3] into logits [2, 3, {vocab_size}] and "
            f"keep its state's shape {state.shape}; it gave {logits.shape} and {next_state.shape}"
        )
    return model


def weights_of(model: LanguageModel) -> dict[str, np.ndarray]:
    """Named for people to read. They load by order, since Keras numbers unnamed layers anew."""
    return {
        f"{index:03}-{'-'.join(weight.path.split('/')[-2:])}": ops.convert_to_numpy(weight)
        for index, weight in enumerate(model.weights)
    }


def load_weights(model: LanguageModel, arrays: Mapping[str, np.ndarray]) -> None:
    values = list(arrays.values())
    if [tuple(weight.shape) for weight in model.weights] != [value.shape for value in values]:
        raise UserError("the stored weights do not fit this model: its settings or code differ")
    model.set_weights(values)


class NeuralPredictor(Predictor):
    def __init__(self, model: LanguageModel) -> None:
        self.model = model
        self._step = backend.compiled(model.call, model.variables)
        self._nats = backend.compiled(model.nats, model.variables)

    def initial_state(self, batch_size: int) -> State:
        return self.model.initial_state(batch_size)

    def step(self, tokens: np.ndarray, state: State) -> tuple[np.ndarray, State]:
        logits, state = self._step(tokens, state)
        return np.asarray(logits), state

    def nats(
        self, tokens: np.ndarray, targets: np.ndarray, state: State
    ) -> tuple[np.ndarray, State]:
        nats, state = self._nats(tokens, targets, state)
        return np.asarray(nats), state
