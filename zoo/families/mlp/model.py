"""The feed-forward language model of Bengio et al. (2003): logits = b + W x + U tanh(d + H x)."""

import keras
from keras import ops

from zoo.backend import Tensor
from zoo.families.base.windowed import WindowedModel
from zoo.families.mlp.settings import MLP
from zoo.layers import stock
from zoo.layers.head import Head
from zoo.layers.precision import product


class MLPModel(WindowedModel):
    def __init__(self, settings: MLP, vocab_size: int, boundary_id: int) -> None:
        super().__init__(settings, vocab_size, boundary_id)
        self.joined_size = settings.context * settings.embedding_size
        self.hidden = keras.layers.Dense(
            settings.hidden_size,
            kernel_initializer=settings.initializers()("kernel"),
            bias_initializer=settings.initializers()("bias"),
            name="hidden",
        )
        self.hidden.build((None, self.joined_size))
        direct_size = self.joined_size if settings.direct else 0
        self.head = Head(
            settings.initializers(),
            self.embedding,
            size=settings.hidden_size,
            tied=settings.tied,
            direct=direct_size,
        )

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

    def stock_features(self, vectors: list[Tensor], dropout: keras.Layer) -> Tensor:
        x = dropout(ops.concatenate(vectors, axis=-1))
        hidden = keras.layers.Dense(self.hidden.units, "tanh", name="hidden")
        features = dropout(stock.call_with(hidden, x, *self.hidden.weights))
        return features if self.head.direct is None else ops.concatenate([features, x], axis=-1)
