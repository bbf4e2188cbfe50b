"""Whether a plain text is a list, such as one of names, whose lines each stand alone."""

import itertools
import re
import statistics
import unicodedata

from data_prep.files.cleaning import END_BYTE
from data_prep.segments import lines_of

SAMPLE_BYTES = 100_000
_FEWEST_LINES = 10
_FEWEST_LINES_A_FILE = 100  # a folder of short files is more likely to hold poems
_WIDEST_ITEM = 40  # columns
_MOST = 0.9
_TIME = re.compile(r"\d\d:\d\d|\d{4}-\d\d-\d\d|^\[?\d{10}")


def is_a_list(start: bytes) -> bool:
    """From the start of its cleaned text: are its lines nearly all short, or in order?"""
    lines = [line.decode(errors="ignore") for line in lines_of(start[:SAMPLE_BYTES])[:-1]]
    files = start[: SAMPLE_BYTES - 1].rstrip(END_BYTE).count(END_BYTE) + 1
    if len(lines) < (_FEWEST_LINES if files == 1 else files * _FEWEST_LINES_A_FILE):
        return False
    most = _MOST * len(lines)
    if sum(bool(_TIME.search(line)) for line in lines) >= most:  # a log, whose order matters
        return False
    short = sum(0 < _width(line) <= _WIDEST_ITEM and not line[0].isspace() for line in lines)
    rising = sum(
        "" < a.lower() <= b.lower() and a[0].isalpha() for a, b in itertools.pairwise(lines)
    )
    return (rising >= most and len({*lines}) >= _FEWEST_LINES) or (
        short >= most and not _is_wrapped(lines)
    )


def _width(line: str) -> int:
    return len(line) + sum(unicodedata.east_asian_width(c) == "W" for c in line[:_WIDEST_ITEM])


def _is_wrapped(lines: list[str]) -> bool:
    """Prose in a narrow column: each line ends where the next word would not have fitted."""
    widest = statistics.quantiles(map(len, lines), n=20)[-1]
    full = sum(len(f"{a} {b.partition(' ')[0]}") > widest for a, b in itertools.pairwise(lines))
    lengths = {len(line.split()) for line in lines}
    is_prose = statistics.median(len(line.split()) for line in lines) >= 4 and len(lengths) > 2
    return is_prose and full >= _MOST * len(lines)
