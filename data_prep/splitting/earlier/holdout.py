"""Which bytes of a cleaned file become validation text."""

import re
from pathlib import Path

import numpy as np

from data_prep.files.cleaning import END_BYTE
from data_prep.segments import character_start, file_chunks
from data_prep.splitting.earlier import spans
from data_prep.splitting.letters import END, units

FEWEST_DOCUMENTS = 10
_GOLDEN = (5**0.5 - 1) / 2


def tail(path: Path, fraction: float, exact: bool) -> np.ndarray:
    size = path.stat().st_size
    with path.open("rb") as file:
        start = file.seek(max(int(size * (1 - fraction)) - 3, 0))
        ahead = file.read(min(4096, (size - start) // 2 + 4))
    line_end = None if exact else re.search(b"[\n\xff]", ahead[:-1])
    return np.array([[start + (line_end.end() if line_end else character_start(ahead, 3))], [size]])


def by_content(path: Path, fraction: float) -> np.ndarray:
    """Return the spans of the documents whose keys are in the lowest `fraction`, each once.

    If that is no document, or most of the text, it takes the document of the lowest key that is not
    most of the text.
    """
    threshold, chosen, size = np.uint64(fraction * (2**64 - 2**11)), [], path.stat().st_size
    largest = max(fraction, 0.5) * size
    for some in units(path, END_BYTE):
        fits = np.flatnonzero((some.ends - some.starts <= largest) & (some.ends > some.starts + 1))
        keys, first = np.unique(some.keys[fits], return_index=True)
        count = max(np.searchsorted(keys, threshold), 1)
        chosen.append((keys[:count], *(at[fits[first[:count]]] for at in (some.starts, some.ends))))
    keys, starts, ends = map(np.concatenate, zip(*chosen, strict=True))
    keys, first = np.unique(keys, return_index=True)
    first = first[: max(np.searchsorted(keys, threshold), 1)]
    leaves_enough = np.cumsum((ends - starts)[first]) <= (1 + largest / size) / 2 * size
    return spans.united([np.stack([starts, ends])[:, first[leaves_enough]]])


def by_position(path: Path, fraction: float, documents: int) -> np.ndarray:
    """Return the spans of documents that are spread evenly, whatever they hold."""

    # Multiples of the golden ratio follow no period that a file might have.
    def draws(first: int, count: int) -> np.ndarray:
        return (np.arange(first + 1, first + count + 1) * _GOLDEN) % 1

    early = draws(0, min(documents, 100_000))
    threshold = np.clip(fraction, early.min(), np.sort(early)[-2])  # neither side may be empty
    chosen, document, offset, start = [], 0, 0, 0
    for chunk in file_chunks(path):
        bounds = np.append(
            start, offset + np.flatnonzero(np.frombuffer(chunk, np.uint8) == END) + 1
        )
        is_held = draws(document, len(bounds) - 1) <= threshold
        chosen.append(np.stack([bounds[:-1], bounds[1:]])[:, is_held])
        document, offset, start = document + len(is_held), offset + len(chunk), bounds[-1]
    if draws(document, 1)[0] <= threshold:  # a text that was cut short leaves its last one open
        chosen.append(np.array([[start], [offset]]))
    return spans.united(chosen)
