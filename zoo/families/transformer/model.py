"""A small causal transformer, with sliding-window attention and relative positions."""

import keras
import numpy as np
from keras import ops

from zoo.backend import Tensor
from zoo.families.transformer.settings import Transformer
from zoo.layers.dropout import Dropout
from zoo.layers.head import Head, embedding_layer
from zoo.layers.language_model import LanguageModel
from zoo.layers.precision import product

UNSEEN = -1e9  # the score of a key that a query may not look at
EPSILON = 1e-5


class TransformerModel(LanguageModel):
    """A transformer whose state is the last `context` positions: [B, context, 1 + layers * 2 H].

    Each position holds whether a token has been there yet, and then every layer's key and value.
    """

    def __init__(self, settings: Transformer, vocab_size: int) -> None:
        super().__init__(name=settings.short_name())
        self.context, self.width = settings.context, settings.hidden_size
        self.embedding = embedding_layer(settings.initializers(), vocab_size, self.width)
        self.dropout = Dropout(settings.dropout)
        self.blocks = [Block(settings, f"block_{n}") for n in range(1, settings.layers + 1)]
        self.norm = _norm("norm")
        self.head = Head(settings.initializers(), self.embedding, self.width, settings.tied)

    def initial_state(self, batch_size: int | Tensor) -> Tensor:
        return ops.zeros((batch_size, self.context, 1 + len(self.blocks) * 2 * self.width))

    def features(
        self, tokens: Tensor, state: Tensor, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        x = self.dropout(self.embedding(tokens) * self.width**0.5, training=training)  # [B, T, H]
        # The keys stand at S = context + T positions: those in the state, and then the new ones.
        filled = ops.concatenate([state[..., :1], ops.ones_like(x[..., :1])], axis=1)  # [B, S, 1]
        places = ops.arange(ops.shape(filled)[1], dtype="int32")
        distance = places[self.context :, None] - places[None, :]  # [T, S]
        in_window = ops.logical_and(distance >= 0, distance < self.context)
        visible = ops.logical_and(in_window, filled[:, None, None, :, 0] > 0)  # [B, 1, T, S]
        distance = ops.clip(distance, 0, self.context - 1)
        kept = [filled]
        memories = ops.split(state[..., 1:], len(self.blocks), axis=-1)
        for block, memory in zip(self.blocks, memories, strict=True):
            x, keys_and_values = block(x, memory, distance, visible, training=training)
            kept.append(keys_and_values)
        return self.norm(x), ops.concatenate([k[:, -self.context :] for k in kept], axis=-1)


class Block(keras.Layer):
    """A residual block: x + attention(norm(x)), and then x + feed_forward(norm(x))."""

    def __init__(self, settings: Transformer, name: str) -> None:
        super().__init__(name=name)
        self.heads, self.width = settings.heads, settings.hidden_size
        self.norms = [_norm("attention_norm"), _norm("feed_forward_norm")]
        self.dropout = Dropout(settings.dropout)

        def matrix(name: str, rows: int, columns: int) -> keras.Variable:
            """Its rows and columns are counted in multiples of the width."""
            shape = (rows * self.width, columns * self.width)
            initializer = settings.initializers()("kernel")
            return self.add_weight(shape=shape, initializer=initializer, name=name)

        # Each head starts by preferring near tokens, at a rate of its own (Press et al. 2022).
        slopes = np.geomspace(1, 2 / settings.context, self.heads)
        nearness = (-np.arange(settings.context)[:, None] * slopes).astype("float32")
        with keras.name_scope(name):
            self.query = matrix("query", 1, 1)
            self.key_value = matrix("key_value", 1, 2)
            self.merge = matrix("merge", 1, 1)
            self.widen = matrix("widen", 1, 4)
            self.narrow = matrix("narrow", 4, 1)
            self.by_distance = self.add_weight(
                shape=nearness.shape,
                initializer=keras.initializers.Constant(nearness),
                name="distance_bias",
            )

    def build(self, *shapes: object) -> None:
        for norm in self.norms:
            norm.build((None, None, self.width))

    def call(
        self, x: Tensor, memory: Tensor, distance: Tensor, visible: Tensor, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        normed = self.norms[0](x)
        keys_and_values = ops.concatenate([memory, product(normed, self.key_value)], axis=1)
        K, V = map(self._by_head, ops.split(keys_and_values, 2, axis=-1))  # [B, heads, S, d]
        Q = self._by_head(product(normed, self.query))  # [B, heads, T, d]
        d = self.width // self.heads

        # softmax(Q K' / sqrt(d) + a bias for the distance) V
        scores = product(Q, ops.swapaxes(K, 2, 3)) / d**0.5  # [B, heads, T, S]
        scores += ops.transpose(ops.take(self.by_distance, distance, axis=0), (2, 0, 1))
        attention = ops.softmax(ops.where(visible, scores, UNSEEN))
        mixed = product(attention, V)
        mixed = ops.reshape(ops.swapaxes(mixed, 1, 2), ops.shape(x))  # the heads side by side
        x += self.dropout(product(mixed, self.merge), training=training)

        hidden = ops.relu(product(self.norms[1](x), self.widen))
        x += self.dropout(product(hidden, self.narrow), training=training)
        return x, keys_and_values

    def _by_head(self, x: Tensor) -> Tensor:
        """[B, T, H] -> [B, heads, T, d]."""
        shape = (*ops.shape(x)[:2], self.heads, self.width // self.heads)
        return ops.swapaxes(ops.reshape(x, shape), 1, 2)


def _norm(name: str) -> keras.Layer:
    return keras.layers.LayerNormalization(epsilon=EPSILON, name=name)
