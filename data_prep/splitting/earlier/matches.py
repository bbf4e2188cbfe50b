"""The stretches of letters that a text shares with the held-out text, found in linear time.

Windows of the held-out text are indexed by their hashes. The other text is probed every few
letters, and each hit is grown in both directions for as long as the two texts agree.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from data_prep.segments import file_chunks
from data_prep.splitting.letters import END, Letters, mix_bits

LONGEST_GROWTH = 1536  # letters, on each side of a hit
FORMULA_COUNT = 4  # what the held-out text has so often is a formula of its kind, such as a licence
MARGIN = 16  # of filler around a text, at which every match stops
# Each is a window's length, and how far apart the probes are. Short windows find short copies.
# Long ones find copies in a text so repetitive that every short window is a formula.
_SHORT, _LONG = (24, 8), (96, 64)
_MOST_WINDOWS = 2_000_000
_MOST_FORMULA = 0.9  # of a text; beyond that, it is one passage over and over
_SIEVE_BITS = 24


class Matches(NamedTuple):
    """Shared stretches: codes[starts:ends] equal the held-out letters `shifts` further on."""

    starts: np.ndarray
    ends: np.ndarray
    shifts: np.ndarray


class _Index:
    """Where each window first stands, and whether it is a formula."""

    def __init__(self, hashes: np.ndarray, places: np.ndarray) -> None:
        self.hashes, first, self.of_window, counts = np.unique(hashes, True, True, True)
        self.places, self.is_formula = places[first], counts >= FORMULA_COUNT
        self._sieve = np.zeros(1 << _SIEVE_BITS, bool)  # spares most probes the search
        self._sieve[self.hashes >> np.uint64(64 - _SIEVE_BITS)] = True

    def find(self, hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of those `hashes` that are here, and their entries."""
        tried = np.flatnonzero(self._sieve[hashes >> np.uint64(64 - _SIEVE_BITS)])
        entries = np.searchsorted(self.hashes, hashes[tried]) % max(len(self.hashes), 1)
        is_here = self.hashes[entries] == hashes[tried]
        return tried[is_here], entries[is_here]


class HeldLetters:
    """The letters of the held-out text, between margins, with their windows indexed."""

    def __init__(self, path: Path) -> None:
        # An odd step meets probes that are a power of two apart within every long enough match.
        step = path.stat().st_size // _MOST_WINDOWS | 1
        parts, offset = [], MARGIN
        windows: dict[int, list[tuple[np.ndarray, np.ndarray]]] = {_SHORT[0]: [], _LONG[0]: []}
        for letters in map(Letters, file_chunks(path)):
            for length, found in windows.items():
                at, hashes = _windows(letters, length, step)
                found.append((hashes, at + offset))
            parts.append(letters.codes)
            offset += len(letters.codes)
        self.codes = with_margins(np.concatenate(parts), END)
        self.document_ends = np.flatnonzero(self.codes == END)
        self.codes[self.document_ends] = END - 1  # so that no match runs across a document's end
        (short, short_at), (long, long_at) = (
            map(np.concatenate, zip(*found, strict=True)) for found in windows.values()
        )
        self._short, self._long = _Index(short, short_at), _Index(long, long_at)
        self._formula_at = long_at[self._long.is_formula[self._long.of_window]]
        widths = np.minimum(np.diff(self._formula_at, append=len(self.codes)), _LONG[0])
        widths *= widths.sum() < _MOST_FORMULA * (offset - MARGIN)
        self._formula_before = np.append(0, np.cumsum(widths))

    def formula_letters(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """About how many of these letters belong to long formulas."""
        first, last = (np.searchsorted(self._formula_at, at) for at in (starts - _LONG[0], ends))
        return np.minimum(self._formula_before[last] - self._formula_before[first], ends - starts)

    def matches(self, letters: Letters, codes: np.ndarray) -> Matches:
        """Find what `letters` share with the held-out text. `codes` are theirs, with margins."""
        hits = []
        for index, (length, step) in ((self._short, _SHORT), (self._long, _LONG)):
            at, hashes = _windows(letters, length, step)
            found, entries = index.find(hashes)
            is_telling = ~index.is_formula[entries] | (index is self._long)
            starts = at[found[is_telling]] + MARGIN
            hits.append((starts, starts + length, index.places[entries[is_telling]] - starts))
        starts, ends, shifts = _merged(Matches(*map(np.concatenate, zip(*hits, strict=True))))
        starts = starts - _agreement(codes, self.codes, starts, shifts, -1)
        ends = ends + _agreement(codes, self.codes, ends, shifts, 1)
        return _merged(Matches(starts, ends, shifts))


def with_margins(codes: np.ndarray, filler: int) -> np.ndarray:
    return np.pad(codes, MARGIN, constant_values=filler)


def _windows(letters: Letters, length: int, step: int) -> tuple[np.ndarray, np.ndarray]:
    """The starts and hashes of windows that lie within one document."""
    at = np.arange(0, len(letters.codes) - length + 1, step)
    document_ends = np.append(np.flatnonzero(letters.codes == END), len(letters.codes))
    at = at[document_ends[np.searchsorted(document_ends, at)] >= at + length]
    return at, mix_bits(letters.hashes(at, at + length))


def _merged(matches: Matches) -> Matches:
    """Join the matches that have the same shift and touch."""
    order = np.lexsort((matches.starts, matches.shifts))
    starts, ends, shifts = (part[order] for part in matches)
    lanes = np.cumsum(np.diff(shifts, prepend=shifts[:1]) != 0) << 32
    reach = np.maximum.accumulate(ends + lanes)
    firsts = np.flatnonzero(starts + lanes > np.append(-1, reach[:-1])[: len(starts)])
    return Matches(starts[firsts], np.maximum.reduceat(ends, firsts), shifts[firsts])


def _agreement(
    ours: np.ndarray, held: np.ndarray, edges: np.ndarray, shifts: np.ndarray, direction: int
) -> np.ndarray:
    """For how many letters beyond each edge the two texts go on agreeing."""
    lengths = np.zeros(len(edges), np.int64)
    for width in (8, 1):  # eight letters at once, as one integer, and then the last few
        a, b = (np.ndarray(len(c) - width + 1, f"u{width}", c, strides=(1,)) for c in (ours, held))
        going = np.arange(len(edges))
        for _ in range(LONGEST_GROWTH // 8 if width == 8 else 7):
            at = edges[going] + (lengths[going] if direction > 0 else -lengths[going] - width)
            if not len(going := going[a[at] == b[at + shifts[going]]]):
                break
            lengths[going] += width
    return lengths
