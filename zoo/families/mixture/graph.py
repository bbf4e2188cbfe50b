"""A mixture on TensorFlow: `zoo.families.mixture.arrays` again, and the model traced with it."""

import sys
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from zoo.backend import Tensor
from zoo.contract import Predictor
from zoo.families.mixture.model import LEAST, MixtureModel, gate_in
from zoo.families.mixture.reader import MOST_AT_ONCE, Member

concatenate, where, reshape, cast, sort = tf.concat, tf.where, tf.reshape, tf.cast, tf.sort
exp, log, sqrt = tf.exp, tf.math.log, tf.sqrt
maximum, minimum, total, largest = tf.maximum, tf.minimum, tf.reduce_sum, tf.reduce_max
transposed, masked = tf.linalg.matrix_transpose, tf.bitwise.bitwise_and


class MixtureGraph(tf.Module):
    def __init__(self, model: MixtureModel) -> None:
        super().__init__()
        self.stored = {k: tf.Variable(a, trainable=False) for k, a in model.reader.stored.items()}
        self.members: list[Any] = []
        members = [*map(self._member, model.predictors, model.reader.members)]
        reader = replace(
            model.reader, xp=sys.modules[__name__], stored=self.stored, members=members
        )
        # In a function, since a module would try to track and to save what it holds.
        self._reader = lambda: reader

    def initial_state(self, batch_size: Tensor) -> Tensor:
        return tf.tile(self._reader().initial_state(1), [batch_size, 1])

    def step(self, tokens: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        reader, (rows, count) = self._reader(), tf.unstack(tf.shape(tokens))

        def read_on(at: Tensor, state: Tensor, found: Any) -> tuple[Tensor, Tensor, Any]:
            some = tokens[:, at * MOST_AT_ONCE : (at + 1) * MOST_AT_ONCE]
            opinions, after = reader.read(some, state)
            weights = gate_in(self.stored).weights(reader.xp, opinions.evidence)
            p = opinions.parts.mixed(reader.xp, opinions.candidates.tokens, weights)
            by_time = tf.transpose(tf.reshape(p, [rows, -1, reader.vocab_size]), [1, 0, 2])
            return at + 1, tf.ensure_shape(after, state.shape), found.write(at, by_time)

        windows = (count - 1) // MOST_AT_ONCE + 1
        found = tf.TensorArray(
            tf.float32, windows, infer_shape=False, element_shape=[None, None, reader.vocab_size]
        )
        _, state, found = tf.while_loop(lambda at, *_: at < windows, read_on, (0, state, found))
        return tf.math.log(tf.transpose(found.concat(), [1, 0, 2]) + LEAST), state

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


def shape(x: Tensor) -> Tensor:
    return tf.shape(x, tf.int64)


def arange(count: Tensor) -> Tensor:
    return tf.range(count, dtype=tf.int64)


def nonzero(x: Tensor) -> Tensor:
    return tf.where(x)[:, 0]


def searchsorted(keys: Tensor, wanted: Tensor) -> Tensor:
    return tf.searchsorted(keys, wanted, out_type=tf.int64)


def take(x: Tensor, index: Tensor, axis: int = 0) -> Tensor:
    return tf.gather(x, index, axis=axis)


def runs(x: Tensor, starts: Tensor, length: int) -> Tensor:
    return tf.gather(x, ints(starts)[..., None] + np.arange(length))


def leading(is_true: Tensor) -> Tensor:
    return ints(tf.reduce_sum(tf.math.cumprod(floats(is_true), -1), -1))


def squares(x: Tensor) -> Tensor:
    return tf.reduce_sum(x * x, -1)


def zeros(size: Tensor) -> Tensor:
    return tf.zeros([size])


def added(x: Tensor, index: Tensor, values: Tensor) -> Tensor:
    sums = tf.math.unsorted_segment_sum(values, index, tf.size(x, tf.int64))
    return x + tf.reshape(sums, tf.shape(x))
