"""Dropout whose masks cost next to nothing."""

import keras
import numpy as np
from keras import ops

from zoo.backend import Tensor, fused


class Dropout(keras.Layer):
    """`keras.layers.Dropout`, but with a mask hashed from each element's index.

    On a CPU, TensorFlow's generator took half of a small LSTM's training step. A hash fuses into
    the multiplication, and draws the same masks on both backends.
    """

    def __init__(self, rate: float, same_along_time: bool = False) -> None:
        super().__init__()
        self.rate, self.same_along_time = rate, same_along_time
        self.seed_generator = keras.random.SeedGenerator()

    def call(
        self, x: Tensor, rate: float | None = None, groups: Tensor = None, training: bool = False
    ) -> Tensor:
        """Time is x's first axis. Elements with one number in `groups` are dropped together."""
        rate = self.rate if rate is None else rate
        if not training or not rate:
            return x
        masked = x[:1] if self.same_along_time else x

        def is_kept(seed: Tensor, like: Tensor) -> Tensor:
            indices = ops.reshape(ops.arange(ops.size(like)), ops.shape(like))
            numbers = ops.cast(indices if groups is None else like, "uint32")
            seed = ops.cast(seed, "uint32")  # the run's seed, and a counter
            key = _scramble(_scramble(seed[0]) + seed[1])
            draws = _scramble(ops.bitwise_xor(_scramble(numbers), key))
            return ops.cast(ops.right_shift(draws, 8), "int32") >= round(rate * 2**24)

        kept = fused(is_kept, self.seed_generator.next(), masked if groups is None else groups)
        return ops.where(kept, x / (1 - rate), 0.0)


def _scramble(x: Tensor) -> Tensor:
    """MurmurHash3's finalizer: each bit in flips each bit out about half the time."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        x = ops.bitwise_xor(x, ops.right_shift(x, shift)) * np.uint32(factor)
    return ops.bitwise_xor(x, ops.right_shift(x, 16))
