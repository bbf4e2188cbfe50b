"""A binary search for many values at once, by which n-grams and mixtures look things up."""

import numpy as np

_TOO_FEW_TO_SORT = 64
_FITS_IN_CACHE = 1 << 16  # numbers, in a core's cache


def searchsorted(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The same as `keys.searchsorted(wanted)`, but quicker.

    It searches for the values in sorted order, so that each search finds its path in the cache.
    """
    is_long = wanted.size > _FITS_IN_CACHE
    if wanted.size <= _TOO_FEW_TO_SORT or (is_long and len(keys) <= _FITS_IN_CACHE):
        return keys.searchsorted(wanted)  # sorting would cost more than it saves
    # On a long text, with its many repeats, the stable sort is the quicker one.
    order = wanted.argsort(axis=None, kind="stable" if is_long else None)
    found = np.empty(wanted.size, np.int64)
    found[order] = keys.searchsorted(wanted.take(order))
    return found.reshape(wanted.shape)
