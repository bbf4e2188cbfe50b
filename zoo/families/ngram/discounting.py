"""Modified Kneser-Ney's discounts (Chen and Goodman 1998): from counts to weights, and back."""

import numpy as np

_PLAIN_DISCOUNTS = np.array([0, 0.5, 1, 1.5])


def discounted(
    counts: np.ndarray, parents: np.ndarray, contexts: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each n-gram's weight and each context's backoff. `parents` gives each n-gram's context."""
    discount = _discounts(counts)[np.minimum(counts, 3)]
    totals = np.bincount(parents, counts, contexts)
    freed = np.bincount(parents, discount, contexts)  # which goes to the shorter context
    backoffs = np.divide(freed, totals, out=np.ones(contexts), where=totals > 0)
    weights = (counts - discount) / np.maximum(totals, 1)[parents]
    return weights.astype(np.float32), backoffs.astype(np.float32)


def estimated_totals(weights: np.ndarray, backoffs: np.ndarray, parents: np.ndarray) -> np.ndarray:
    """How often each context was seen, judging by what `discounted` made of its counts.

    A backoff is the sum of a context's discounts over its total. So discounts give counts, and
    rounding those to whole numbers gives better discounts.
    """
    discounts = _PLAIN_DISCOUNTS.copy()
    small = np.arange(4)
    totals = np.bincount(parents, minlength=len(backoffs)) / backoffs
    for _ in range(8):
        gaps = np.abs((weights * totals[parents])[:, None] - (small - discounts)[1:])
        taken = discounts[1 + gaps.argmin(axis=1)]
        totals = np.bincount(parents, taken, len(backoffs)) / backoffs
        counts = np.maximum(np.rint(weights * totals[parents] + taken), 1)
        totals = np.bincount(parents, counts, len(backoffs))
        for count in np.intersect1d(small, counts).astype(int):
            discounts[count] = count - np.median((weights * totals[parents])[counts == count])
    return totals.astype(np.int64)


def _discounts(counts: np.ndarray) -> np.ndarray:
    """What to take from a count of 0, 1, 2, and 3 or more."""
    n = np.bincount(np.minimum(counts, 5), minlength=6)  # how many n-grams have each count
    if not n[1:5].all():
        return _PLAIN_DISCOUNTS  # too little text to estimate them
    y = n[1] / (n[1] + 2 * n[2])
    discounts = np.array([0, *(k - (k + 1) * y * n[k + 1] / n[k] for k in (1, 2, 3))])
    return discounts if (discounts[1:] > 0).all() else _PLAIN_DISCOUNTS
