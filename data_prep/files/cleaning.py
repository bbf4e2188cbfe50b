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
    """Give text LF line ends and composed accents, and trim nothing. A prompt gets only this."""
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n"))


def clean(chunks: Iterable[str]) -> Iterator[str]:
    """Normalize, and drop trailing spaces, blank lines around documents and empty documents."""
    # Cleaning twice changes nothing, so each chunk's tail is cleaned again with the next chunk.
    held = END  # as if a document had just ended, so that the first one's start is trimmed too
    skip = 1  # that END is not part of the text
    for chunk in chunks:
        text = normalize(held + chunk)
        if any(blank + "\n" in text for blank in _BLANKS):
            *lines, open_line = text.split("\n")
            text = "\n".join([*(line.rstrip(_BLANKS) for line in lines), open_line])
        if END in text:
            first, *whole, last = text.split(END)
            trimmed = (document.lstrip("\n").rstrip(_BLANKS + "\n") for document in whole)
            documents = [document for document in trimmed if document]
            text = END.join([first.rstrip(_BLANKS + "\n"), *documents, last.lstrip("\n")])
        cut = max(len(text.rstrip(_BLANKS + "\n")) - _HELD_BACK, len(text) - _MOST_HELD_BACK, 0)
        if cut:
            yield text[skip:cut]
            skip = 0
        held = text[cut:]
    yield held[skip:]


def clean_entry(text: str) -> str:
    """Clean one document as it would be cleaned in a file."""
    return "".join(clean([text + END])).removesuffix(END)


def split_at_marker(chunks: Iterable[str], marker: str) -> Iterator[str]:
    """Replace each marker with END. A line end just before or after it goes with it."""
    separator = re.compile(f"\n?{re.escape(marker)}\n?")
    held = ""
    for chunk in chunks:
        text = held + chunk
        start = 0
        parts = []
        undecided = len(text) - len(marker) - 1  # a marker from here on may go on in the next chunk
        if marker in text:
            for match in separator.finditer(text):
                if match.start() >= undecided:
                    break
                parts += [text[start : match.start()], END]
                start = match.end()
        cut = max(start, undecided)
        yield "".join([*parts, text[start:cut]])
        held = text[cut:]
    yield separator.sub(END, held)
