"""Choosing validation text that is new, and leaving as little as can be out of training."""

from dataclasses import dataclass

import numpy as np

from data_prep.splitting.comparison import Comparison
from data_prep.splitting.copies import Copies, find_copies, most_copies
from data_prep.splitting.limits import FEWEST_BYTES, LEAST_NEW_SHARE, NEGLIGIBLE_SHARE
from data_prep.splitting.records import Records

_LEAST_NEW_SHARE_IF_SHORT = 0.1  # where what is new would make too short a validation text
_SPARE_DOCUMENTS = 10  # looked at in a small text, in case the hash picks none that is new


@dataclass(frozen=True)
class Holdout:
    """Masks of a text's records: those held out for validation, and their copies, left out."""

    held: np.ndarray
    left_out: np.ndarray


def new_documents(text: Records, fraction: float) -> Holdout | None:
    """Hold out the documents whose keys are in the lowest `fraction`, and that are new.

    A document is new if the rest of the text does not say it. The result is None if the text has
    next to nothing new.
    """
    size = text.ends[-1]
    keys, firsts, repeats = np.unique(text.keys, return_index=True, return_counts=True)
    fits = (text.sizes[firsts] > 1) & (text.sizes[firsts] <= max(fraction, 0.5) * size)
    picked = np.count_nonzero(keys[fits] < np.uint64(fraction * (2**64 - 2**11)))
    drawn = firsts[fits][: max(picked, _SPARE_DOCUMENTS)]
    if not len(drawn):
        return None
    numbers = np.sort(drawn)
    order = np.searchsorted(numbers, drawn)  # their places in `numbers`, from the lowest key up
    copies = find_copies(text, numbers, text)
    times = 1 + copies.counts(np.ones(len(text), bool))
    # Text that differs in its prefix is drawn once for each form of it, but counts once.
    is_first = ~_has_an_earlier_copy(copies, numbers, order) | (times == 1)
    usual = _usual_times(times[is_first], copies.is_common[is_first], text)
    is_rare = (times <= usual) & ~copies.is_common
    is_new = (is_rare & is_first)[order]
    rows = order[is_new][: max(np.count_nonzero(is_new[:picked]), 1)]
    most_bytes = (1 + max(fraction, 0.5)) / 2 * size  # however large the documents that it picks
    if usual > 1:
        most_bytes = _most_with_copies(fraction * size, usual)
    rows = _within(rows, text.sizes[numbers] * times, most_bytes)

    repeated = (text.sizes[firsts] * repeats)[repeats > usual].sum() / size
    rare = min(1 - repeated, np.average(is_rare, weights=text.sizes[numbers]))
    if _is_next_to_nothing(text.sizes[numbers[rows]].sum(), rare):
        return None
    return _with_copies_left_out(text, numbers, rows, copies)


def new_part_of_tail(found: Comparison) -> Holdout | None:
    """Hold out those records of the tail that the text before it does not say.

    The result is None if next to none of them are new.
    """
    text, sizes, copies = found.text, found.sizes, found.copies
    times = 1 + copies.counts(found.rest)
    usual = _usual_times(times, copies.is_common, text)
    is_rare = (times <= usual) & ~copies.is_common
    if _is_next_to_nothing(sizes[is_rare].sum(), found.mean(is_rare)):
        return None
    # A common line is an item that was seen. A common passage is part of what stands around it.
    is_held = (is_rare | copies.is_common) if text.kind == "passages" else is_rare
    if usual == 1 and sizes[~is_held].sum() <= NEGLIGIBLE_SHARE * sizes.sum():
        return Holdout(held=~found.rest, left_out=np.zeros(len(text), bool))
    rows = np.flatnonzero(is_held)[::-1]
    if usual > 1:
        rows = _within(rows, sizes * times, _most_with_copies(sizes.sum(), usual))
    choice = _with_copies_left_out(text, found.numbers, rows, copies)
    return choice if text.sizes[choice.left_out].sum() <= 2 * sizes.sum() else None


def _usual_times(times: np.ndarray, is_common: np.ndarray, text: Records) -> int:
    """How often a record may stand and still be new: once, unless the text was itself copied.

    Records that come again because they are popular do so by chance, and the variance of such
    counts is at least their mean. Even counts are those of a text that holds everything twice.
    """
    times = np.where(is_common, most_copies(text) + 1, times)
    median = int(np.median(times))
    times = np.minimum(times, 3 * median)
    is_even = times.var() < 2 / 3 * times.mean()
    return median if is_even and median <= most_copies(text) else 1


def _most_with_copies(wanted_bytes: float, times: int) -> float:
    """Return how many bytes to hold out, copies included, where records stand several `times`.

    Training loses each such record altogether, so it gives up less than is wanted, if that still
    leaves enough for a score.
    """
    return float(np.clip(1.5 * FEWEST_BYTES * times, wanted_bytes / 3, wanted_bytes))


def _has_an_earlier_copy(copies: Copies, numbers: np.ndarray, order: np.ndarray) -> np.ndarray:
    rank = np.argsort(order)
    pairs = copies.shares[:, numbers].tocoo()
    has_one = np.zeros(len(numbers), bool)
    has_one[pairs.row[rank[pairs.col] < rank[pairs.row]]] = True
    return has_one


def _within(rows: np.ndarray, costs: np.ndarray, most_bytes: float) -> np.ndarray:
    """Return the first of the rows whose costs fit in `most_bytes`, and at least one."""
    return rows[: max(np.searchsorted(np.cumsum(costs[rows]), most_bytes, "right"), 1)]


def _is_next_to_nothing(new_bytes: int, new_share: float) -> bool:
    if new_bytes < FEWEST_BYTES:
        return not new_bytes or new_share < _LEAST_NEW_SHARE_IF_SHORT
    return new_share < LEAST_NEW_SHARE


def _with_copies_left_out(
    text: Records, numbers: np.ndarray, rows: np.ndarray, copies: Copies
) -> Holdout:
    held = text.mask(numbers[rows])
    copied = rows[copies.counts(~held)[rows] > 0]
    return Holdout(held, text.mask(copies.shares[copied].indices) & ~held)
