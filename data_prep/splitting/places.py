"""How much text is held out, and choosing it by its position, whatever it says."""

import math
from dataclasses import replace

import numpy as np

from data_prep.files.cleaning import END_BYTE
from data_prep.segments import character_start
from data_prep.splitting.records import Records

_FRACTION = 0.1
_MOST_BYTES = 1_000_000  # more would slow each check and tell little more
_NEAR_BYTES = 4096
_GOLDEN = (5**0.5 - 1) / 2


def default_fraction(size: int) -> float:
    return min(_FRACTION, _MOST_BYTES / size)


def steady_fraction(size: int) -> float:
    """Round the default fraction down to a tenth, a twentieth…, so that few edits change it."""
    return _FRACTION / 2 ** math.ceil(math.log2(_FRACTION / default_fraction(size)))


def spread_evenly(text: Records, fraction: float) -> np.ndarray:
    """Return a mask of documents that are chosen by their place, whatever they hold."""
    # Multiples of the golden ratio follow no period that a file might have.
    draws = np.arange(1, len(text) + 1) * _GOLDEN % 1
    second_highest = np.partition(draws, -2)[-2]
    return draws <= np.clip(fraction, draws.min(), second_highest)  # neither side may be empty


def with_tail(text: Records, fraction: float, at_any_byte: bool) -> tuple[Records, np.ndarray]:
    """Return the text with a record's edge where its tail begins, and a mask of the tail."""
    start = min(_tail_start(text, fraction, at_any_byte), text.ends[-1] - 1)
    at = int(np.searchsorted(text.ends, start))
    if start and text.ends[at] != start:
        keys = np.insert(text.keys, at, 0) if len(text.keys) else text.keys
        text = replace(text, ends=np.insert(text.ends, at, start), keys=keys)
    return text, text.ends > start


def _tail_start(text: Records, fraction: float, at_any_byte: bool) -> int:
    """Return where the tail starts: at a document near the place, or else at a line.

    Only a huge line is cut.
    """
    size = int(text.ends[-1])
    place = max(int(size * (1 - fraction)) - 3, 0)
    # The tail may come out half as long as was wanted, or twice, or a few more lines.
    earliest = min(max(place - max(size - place, _NEAR_BYTES), size // 4), place)
    with text.path.open("rb") as file:
        file.seek(earliest)
        behind = file.read(place - earliest)
        ahead = file.read((size - place) // 2 + 4)[:-1]
    marks = [] if at_any_byte else [END_BYTE, b"\n", b" "]
    for mark in marks:
        if mark in ahead:
            return place + ahead.index(mark) + 1
        if mark in behind:
            return earliest + behind.rindex(mark) + 1
    return place + character_start(ahead, 3)
