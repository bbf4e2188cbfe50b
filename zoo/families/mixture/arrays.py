"""The few array operations that a mixture is written in, here on NumPy.

`zoo.families.mixture.graph` has the same ones on TensorFlow, so that a SavedModel is traced from
the very code that scores. That code takes either module as `xp`.
"""

from typing import Any

import numpy as np

from zoo.families.base import sorted_search

Array = Any  # NumPy's, or a tensor
Operations = Any  # this module, or its twin

arange, concatenate, shape, where = np.arange, np.concatenate, np.shape, np.where
exp, log, sqrt = np.exp, np.log, np.sqrt
maximum, minimum = np.maximum, np.minimum
copy, ones_like = np.copy, np.ones_like
reduce_sum, reduce_max = np.add.reduce, np.maximum.reduce  # along an axis
cumsum, cumprod = np.add.accumulate, np.multiply.accumulate
nonzero, sort, searchsorted = np.flatnonzero, np.sort, sorted_search.searchsorted


def floats(x: Array) -> Array:
    return x.astype(np.float32, copy=False)


def ints(x: Array) -> Array:
    return x.astype(np.int64, copy=False)


def cast(x: Array, dtype: Any) -> Array:
    return x.astype(dtype, copy=False)


def lowest_bits(x: Array, bits: Array) -> Array:
    return x & (2**bits - 1)


def without_lowest_bits(x: Array, bits: Array) -> Array:
    return x >> bits


def column_stack(vectors: list[Array]) -> Array:
    """The matrix that has these as its columns."""
    return np.array(vectors).T


def reshape(x: Array, to: tuple[Any, ...]) -> Array:
    return x.reshape(to)


def transposed(x: Array) -> Array:
    return x.swapaxes(-1, -2)


def take(x: Array, index: Array, axis: int = 0) -> Array:
    return x.take(index, axis)


def slices(x: Array, starts: Array, length: int) -> Array:
    """Returns x[start : start + length] for each start."""
    view = np.ndarray((len(x) - length + 1, length), x.dtype, x, 0, x.strides * 2)
    return view[starts]


def count_leading(is_true: Array) -> Array:
    """How many entries along the last axis are true before the first that is not."""
    first = is_true.argmin(-1)
    return where((first == 0) & is_true[..., 0], is_true.shape[-1], first)


def sum_of_squares(x: Array) -> Array:
    """The sum of the squares along the last axis."""
    return np.vecdot(x, x)


def zeros(*sizes: Array) -> Array:
    return np.zeros(sizes, np.float32)


def ones(*sizes: Array) -> Array:
    return np.ones(sizes, np.float32)


def scatter_add(x: Array, index: Array, values: Array) -> Array:
    """Returns `x` with `values` added at the flat `index`, which may repeat.

    `x` itself may be changed, so it must not be used again.
    """
    np.add.at(x.reshape(-1), index.ravel(), values.ravel())
    return x


def flat_index(xp: Operations, tokens: Array, vocab_size: int) -> Array:
    """tokens [N, Q] -> where each is in an array [N, V] that has been made flat."""
    return xp.arange(xp.shape(tokens)[0])[:, None] * vocab_size + tokens
