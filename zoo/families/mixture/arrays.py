"""The few array operations that a mixture is written in, here on NumPy.

`zoo.families.mixture.graph` has the same ones on TensorFlow, so that a SavedModel is traced from
the very code that scores. That code takes either module as `xp`.
"""

from typing import Any

import numpy as np

Array = Any  # NumPy's, or a tensor
Operations = Any  # this module, or its twin

arange, concatenate, shape, where = np.arange, np.concatenate, np.shape, np.where
exp, log, sqrt = np.exp, np.log, np.sqrt
maximum, minimum, masked = np.maximum, np.minimum, np.bitwise_and
total, largest = np.add.reduce, np.maximum.reduce  # along an axis
nonzero = np.flatnonzero


def floats(x: Array) -> Array:
    return x.astype(np.float32, copy=False)


def ints(x: Array) -> Array:
    return x.astype(np.int64, copy=False)


def cast(x: Array, dtype: str) -> Array:
    return x.astype(dtype, copy=False)


def reshape(x: Array, to: tuple[Any, ...]) -> Array:
    return x.reshape(to)


def transposed(x: Array) -> Array:
    return x.swapaxes(-1, -2)


def sort(x: Array) -> Array:
    return np.sort(x)


def searchsorted(keys: Array, wanted: Array) -> Array:
    return keys.searchsorted(wanted)


def take(x: Array, index: Array, axis: int = 0) -> Array:
    return x.take(index, axis)


def runs(x: Array, starts: Array, length: int) -> Array:
    """x[start : start + length] for each start."""
    view = np.ndarray((len(x) - length + 1, length), x.dtype, x, 0, x.strides * 2)
    return view[starts]


def leading(is_true: Array) -> Array:
    """How many along the last axis are true before the first that is not."""
    first = is_true.argmin(-1)
    return where((first == 0) & is_true[..., 0], is_true.shape[-1], first)


def squares(x: Array) -> Array:
    """Their sum along the last axis."""
    return np.vecdot(x, x)


def zeros(size: Array) -> Array:
    return np.zeros(size, np.float32)


def added(x: Array, index: Array, values: Array) -> Array:
    """`x` with `values` added at the flat `index`, which may repeat. `x` itself is used up."""
    np.add.at(x.reshape(-1), index.ravel(), values.ravel())
    return x
