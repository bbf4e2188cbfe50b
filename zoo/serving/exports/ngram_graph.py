"""`zoo.models.ngram` in TensorFlow operations."""

import tensorflow as tf

from zoo.backend import Tensor
from zoo.models.ngram import NONE, NGramModel


class NGramGraph(tf.Module):
    def __init__(self, model: NGramModel) -> None:
        super().__init__()
        self.size = model.vocab_size
        # One more entry each, past every key, so that no lookup is out of range.
        self.keys = [_extended(level.keys, tf.int64.max) for level in model.levels]
        self.weights = [_extended(level.weights, 0) for level in model.levels]
        self.backoffs = [_extended(level.backoffs, 1) for level in model.levels]

    def initial_state(self, batch_size: Tensor) -> Tensor:
        return tf.fill([batch_size, len(self.keys)], NONE)

    def step(self, tokens: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        seen = tf.concat([state, tokens], axis=1)
        ids, order = tf.cast(seen, tf.int64), len(self.keys)
        none = tf.constant(NONE, tf.int64)
        p = tf.fill([tf.size(tokens), self.size], tf.constant(1 / self.size, tf.float64))
        # At each position, the context that ends there: empty at first, a token longer each level.
        contexts = tf.zeros_like(ids)
        for level, keys in enumerate(self.keys):
            p = self._refined(p, level, tf.reshape(contexts[:, order:], [-1]))
            before = tf.pad(
                contexts[:, :-1], [[0, 0], [1, 0]], constant_values=NONE if level else 0
            )
            wanted = tf.where((before != NONE) & (ids != NONE), before * self.size + ids, none)
            index = _position(keys, wanted)
            contexts = tf.where(tf.gather(keys, index) == wanted, index, none)
        logits = tf.cast(tf.math.log(p), tf.float32)
        return (
            tf.reshape(logits, [tf.shape(tokens)[0], tf.shape(tokens)[1], self.size]),
            seen[:, -order:],
        )

    def _refined(self, p: Tensor, level: int, contexts: Tensor) -> Tensor:
        keys, backoffs = self.keys[level], self.backoffs[level]
        backoff = tf.gather(backoffs, contexts % backoffs.shape[0])  # NONE is the last
        starts, stops = (_position(keys, (contexts + more) * self.size) for more in (0, 1))
        grams = tf.ragged.range(starts, stops)
        places = tf.stack([grams.value_rowids(), tf.gather(keys, grams.values) % self.size], axis=1)
        weights = tf.cast(tf.gather(self.weights[level], grams.values), tf.float64)
        return tf.tensor_scatter_nd_add(p * tf.cast(backoff, tf.float64)[:, None], places, weights)


def _extended(values: Tensor, last: float) -> tf.Variable:
    return tf.Variable(tf.concat([values, tf.constant([last], values.dtype)], 0), trainable=False)


def _position(keys: Tensor, wanted: Tensor) -> Tensor:
    found = tf.searchsorted(keys, tf.reshape(wanted, [-1]), out_type=tf.int64)
    return tf.reshape(found, tf.shape(wanted))
