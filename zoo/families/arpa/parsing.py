"""Reading an ARPA file. Whatever is wrong with it is told with the number of its line."""

import contextlib
import lzma
import re
import zlib
from array import array
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from data_prep.errors import UserError
from data_prep.files.decoding import OPENERS

START, END, UNKNOWN = range(3)  # the ids of these three words, whether the file has them or not
MOST_NGRAMS, MOST_ORDERS, LONGEST_LINE = 50_000_000, 16, 1 << 16
_MOST_SKIPPED = 1000  # blank lines in a row, or lines above the header
_LEAST_LOG = -100.0  # KenLM's figure for an unknown word, in a file with no <unk>
_HEAD_BYTES = 1 << 16
_HEADER = re.compile(rb"(?m)^(?:\xef\xbb\xbf)?[ \t]*\\data\\\s+ngram\s+1\s*=")
_DAMAGED = (EOFError, OSError, lzma.LZMAError, zlib.error)
# What the same tools write besides. IRSTLM's two look like ARPA, but their figures mean otherwise.
_OTHER_FORMATS = {
    rb"mmap lm ": "KenLM's binary format: name the ARPA file that it was built from",
    rb"SRILM_BINARY_NGRAM": "SRILM's binary format: convert it with `ngram -write-lm`",
    rb"Trie Language Model|.{4}Darpa Trigram": "Sphinx's binary format: convert it to ARPA",
    rb"\s*[iq]ARPA\b|Q?blmt": "a format of IRSTLM's own: convert it with `compile-lm --text=yes`",
}


@dataclass
class Section:
    """The n-grams of one order, in the file's order. The figures are logarithms to base 10."""

    ids: "array[int]" = field(default_factory=lambda: array("i"))  # n for each
    log_p: "array[float]" = field(default_factory=lambda: array("f"))
    backoffs: "array[float]" = field(default_factory=lambda: array("f"))
    lines: "array[int]" = field(default_factory=lambda: array("q"))


def malformed(path: Path, line: int, problem: str) -> UserError:
    return UserError(f"{path}, line {line}: {problem}")


def read_arpa(path: Path) -> tuple[list[str], list[Section]]:
    """The words by id, and a section for each order."""
    if other := _other_format(head_of(path)):
        raise malformed(path, 1, f"this is not ARPA, but {other}")
    with _opened(path) as file:
        return _Parser(path, file).parse()


def holds_ngrams(path: Path) -> bool:
    """Whether the file begins as an n-gram model does, in ARPA or in a format that is refused."""
    head = head_of(path)
    return bool(_HEADER.search(head) or _other_format(head))


def head_of(path: Path) -> bytes:
    """The first bytes of the file, decompressed, or none if it cannot be read."""
    with contextlib.suppress(*_DAMAGED), _opened(path) as file:
        return file.read(_HEAD_BYTES)
    return b""


def _opened(path: Path) -> BinaryIO:
    file: BinaryIO = OPENERS.get(path.suffix.lower(), open)(path, "rb")
    return file


def _other_format(head: bytes) -> str | None:
    return next((name for start, name in _OTHER_FORMATS.items() if re.match(start, head)), None)


class _Parser:
    def __init__(self, path: Path, file: BinaryIO) -> None:
        self._path = path
        self._file = file
        self._number = 0
        self._words = ["<s>", "</s>", "<unk>"]
        self._ids = {b"<s>": START, b"</s>": END, b"<unk>": UNKNOWN, b"<UNK>": UNKNOWN}

    def parse(self) -> tuple[list[str], list[Section]]:
        while self._line().removeprefix(b"\xef\xbb\xbf") != b"\\data\\":
            if self._number >= _MOST_SKIPPED:
                raise self._error("there is still no \\data\\, so this is not an ARPA file")
        counts, line = self._counts()
        sections = []
        for order, count in enumerate(counts, 1):
            self._check_heading(line, f"\\{order}-grams:")
            sections.append(self._section(order, count))
            if order == 1 and not ({START, END} <= set(sections[0].ids)):
                raise self._error("the 1-grams end without <s> or </s>, which sentences need")
            line = self._line()
        self._check_heading(line, "\\end\\")
        unigrams = sections[0]
        if UNKNOWN not in unigrams.ids:
            unigrams.ids.append(UNKNOWN)
            unigrams.log_p.append(_LEAST_LOG)
            unigrams.backoffs.append(0)
            unigrams.lines.append(0)
        return self._words, sections

    def _counts(self) -> tuple[list[int], bytes]:
        """Read the header. Returns its count of each order's n-grams, and the line after it."""
        counts: list[int] = []
        line = self._line()
        while stated := re.fullmatch(rb"ngram\s+(\d{1,30})\s*=\s*(\d{1,30})", line):
            counts.append(int(stated[2]))
            if int(stated[1]) != len(counts):
                raise self._error(f"the count of order {len(counts)} should stand here")
            if len(counts) > MOST_ORDERS or sum(counts) > MOST_NGRAMS:
                raise self._error(
                    f"the limit is order {MOST_ORDERS} and {MOST_NGRAMS:,} n-grams: prune the model"
                )
            line = self._line()
        if not counts:
            raise self._error("a count such as `ngram 1=100` should stand here")
        return counts, line

    def _check_heading(self, line: bytes, heading: str) -> None:
        if line != heading.encode():
            raise self._error(f"{heading} should stand here, by the header's counts")

    def _section(self, order: int, count: int) -> Section:
        section = Section()
        ids = self._ids
        for done in range(count):
            fields = self._line().split()
            if fields[0].startswith(b"\\"):
                raise self._error(
                    f"the header counts {count:,} {order}-grams, and there are {done:,}"
                )
            if not 1 <= len(fields) - order <= 2:
                raise self._error(
                    f"a line needs a probability, {order} word(s) and perhaps a backoff"
                )
            try:
                log_p = max(float(fields[0]), _LEAST_LOG * 10)
                backoff = max(float(fields[-1]), _LEAST_LOG * 10) if len(fields) > order + 1 else 0
                if order == 1 and fields[1] not in ids:
                    ids[fields[1]] = len(self._words)
                    self._words.append(fields[1].decode())
                section.ids.extend([ids[word] for word in fields[1 : order + 1]])
            except UnicodeDecodeError:
                raise self._error("the word is not UTF-8: convert the file") from None
            except ValueError:
                raise self._error("the probability or the backoff is not a number") from None
            except KeyError as error:
                word = error.args[0].decode(errors="replace")[:40]
                raise self._error(f"{word!r} is not among the 1-grams") from None
            if not (log_p <= 0 and backoff < -_LEAST_LOG):
                raise self._error("the log-probability is over 0, or the backoff is out of range")
            section.log_p.append(log_p)
            section.backoffs.append(backoff)
            section.lines.append(self._number)
        return section

    def _line(self) -> bytes:
        """Read the next line that is not blank."""
        for _ in range(_MOST_SKIPPED):
            self._number += 1
            try:
                line = self._file.readline(LONGEST_LINE + 1)
            except _DAMAGED as error:
                raise self._error(f"the file is truncated or damaged ({error})") from None
            if not line:
                raise self._error("the file ends with no \\end\\: it is cut short, or not ARPA")
            if len(line) > LONGEST_LINE:
                raise self._error(f"the limit for a line is {LONGEST_LINE:,} bytes")
            if line := line.strip():
                return line
        raise self._error(f"the limit is {_MOST_SKIPPED:,} blank lines in a row")

    def _error(self, problem: str) -> UserError:
        return malformed(self._path, self._number, problem)
