"""The base of every neural model, and its compiled form under the NumPy contract."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from keras import ops

from data_prep.errors import UserError
from zoo import backend
from zoo.backend import Tensor
from zoo.contract import Predictor, State
from zoo.layers import quantization
from zoo.layers.loss import softmax_nats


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
        """Layers make their weights when `check_shapes` first calls them."""

    def check_shapes(self, vocab_size: int) -> None:
        state = self.initial_state(2)
        logits, after = self(ops.zeros((2, 3), "int32"), state)
        if tuple(logits.shape) != (2, 3, vocab_size) or after.shape != state.shape:
            raise UserError(
                f"{type(self).__name__} must turn tokens [2, 3] into logits [2, 3, {vocab_size}] "
                f"and keep its state {state.shape}; it gave {logits.shape} and {after.shape}"
            )

    # The rest is optional.

    def undecayed_weights(self) -> list[keras.Variable]:
        """The weights that AdamW does not decay, besides any with "bias" in its name."""
        return []

    def gate_activations(self, tokens: Tensor) -> dict[str, dict[str, Tensor]]:
        """Each layer's gates, [T, H] each, as the model reads tokens [T]. For `zoo inspect`."""
        return {}

    def forget_gates(self, tokens: Tensor) -> dict[str, Tensor]:
        """The share of its memory that each head keeps, [B, T, H] by layer. For `zoo inspect`."""
        return {}

    def recurrent_matrices(self) -> dict[str, dict[str, Tensor]]:
        """The recurrent matrix of each gate of each layer. For `zoo inspect`."""
        return {}

    def as_stock_keras(self) -> keras.Model | None:
        """The same model in Keras's own layers, if it has them: tokens in, logits out."""
        return None

    def as_native_onnx(self) -> Any:
        """An ONNX model that is faster than the one converted from `call`, if there is one."""
        return None


def weights_of(model: LanguageModel) -> dict[str, np.ndarray]:
    """The model's weights, under names for people to read.

    They are loaded by their order and not by name, since Keras numbers unnamed layers anew.
    """
    arrays = {}
    for index, weight in enumerate(model.weights):
        layer_and_name = "-".join(weight.path.split("/")[-2:])
        arrays[f"{index:03}-{layer_and_name}"] = ops.convert_to_numpy(weight)
    return arrays


def load_weights(model: LanguageModel, arrays: Mapping[str, np.ndarray]) -> None:
    values = list(arrays.values())
    if [tuple(weight.shape) for weight in model.weights] != [value.shape for value in values]:
        raise UserError("the stored weights do not fit this model: its settings or code differ")
    model.set_weights(values)


class NeuralPredictor(Predictor):
    """A Keras model, compiled, behind the NumPy contract."""

    def __init__(self, model: LanguageModel) -> None:
        self.keras_model = model
        self._step = backend.compiled(model.call, model.variables)
        self._nats = backend.compiled(model.nats, model.variables)

    def initial_state(self, batch_size: int) -> State:
        return self.keras_model.initial_state(batch_size)

    def step(self, tokens: np.ndarray, state: State) -> tuple[np.ndarray, State]:
        logits, state = self._step(tokens, state)
        return np.asarray(logits), state

    def nats(
        self, tokens: np.ndarray, targets: np.ndarray, state: State
    ) -> tuple[np.ndarray, State]:
        nats, state = self._nats(tokens, targets, state)
        return np.asarray(nats), state

    def as_tensorflow(self) -> tuple[Any, Any, Any]:
        """The SavedModel holds quantised matrices as bytes, and `step` unpacks them."""
        import tensorflow as tf

        model = self.keras_model
        packed = [quantization.packed(ops.convert_to_numpy(one)) for one in model.variables]
        held = [
            tf.Variable(small.codes, trainable=False) if small else variable.value
            for variable, small in zip(model.variables, packed, strict=True)
        ]

        def step(tokens: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
            unpacked = [
                (variable, tf.cast(codes, tf.float32) * small.step)
                for variable, small, codes in zip(model.variables, packed, held, strict=True)
                if small
            ]
            with keras.StatelessScope(unpacked):
                return model.call(tokens, state)

        if not any(packed):
            return held, model.initial_state, model.call
        return held, model.initial_state, step
