"""The n-gram model of `zoo.families.ngram.model` in TensorFlow operations, for a SavedModel."""

import tensorflow as tf

from zoo.backend import Tensor
from zoo.families.ngram.model import NONE, Level, NGramModel


class LevelGraph(tf.Module):
    def __init__(self, level: Level, vocab_size: int) -> None:
        super().__init__()
        self.size = vocab_size
        # One more entry each, past every key, so that no lookup is out of range.
        self.keys = _extended(level.keys, tf.int64.max)
        self.weights = _extended(level.weights, 0)
        self.backoffs = _extended(level.backoffs, 1)

    def refined(self, p: Tensor, contexts: Tensor) -> Tensor:
        """weight + backoff * p, where `p` [N, V] is the distribution after the shorter contexts."""
        contexts = tf.reshape(contexts, [-1])
        backoff = tf.gather(self.backoffs, contexts % self.backoffs.shape[0])  # NONE is the last
        starts = searchsorted(self.keys, contexts * self.size)
        stops = searchsorted(self.keys, (contexts + 1) * self.size)
        grams = tf.ragged.range(starts, stops)
        followers = tf.gather(self.keys, grams.values) % self.size
        places = tf.stack([grams.value_rowids(), followers], axis=1)
        weights = tf.cast(tf.gather(self.weights, grams.values), tf.float64)
        return tf.tensor_scatter_nd_add(p * tf.cast(backoff, tf.float64)[:, None], places, weights)


class NGramGraph(tf.Module):
    def __init__(self, model: NGramModel) -> None:
        super().__init__()
        self.size = model.vocab_size
        self.levels = [LevelGraph(level, self.size) for level in model.levels]
        self.openings = {
            str(length): (first, LevelGraph(level, self.size))
            for length, (first, level) in model.openings.items()
        }

    def initial_state(self, batch_size: Tensor) -> Tensor:
        return tf.fill([batch_size, len(self.levels)], NONE)

    def step(self, tokens: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        seen = tf.concat([state, tokens], axis=1)
        ids = tf.cast(seen, tf.int64)
        order = len(self.levels)
        none = tf.constant(NONE, tf.int64)
        p = tf.fill([tf.size(tokens), self.size], tf.constant(1 / self.size, tf.float64))
        # At each position, the context that ends there: empty at first, a token longer each level.
        contexts = tf.zeros_like(ids)
        for length, level in enumerate(self.levels):
            asked = contexts[:, order:]
            if str(length) in self.openings:
                first, opening = self.openings[str(length)]
                stop = first + opening.backoffs.shape[0] - 1
                opens = (ids[:, order - length : -length] == NONE) & (first <= asked)
                opens &= asked < stop
                p = opening.refined(p, tf.where(opens, asked - first, none))
                asked = tf.where(opens, none, asked)
            p = level.refined(p, asked)
            before = tf.pad(
                contexts[:, :-1], [[0, 0], [1, 0]], constant_values=NONE if length else 0
            )
            wanted = tf.where((before != NONE) & (ids != NONE), before * self.size + ids, none)
            index = searchsorted(level.keys, wanted)
            contexts = tf.where(tf.gather(level.keys, index) == wanted, index, none)
        logits = tf.cast(tf.math.log(p), tf.float32)
        return (
            tf.reshape(logits, [tf.shape(tokens)[0], tf.shape(tokens)[1], self.size]),
            seen[:, -order:],
        )


def _extended(values: Tensor, last: float) -> tf.Variable:
    return tf.Variable(tf.concat([values, tf.constant([last], values.dtype)], 0), trainable=False)


def searchsorted(keys: Tensor, wanted: Tensor) -> Tensor:
    """`zoo.families.base.sorted_search.searchsorted`, on tensors."""
    found = tf.searchsorted(keys, tf.reshape(wanted, [-1]), out_type=tf.int64)
    return tf.reshape(found, tf.shape(wanted))
