"""Comparing held-out text with the rest, by whichever kind of record shows its copies best."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from data_prep.splitting import lists, places
from data_prep.splitting.copies import Copies, find_copies
from data_prep.splitting.fingerprints import WINDOW
from data_prep.splitting.limits import LEAST_NEW_SHARE
from data_prep.splitting.records import Kind, Records, opening

_SCATTERED_SHARE = 0.1  # of a stream in copies that its passages hide, from which lines are taken


@dataclass(frozen=True)
class Comparison:
    """Some held-out records, the text that was searched for them, and the copies found there."""

    held: Records
    numbers: np.ndarray  # of the held records that were looked for
    text: Records
    rest: np.ndarray  # a mask of the text's records that are not held out
    copies: Copies

    @property
    def sizes(self) -> np.ndarray:
        return self.held.sizes[self.numbers]

    def mean(self, values: np.ndarray) -> float:
        """Return the mean of a value for each held record, weighted by the records' bytes."""
        return float(np.average(values, weights=self.sizes))

    def copied_share(self, among: np.ndarray) -> float:
        """How much of the held text stands in the records that a mask chooses."""
        copies = self.copies
        is_copied = copies.counts(among) > 0
        shares = np.minimum(copies.shares @ among.astype(float), 1) * is_copied
        # A common passage, such as a licence, says nothing of the text, unless it has little else.
        if self.held.kind == "passages" and self.mean(~copies.is_common) >= LEAST_NEW_SHARE:
            return float(np.average(shares, weights=self.sizes * ~copies.is_common))
        return self.mean(np.maximum(shares, copies.is_common & copies.is_found))


def of_tail(text: Records, fraction: float) -> Comparison:
    """Compare the last `fraction` of a text with what stands before it."""

    def compare(kind: Kind) -> Comparison:
        records = text if kind == text.kind else Records.of(text.path, kind)
        records, tail = places.with_tail(records, fraction, at_any_byte=False)
        numbers = np.flatnonzero(tail)
        copies = find_copies(records, numbers, records)
        return Comparison(held=records, numbers=numbers, text=records, rest=~tail, copies=copies)

    return _by_best_kind(compare, text.kind)


def of_files(path: Path, other: Path, kind: Kind, most_bytes: float = np.inf) -> Comparison:
    """Compare one file's records, or an even sample of about `most_bytes`, with another file."""

    def compare(kind: Kind) -> Comparison:
        held = Records.of(path, kind)
        text = Records.of(other, kind)
        numbers = np.arange(len(held))
        if held.ends[-1] > most_bytes and len(held) > 1:
            numbers = numbers[places.spread_evenly(held, most_bytes / held.ends[-1])]
        rest = np.ones(len(text), bool)
        return Comparison(held, numbers, text, rest, find_copies(held, numbers, text))

    return _by_best_kind(compare, kind)


def _by_best_kind(compare: Callable[[Kind], Comparison], kind: Kind) -> Comparison:
    """Compare by `kind`, or by lines if those show many copies that passages hide.

    A stream that looks like running text may yet repeat its lines one by one, far apart.
    """
    first = compare(kind)
    if kind != "passages":
        return first
    is_copied = first.copies.counts(first.rest) > 0
    # Of a line that has a copy, about half of the windows run on into other lines.
    may_be_hidden = 2 * first.mean(first.copies.recurring * ~is_copied)
    if may_be_hidden < _SCATTERED_SHARE or lists.is_indented(opening(first.text.path)):
        return first
    by_line = compare("lines")
    is_copied_line = (by_line.copies.counts(by_line.rest) > 0) & (by_line.sizes > WINDOW)
    hidden = by_line.mean(is_copied_line) - first.mean(is_copied)
    return by_line if hidden >= _SCATTERED_SHARE else first
