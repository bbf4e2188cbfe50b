"""Spans of a cleaned file's bytes, as an array [2, N] of starts and ends, and cutting them out."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from data_prep.segments import blocks, file_chunks
from data_prep.splitting.letters import END


def united(parts: Iterable[np.ndarray]) -> np.ndarray:
    """Return all the spans in order, with those that touch joined into one."""
    spans = np.concatenate([np.zeros((2, 0), np.int64), *parts], axis=1)
    starts, ends = spans[:, np.argsort(spans[0])]
    firsts = np.flatnonzero(starts > np.append(-1, np.maximum.accumulate(ends))[:-1])
    return np.stack([starts[firsts], np.maximum.reduceat(ends, firsts)])


def total(spans: np.ndarray) -> int:
    return int((spans[1] - spans[0]).sum())


def widened(spans: np.ndarray, path: Path, marks: bytes) -> np.ndarray:
    """Widen the spans to the whole of each line or document that is more than half in them."""
    if not spans.size:
        return spans
    edges = spans.T.ravel()
    covered_up_to = np.append(0, np.cumsum(np.diff(edges) * (np.arange(len(edges) - 1) % 2 == 0)))
    whole, offset, start = [spans], 0, 0
    for chunk in file_chunks(path):
        raw = np.frombuffer(chunk, np.uint8)
        stops = np.flatnonzero(np.logical_or.reduce([raw == mark for mark in marks]))
        bounds = np.append(start, offset + stops + 1)
        is_mostly = 2 * np.diff(np.interp(bounds, edges, covered_up_to)) > np.diff(bounds)
        # A document's last line leaves it its end.
        keeps_end = (raw[stops] == END) & (len(marks) > 1)
        whole.append(np.stack([bounds[:-1], bounds[1:] - keeps_end])[:, is_mostly])
        offset, start = offset + len(chunk), bounds[-1]
    return united(whole)


def divided(path: Path, spans: np.ndarray) -> Iterator[tuple[bytes, bytes]]:
    """Yield the bytes inside the spans and those outside, by blocks. No character is cut."""
    edges, offset = spans.T.ravel(), 0
    for block in blocks(file_chunks(path)):
        raw = np.frombuffer(block, np.uint8)
        first, last = np.searchsorted(edges, [offset, offset + len(raw)], "right")
        lengths = np.diff(edges[first:last] - offset, prepend=0, append=len(raw))
        inside = np.repeat(np.arange(first, last + 1) % 2 == 1, lengths)
        for _ in range(3 * (first < last)):  # a later byte of a character goes with the one before
            inside[1:] = np.where(raw[1:] & 0xC0 == 0x80, inside[:-1], inside[1:])
        yield raw[inside].tobytes(), raw[~inside].tobytes()
        offset += len(block)
