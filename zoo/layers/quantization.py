"""Matrices whose numbers are whole multiples of one step, and so fit in a byte each.

There is one step for the whole matrix. It can then be transposed or reordered, as exports do, and
still be known for what it is.
"""

from typing import NamedTuple

import numpy as np

_LEAST_SIZE = 1024  # smaller ones would save next to nothing
_LARGEST_CODE = 127


class Packed(NamedTuple):
    """A matrix as one byte for each number, and the step that those are multiples of."""

    codes: np.ndarray  # int8
    step: float

    def unpacked(self) -> np.ndarray:
        return self.codes * np.float32(self.step)


def rounded(array: np.ndarray) -> np.ndarray:
    """The nearest matrix that can be `packed`. Vectors and small matrices stay as they are."""
    if not _is_large(array) or not array.any():
        return array
    step = float(np.abs(array).max()) / _LARGEST_CODE
    return Packed(np.rint(array / step).astype(np.int8), step).unpacked()


def packed(array: np.ndarray) -> Packed | None:
    """The matrix as bytes, or None if unpacking them would not give the very same numbers back."""
    if not _is_large(array) or len(np.unique(array.flat[:_LEAST_SIZE])) > 2 * _LARGEST_CODE + 1:
        return None
    if not array.min() < 0 < array.max() < np.inf:
        return None
    usual = np.abs(array).max() / np.float32(_LARGEST_CODE)
    for step in (usual, np.nextafter(usual, 0), np.nextafter(usual, np.inf)):  # however it rounded
        found = Packed(np.rint(array / step).astype(np.int8), float(step))
        if np.array_equal(found.unpacked(), array):
            return found
    return None


def _is_large(array: np.ndarray) -> bool:
    return array.dtype == np.float32 and array.ndim > 1 and array.size >= _LEAST_SIZE
