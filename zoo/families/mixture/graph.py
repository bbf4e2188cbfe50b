"""A mixture on TensorFlow, for a SavedModel.

This module has the operations of `zoo.families.mixture.arrays` again, and traces the model with
itself as `xp`.
"""

import sys
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from zoo.backend import Tensor
from zoo.contract import Predictor
from zoo.families.mixture.gate_fitting import LEAST_P
from zoo.families.mixture.model import MixtureModel, stored_gate
from zoo.families.mixture.reader import MOST_AT_ONCE, Member
from zoo.families.ngram import graph as ngram_graph

concatenate, where, reshape, cast, sort = tf.concat, tf.where, tf.reshape, tf.cast, tf.sort
cumsum, cumprod = tf.math.cumsum, tf.math.cumprod
exp, log, sqrt = tf.exp, tf.math.log, tf.sqrt
maximum, minimum = tf.maximum, tf.minimum
copy, ones_like = tf.identity, tf.ones_like
reduce_sum, reduce_max = tf.reduce_sum, tf.reduce_max
transposed = tf.linalg.matrix_transpose
searchsorted = ngram_graph.searchsorted


class MixtureGraph(tf.Module):
    def __init__(self, model: MixtureModel) -> None:
        super().__init__()
        self.stored = {k: tf.Variable(a, trainable=False) for k, a in model.reader.stored.items()}
        self.members: list[Any] = []
        members = [*map(self._member, model.predictors, model.reader.members)]
        on_tensorflow: dict[str, Any] = {"xp": sys.modules[__name__], "stored": self.stored}
        mixer = None
        if model.reader.mixer:
            mixer = replace(model.reader.mixer, **on_tensorflow)
        reader = replace(model.reader, members=members, mixer=mixer, **on_tensorflow)
        first_state = model.initial_state(1)
        # In a function, since a module would try to track and to save what it holds.
        self._reader = lambda: reader
        self._first_state = lambda: first_state

    def initial_state(self, batch_size: Tensor) -> Tensor:
        return tf.tile(self._first_state(), [batch_size, 1])

    def step(self, tokens: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        reader = self._reader()
        rows, count = tf.unstack(tf.shape(tokens))

        def read_on(at: Tensor, state: Tensor, found: Any) -> tuple[Tensor, Tensor, Any]:
            some = tokens[:, at * MOST_AT_ONCE : (at + 1) * MOST_AT_ONCE]
            predictions, after = reader.read_flat(some, state)
            weights = stored_gate(self.stored).weights(reader.xp, predictions.evidence)
            p = predictions.parts.mixed(reader.xp, predictions.candidates.tokens, weights)
            by_time = tf.transpose(tf.reshape(p, [rows, -1, reader.vocab_size]), [1, 0, 2])
            return at + 1, tf.ensure_shape(after, state.shape), found.write(at, by_time)

        windows = (count - 1) // MOST_AT_ONCE + 1
        found = tf.TensorArray(
            tf.float32, windows, infer_shape=False, element_shape=[None, None, reader.vocab_size]
        )
        _, state, found = tf.while_loop(lambda at, *_: at < windows, read_on, (0, state, found))
        return tf.math.log(tf.transpose(found.concat(), [1, 0, 2]) + LEAST_P), state

    def _member(self, predictor: Predictor, member: Member) -> Member:
        holder, _, step = predictor.as_tensorflow()
        self.members.append(holder)

        def read(tokens: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
            logits, state = step(tokens, state)
            return tf.nn.softmax(logits), state

        return member._replace(read=read)


def floats(x: Tensor) -> Tensor:
    return tf.cast(x, tf.float32)


def ints(x: Tensor) -> Tensor:
    return tf.cast(x, tf.int64)


def lowest_bits(x: Tensor, bits: Any) -> Tensor:
    return tf.bitwise.bitwise_and(x, 2**bits - 1)


def without_lowest_bits(x: Tensor, bits: int) -> Tensor:
    return tf.bitwise.right_shift(x, bits)


def column_stack(vectors: list[Tensor]) -> Tensor:
    return tf.stack(vectors, 1)


def shape(x: Tensor) -> Tensor:
    return tf.shape(x, tf.int64)


def arange(count: Tensor) -> Tensor:
    return tf.range(count, dtype=tf.int64)


def nonzero(x: Tensor) -> Tensor:
    return tf.where(x)[:, 0]


def take(x: Tensor, index: Tensor, axis: int = 0) -> Tensor:
    return tf.gather(x, index, axis=axis)


def slices(x: Tensor, starts: Tensor, length: int) -> Tensor:
    return tf.gather(x, ints(starts)[..., None] + np.arange(length))


def count_leading(is_true: Tensor) -> Tensor:
    return ints(tf.reduce_sum(tf.math.cumprod(floats(is_true), -1), -1))


def sum_of_squares(x: Tensor) -> Tensor:
    return tf.reduce_sum(x * x, -1)


def zeros(*sizes: Tensor) -> Tensor:
    return tf.zeros(sizes)


def ones(*sizes: Tensor) -> Tensor:
    return tf.ones(sizes)


def scatter_add(x: Tensor, index: Tensor, values: Tensor) -> Tensor:
    sums = tf.math.unsorted_segment_sum(values, index, tf.size(x, tf.int64))
    return x + tf.reshape(sums, tf.shape(x))
