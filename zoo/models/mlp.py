"""The feed-forward language model of Bengio et al. (2003): logits = b + W x + U tanh(d + H x)."""

import keras
from keras import ops

from zoo.backend import Tensor
from zoo.models.layers.ends import Head
from zoo.models.layers.initializers import initializer
from zoo.models.layers.precision import product
from zoo.models.windowed import WindowedModel
from zoo.settings.models import MLP


class MLPModel(WindowedModel):
    def __init__(self, settings: MLP, vocab_size: int, boundary_id: int) -> None:
        super().__init__(settings, vocab_size, boundary_id)
        self.joined_size = settings.context * settings.embedding_size
        self.hidden = keras.layers.Dense(
            settings.hidden_size,
            kernel_initializer=initializer(settings, "kernel"),
            bias_initializer=initializer(settings, "bias"),
            name="hidden",
        )
        self.hidden.build((None, self.joined_size))
        direct_size = self.joined_size if settings.direct else 0
        self.head = Head(settings, self.embedding, settings.hidden_size, direct_size)

    def features(
        self, tokens: Tensor, state: Tensor, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        vectors, state = self.windows(tokens, state)  # [B, T, context, E]
        x = self.dropout(ops.reshape(vectors, (-1, self.joined_size)), training=training)
        hidden = ops.tanh(product(x, self.hidden.kernel) + self.hidden.bias)  # [B * T, H]
        features = self.dropout(hidden, training=training)
        if self.head.direct is not None:
            features = ops.concatenate([features, x], axis=-1)
        return ops.reshape(features, (*ops.shape(tokens), features.shape[-1])), state
