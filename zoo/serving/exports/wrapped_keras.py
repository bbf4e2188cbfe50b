"""A model that has no stock layers, as one Keras layer that can be saved: tokens in, logits out."""

from typing import Any

import keras

from zoo.backend import Tensor
from zoo.models.language_model import build_model
from zoo.settings.models import FAMILIES, NeuralSettings


@keras.saving.register_keras_serializable("zoo")
class LanguageModelLayer(keras.Layer):
    def __init__(
        self,
        family: str,
        settings: dict[str, Any],
        vocab_size: int,
        boundary_id: int,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        described = FAMILIES[family](**settings)
        assert isinstance(described, NeuralSettings)
        self.vocab_size = vocab_size
        self.model = build_model(described, vocab_size, boundary_id, seed=0)
        self.built = True

    def call(self, tokens: Tensor, training: bool = False) -> Tensor:
        state = self.model.initial_state(keras.ops.shape(tokens)[0])
        return self.model(tokens, state, training=training)[0]

    def compute_output_spec(self, tokens: Tensor, training: bool = False) -> keras.KerasTensor:
        return keras.KerasTensor((*tokens.shape, self.vocab_size))
