"""A cleaned file as records: the parts that are trained on, held out or left out, each whole."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from data_prep.files.cleaning import END_BYTE
from data_prep.segments import file_chunks
from data_prep.splitting import lists
from data_prep.splitting.letters import END, units

# Documents where there are enough of them. A stream has lines, if each stands alone, or passages.
Kind = Literal["documents", "lines", "passages"]

_FEWEST_FILES = 10  # fewer, such as three novels, are too coarse to hold a tenth out
_SHORTEST_PARAGRAPH = 64  # bytes; a heading or a word of dialogue joins what follows it
_PASSAGE_BYTES = 1000  # a longer paragraph is divided at the ends of its lines


@dataclass(frozen=True)
class Records:
    """A cleaned file, cut into records.

    Record i is the bytes from `ends[i - 1]` up to `ends[i]`, with its end mark.
    """

    path: Path
    kind: Kind
    ends: np.ndarray
    keys: np.ndarray  # equal for records of the same letters; passages have none

    @classmethod
    def of(cls, path: Path, kind: Kind) -> "Records":
        size = path.stat().st_size
        if kind == "passages":
            return cls(path, kind, _passage_ends(path), np.zeros(0, np.uint64))
        marks = END_BYTE if kind == "documents" else b"\n" + END_BYTE
        ends, keys = [np.zeros(0, np.int64)], [np.zeros(0, np.uint64)]
        for some in units(path, marks):
            ends.append(some.ends)
            keys.append(some.keys)
        if not any(size in part[-1:] for part in ends):  # the last one has no end mark
            ends.append(np.array([size]))
            keys.append(np.array([2**64 - 1], np.uint64))
        all_ends, all_keys = np.concatenate(ends), np.concatenate(keys)
        if kind == "lines":  # a blank line goes with the one above it
            begins_one = np.append(True, np.diff(all_ends) > 1)
            all_ends = all_ends[np.append(begins_one[1:], True)]
            all_keys = all_keys[begins_one]
        return cls(path, kind, all_ends, all_keys)

    def __len__(self) -> int:
        return len(self.ends)

    @functools.cached_property
    def sizes(self) -> np.ndarray:
        return np.diff(self.ends, prepend=0)

    def mask(self, numbers: np.ndarray) -> np.ndarray:
        chosen = np.zeros(len(self), bool)
        chosen[numbers] = True
        return chosen

    def text_of(self, chosen: np.ndarray) -> Iterator[bytes]:
        """The bytes of the records that a mask chooses, in their order."""
        changes = np.flatnonzero(np.diff(chosen, prepend=False, append=False))
        edges = np.append(0, self.ends)[changes].tolist()
        with self.path.open("rb") as file:
            for start, end in zip(edges[::2], edges[1::2], strict=True):
                file.seek(start)
                for at in range(start, end, 1 << 20):
                    yield file.read(min(end - at, 1 << 20))


def opening(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(lists.SAMPLE_BYTES)


def count_documents(path: Path) -> int:
    return sum(chunk.count(END_BYTE) for chunk in file_chunks(path))


def kind_of(path: Path, documents: str) -> Kind:
    """What the records of a text are, given `Reading.documents`."""
    if documents == "stream":
        return "lines" if lists.are_lines_independent(opening(path)) else "passages"
    fewest = 2 if documents in ("lines", "records") else _FEWEST_FILES
    return "documents" if count_documents(path) >= fewest else "passages"


def _passage_ends(path: Path) -> np.ndarray:
    line_ends, document_ends = [], []
    offset = 1  # an end lies just after its mark
    for chunk in file_chunks(path):
        raw = np.frombuffer(chunk, np.uint8)
        line_ends.append(offset + np.flatnonzero(raw == ord("\n")))
        document_ends.append(offset + np.flatnonzero(raw == END))
        offset += len(chunk)
    lines, marks = np.concatenate(line_ends), np.concatenate(document_ends)
    after_blank = lines[np.diff(lines, prepend=0) == 1]
    paragraphs = after_blank[np.diff(after_blank, prepend=0) >= _SHORTEST_PARAGRAPH]
    starts = np.append(0, paragraphs)
    into_paragraph = lines - starts[np.searchsorted(starts, lines) - 1]
    before = into_paragraph - np.diff(lines, prepend=0)
    within = lines[into_paragraph // _PASSAGE_BYTES > before // _PASSAGE_BYTES]
    # A document's end mark stands alone, so that it stays when its last passage goes.
    ends = np.unique(np.concatenate([paragraphs, within, marks - 1, marks, [offset - 1]]))
    return ends[ends > 0]
