"""Which of a text's matches with the held-out text are copies, and which are only resemblance."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from data_prep.files.decoding import CHUNK_BYTES
from data_prep.splitting.earlier.matches import (
    LONGEST_GROWTH,
    MARGIN,
    HeldLetters,
    Matches,
    with_margins,
)
from data_prep.splitting.letters import END, Letters

# All in letters, by which is meant their bytes.
_PASSAGE = 200
_PASSAGE_BETWEEN_FIGURES = 500  # lines of a log differ in little but their figures
_LONGEST_FORMULA = LONGEST_GROWTH
_LONGEST_EDIT = 64
_SHORTEST_CONTAINED = 32  # of a document that stands whole in another
_SHORTEST_EDITED, _SHARE_OF_EDITED = 100, 0.7
_FIGURE_REACH = 12
_BAND = 1024  # of shifts, among which the pieces of one passage are looked for
_CONTEXT_BYTES = 2 * LONGEST_GROWTH  # read around each block, so that its edge hides no passage


def copied_passages(path: Path, held: HeldLetters) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield [2, N] spans of bytes in `path`, and of the held letters they copy, by blocks."""
    with path.open("rb") as file:
        for middle in range(0, path.stat().st_size, CHUNK_BYTES):
            offset = file.seek(max(middle - _CONTEXT_BYTES, 0))
            letters = Letters(file.read(CHUNK_BYTES + 2 * _CONTEXT_BYTES))
            codes = with_margins(letters.codes, END)
            matches = held.matches(letters, codes)
            # A passage whose shift drifts out of a band of one grid stays within the other's.
            for grid in (0, _BAND // 2) if len(matches.starts) else ():
                ours, theirs = _copies(matches, codes, held, grid)
                first, last = letters.places[ours - MARGIN - [[0], [1]]]
                yield np.stack([first, last + 1]) + offset, theirs


def _copies(
    matches: Matches, codes: np.ndarray, held: HeldLetters, grid: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the spans of the copied passages, in this text and in the held-out text.

    Matches that follow one another in both texts, across small edits, make one passage.
    """
    order = np.lexsort((matches.starts, (matches.shifts + grid) // _BAND))
    starts, ends, shifts = (part[order] for part in matches)
    document, size = _document_of(starts, np.flatnonzero(codes == END))
    held_document, held_size = _document_of(starts + shifts, held.document_ends)
    figure_before = _has_figure(codes, starts, -1) & _has_figure(held.codes, starts + shifts, -1)
    figure_after = _has_figure(codes, ends, 1) & _has_figure(held.codes, ends + shifts, 1)

    gaps = starts[1:] - ends[:-1]
    held_gaps = gaps + np.diff(shifts)
    goes_on = (np.maximum(abs(gaps), abs(held_gaps)) <= _LONGEST_EDIT) & (np.diff(ends) > 0)
    goes_on &= (np.diff(document) == 0) & (np.diff(held_document) == 0) & ~figure_after[:-1]
    firsts = np.flatnonzero(np.append(True, ~goes_on))
    lasts = np.append(firsts[1:], len(starts)) - 1

    lengths = ends - starts
    formula = held.formula_letters(starts + shifts, ends + shifts) * (lengths < _LONGEST_FORMULA)
    overlaps = np.append(0, np.maximum(-gaps, 0) * goes_on)
    shared = np.add.reduceat(np.maximum(lengths - formula - overlaps, 0), firsts)
    shorter = np.minimum(size, held_size)[firsts]
    is_between_figures = figure_before[firsts] | figure_after[lasts]
    is_edited = (shared >= _SHORTEST_EDITED) & (shared >= _SHARE_OF_EDITED * shorter)
    is_copy = (shared >= _SHORTEST_CONTAINED) & (shared >= shorter)
    is_copy |= ((shared >= _PASSAGE) | is_edited) & ~is_between_figures
    is_copy |= shared >= _PASSAGE_BETWEEN_FIGURES

    edges = np.stack([firsts, lasts])[:, is_copy]
    ours = np.stack([starts[edges[0]], ends[edges[1]]])
    return ours, ours + shifts[edges]


def _document_of(places: np.ndarray, document_ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The number of each place's document, and its length."""
    numbers = np.searchsorted(document_ends, places)
    return numbers, document_ends[numbers] - document_ends[numbers - 1] - 1


def _has_figure(codes: np.ndarray, edges: np.ndarray, direction: int) -> np.ndarray:
    """Whether a digit stands just beyond each edge, in the same document."""
    steps = np.arange(_FIGURE_REACH)
    beyond = codes[edges[:, None] + (steps if direction > 0 else -1 - steps)]
    is_inside = np.logical_and.accumulate(beyond < END - 1, axis=1)
    return np.asarray((is_inside & (beyond >= ord("0")) & (beyond <= ord("9"))).any(axis=1))
