"""Cleaning text as it streams by, so that a clean file and an unclean one agree."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

# The end of a document. No text can hold a lone surrogate, and `surrogateescape` writes this one
# as the byte 0xFF, which no UTF-8 holds: a cleaned file's size is its byte count for scoring.
END = "\udcff"
END_BYTE = b"\xff"
_BLANKS = " \t\u00a0"
_HELD_BACK = 64  # more than any run of combining marks in real text
_MOST_HELD_BACK = 1 << 20


def normalize(text: str) -> str:
    """LF line ends and composed accents, with nothing trimmed: what a prompt gets."""
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n"))


def clean(chunks: Iterable[str]) -> Iterator[str]:
    """Normalize, and drop trailing spaces, blank lines around documents and empty documents."""
    # Cleaning twice changes nothing, so each chunk's tail is cleaned again with the next chunk.
    held, skip = END, 1
    for chunk in chunks:
        text = normalize(held + chunk)
        if any(blank + "\n" in text for blank in _BLANKS):
            *lines, open_line = text.split("\n")
            text = "\n".join([*(line.rstrip(_BLANKS) for line in lines), open_line])
        if END in text:
            first, *whole, last = text.split(END)
            trimmed = (document.lstrip("\n").rstrip(_BLANKS + "\n") for document in whole)
            text = END.join(
                [first.rstrip(_BLANKS + "\n"), *filter(None, trimmed), last.lstrip("\n")]
            )
        cut = max(len(text.rstrip(_BLANKS + "\n")) - _HELD_BACK, len(text) - _MOST_HELD_BACK, 0)
        if cut:
            yield text[skip:cut]
            skip = 0
        held = text[cut:]
    yield held[skip:]


def clean_entry(text: str) -> str:
    """One document, cleaned as it would be in a file."""
    return "".join(clean([text + END])).removesuffix(END)


def split_at_marker(chunks: Iterable[str], marker: str) -> Iterator[str]:
    """Put END for each marker, which takes with it the line ends of a line of its own."""
    separator = re.compile(f"\n?{re.escape(marker)}\n?")
    held = ""
    for chunk in chunks:
        text, start, parts = held + chunk, 0, []
        undecided = len(text) - len(marker) - 1
        for match in separator.finditer(text) if marker in text else ():
            if match.start() >= undecided:
                break
            parts += [text[start : match.start()], END]
            start = match.end()
        cut = max(start, undecided)
        yield "".join([*parts, text[start:cut]])
        held = text[cut:]
    yield separator.sub(END, held)
