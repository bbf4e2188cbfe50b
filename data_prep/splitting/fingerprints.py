"""Hashes of the parts of records, by which two records are seen to share text."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from data_prep.segments import blocks
from data_prep.splitting.letters import END, Letters, mix_bits
from data_prep.splitting.records import Records

WINDOW = 32  # letters, by which is meant their bytes

_IS_MARK = np.array([byte < 128 and not chr(byte).isalnum() for byte in range(256)])
_IS_MARK[END] = True
_IS_MARK[ord(" ")] = False
_ENDS_A_LABEL = np.isin(np.arange(256), list(b":]\t"))
_HANDLE = re.compile(rb"(@\w+) ")


class Fingerprints(NamedTuple):
    hashes: np.ndarray
    records: np.ndarray  # the number of the record that each stands in
    letters: np.ndarray  # how many each stands for


def fingerprints(
    records: Records, chosen: np.ndarray, step: int
) -> Iterator[dict[str, Fingerprints]]:
    """Yield the "phrases" and "windows" of the records that a mask chooses, a block at a time.

    Phrases find a short text under any prefix. Windows find a long one that was edited or wrapped
    anew, and one in `step` of them is taken. Running text repeats its phrases by nature, so
    passages have windows alone.
    """
    numbers = np.flatnonzero(chosen)
    ends = np.cumsum(records.sizes[numbers])
    offset = 0
    for block in map(_with_plain_labels, blocks(records.text_of(chosen))):
        letters = Letters(block)
        parts = {"windows": _windows(letters, step)}
        if records.kind != "passages":
            parts["phrases"] = _phrases(block, letters)
        first, last = np.searchsorted(ends, [offset, offset + len(block)], "right")
        found = {}
        for name, (hashes, at, lengths) in parts.items():
            owners = np.searchsorted(ends[first:last], offset + letters.places[at], "right")
            found[name] = Fingerprints(mix_bits(hashes), numbers[first + owners], lengths)
        yield found
        offset += len(block)


def _windows(letters: Letters, step: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the hashes, places and weights of runs of letters that lie within one document.

    A run's place is its middle, so it belongs to the record that its middle is in.
    """
    hashes = letters.window_hashes(WINDOW)
    # Chosen by their hashes, so that a copy has the same ones wherever it stands.
    starts = np.flatnonzero(hashes <= np.uint64((2**64 - 1) // step))
    document_ends = np.append(np.flatnonzero(letters.codes == END), len(letters.codes))
    starts = starts[document_ends[np.searchsorted(document_ends, starts)] >= starts + WINDOW]
    return hashes[starts], starts + WINDOW // 2, np.full(len(starts), step)


def _phrases(block: bytes, letters: Letters) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the hashes, starts and lengths of the words between punctuation and numbers.

    Labels and handles are left out. They say only who spoke, as a number often says only when.
    """
    codes, places = letters.codes, letters.places
    is_digit = codes - np.uint8(ord("0")) < 10
    is_edge = np.ones(len(codes) + 1, bool)
    is_edge[1:-1] = is_digit[:-1] != is_digit[1:]
    marks = _marks(block, letters)
    after = np.searchsorted(places, marks, "right")
    is_edge[after] = True
    if len(places):  # a sign such as [ counts as a letter, so it has an edge before it too
        is_edge[after[places[after - 1] == marks] - 1] = True
    edges = np.flatnonzero(is_edge)
    starts, ends = edges[:-1], edges[1:]
    following = np.frombuffer(block + b" ", np.uint8)[places[ends - 1] + 1]
    is_said = ~(is_digit[starts] | _IS_MARK[codes[starts]] | _ENDS_A_LABEL[following])
    starts, ends = starts[is_said], ends[is_said]
    return letters.hashes(starts, ends), starts, ends - starts


def _marks(block: bytes, letters: Letters) -> np.ndarray:
    """Where the block has punctuation or a line's end."""
    raw = np.frombuffer(block, np.uint8)
    is_mark = _IS_MARK.take(raw)
    if letters.plain is not block:
        is_mark |= (raw >= 128) & (np.frombuffer(letters.plain, np.uint8) == ord(" "))
    return np.flatnonzero(is_mark)


def _with_plain_labels(block: bytes) -> bytes:
    """Put an ASCII colon after each handle and for each wide colon. Every byte keeps its place."""
    block = block.replace("：".encode(), b":  ")
    return _HANDLE.sub(rb"\1:", block)
