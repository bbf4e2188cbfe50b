"""Holding validation text out of a cleaned file, and checking that it really is held out."""

import itertools
import os
import re
import shutil
from pathlib import Path

import numpy as np

from data_prep.cleaning import END_BYTE
from data_prep.segments import blocks, character_start, file_chunks, lines_of

DEFAULT_VALID_FRACTION = 0.1
DEFAULT_VALID_BYTES = 1_000_000  # more would slow each check and tell little more
FEWEST_DOCUMENTS = 10
_GOLDEN = (5**0.5 - 1) / 2
_SHORTEST_TELLING_LINE = 20


def hold_out(train: Path, valid: Path, fraction: float | None, documents: int, exact: bool) -> str:
    """Move a share of `train` into `valid`, and say how it was chosen."""
    size = train.stat().st_size
    fraction = fraction or min(DEFAULT_VALID_FRACTION, DEFAULT_VALID_BYTES / size)
    if documents >= FEWEST_DOCUMENTS:
        _by_document(train, valid, fraction, documents)
        return "whole documents"
    with train.open("rb") as file, valid.open("wb") as out:
        start = max(int(size * (1 - fraction)) - 3, 0)
        file.seek(start)
        ahead = file.read(min(4096, (size - start) // 2 + 4))
        line_end = None if exact else re.search(b"[\n\xff]", ahead[:-1])
        cut = start + (line_end.end() if line_end else character_start(ahead, 3))
        file.seek(cut)
        shutil.copyfileobj(file, out)
    os.truncate(train, cut)
    return "the tail"


def _by_document(train: Path, valid: Path, fraction: float, documents: int) -> None:
    # Multiples of the golden ratio spread evenly and follow no period that a file might have.
    def draws(first: int, count: int) -> np.ndarray:
        return (np.arange(first + 1, first + count + 1) * _GOLDEN) % 1

    early = draws(0, min(documents, 100_000))
    threshold = np.clip(fraction, early.min(), np.sort(early)[-2])  # neither side may be empty
    kept, document = train.with_suffix(".kept"), 0
    with kept.open("wb") as train_out, valid.open("wb") as valid_out:
        for chunk in file_chunks(train):
            data = np.frombuffer(chunk, np.uint8)
            ends = np.flatnonzero(data == END_BYTE[0]) + 1
            lengths = np.diff(ends, prepend=0, append=len(data))
            held = np.repeat(draws(document, len(lengths)) <= threshold, lengths)
            train_out.write(data[~held].tobytes())
            valid_out.write(data[held].tobytes())
            document += len(ends)
    kept.replace(train)


def overlap(train: Path, valid: Path) -> float:
    """The share of (the first megabytes of) `valid` whose lines also stand in `train`."""
    lines = lines_of(b"".join(itertools.islice(file_chunks(valid), 4)))
    unseen = {line for line in lines if len(line) >= _SHORTEST_TELLING_LINE}
    telling = unseen.copy()
    for block in blocks(file_chunks(train)):
        unseen.difference_update(lines_of(block))
    seen = telling - unseen
    return sum(len(line) for line in lines if line in seen) / max(sum(map(len, lines)), 1)
