"""Whether the lines of a plain text each stand alone, as those of a list of names do."""

import itertools
import re
import statistics
import unicodedata
import zlib

from data_prep.files.cleaning import END_BYTE
from data_prep.segments import lines_of

SAMPLE_BYTES = 100_000
_FEWEST_LINES = 10
_FEWEST_LINES_A_FILE = 100  # a folder of short files is more likely to hold poems
_WIDEST_ITEM = 40  # columns
_MOST = 0.9
_FULL_LINES = 0.6  # of wrapped prose, in which each paragraph's last line is short
_TIME = re.compile(r"\d\d:\d\d|\d{4}-\d\d-\d\d|^\[?\d{10}")


def is_a_list(start: bytes) -> bool:
    """Whether the lines at the start of a cleaned text are nearly all short, or are sorted."""
    lines = [line.decode(errors="ignore") for line in lines_of(start[:SAMPLE_BYTES])[:-1]]
    files = start[: SAMPLE_BYTES - 1].rstrip(END_BYTE).count(END_BYTE) + 1
    fewest_lines = _FEWEST_LINES if files == 1 else files * _FEWEST_LINES_A_FILE
    if len(lines) < fewest_lines:
        return False
    if _is_a_log(lines):  # whose order matters
        return False
    most = _MOST * len(lines)
    short = sum(0 < _width(line) <= _WIDEST_ITEM and not line[0].isspace() for line in lines)
    rising = sum(
        "" < a.lower() <= b.lower() and a[0].isalpha() for a, b in itertools.pairwise(lines)
    )
    is_sorted = rising >= most and len(set(lines)) >= _FEWEST_LINES
    return is_sorted or (short >= most and not _is_wrapped(lines))


def are_lines_independent(start: bytes) -> bool:
    """Whether the lines at the start of a stream, such as queries, could be in any order.

    Prose has paragraphs or runs on, code has indents and a log has times. In other running text,
    the way that a line begins tells how the next one does.
    """
    lines = [line.decode(errors="ignore") for line in lines_of(start)[:-1]]
    flush = [line for line in lines if line[:1].strip()]
    if len(lines) < _FEWEST_LINES or len(flush) < _MOST * len(lines) or _is_a_log(lines):
        return False
    rising = sum(a < b for a, b in itertools.pairwise(lines))  # as those with times or numbers are
    if rising >= _MOST * len(lines) or _run_on(lines):
        return False
    openings = [line[:3] for line in lines]
    order = sorted(range(len(lines)), key=lambda number: zlib.crc32(b"%d" % number**3))
    shuffled = [openings[number] for number in order]
    pairs = len(set(itertools.pairwise(openings)))
    by_chance = len(set(itertools.pairwise(shuffled)))
    return pairs >= _MOST * by_chance


def is_indented(start: bytes) -> bool:
    """Whether a text has as many indented lines as code or markup has."""
    lines = [line for line in lines_of(start) if line]
    return sum(not line[:1].isspace() for line in lines) < _MOST * len(lines)


def _run_on(lines: list[str]) -> bool:
    """Whether most lines stop in mid-sentence, where the next word would not have fitted."""
    lengths = [len(line) for line in lines]
    full = 0
    for number, (line, following) in enumerate(itertools.pairwise(lines)):
        word = following.partition(" ")[0] if " " in following else following[:1]
        width = max(lengths[max(number - 5, 0) : number + 6])
        if len(f"{line} {word}") > width and line[-1:] not in ".!?。！？":
            full += 1
    return full > _FULL_LINES * len(lines)


def _is_a_log(lines: list[str]) -> bool:
    return sum(bool(_TIME.search(line)) for line in lines) >= _MOST * len(lines)


def _width(line: str) -> int:
    return len(line) + sum(unicodedata.east_asian_width(c) == "W" for c in line[:_WIDEST_ITEM])


def _is_wrapped(lines: list[str]) -> bool:
    """Whether this is prose in a narrow column, whose lines end where no more words fit."""
    widest = statistics.quantiles(map(len, lines), n=20)[-1]
    full = sum(len(f"{a} {b.partition(' ')[0]}") > widest for a, b in itertools.pairwise(lines))
    lengths = {len(line.split()) for line in lines}
    is_prose = statistics.median(len(line.split()) for line in lines) >= 4 and len(lengths) > 2
    return is_prose and full >= _MOST * len(lines)
