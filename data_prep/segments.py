"""The one rule by which text is cut up for tokenizers, so that no id depends on a buffer's size.

Text is cut at newlines and document ends. A line over MAX_SEGMENT_BYTES is cut further, from its
start, before a space where there is one.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

from data_prep.files.cleaning import END_BYTE
from data_prep.files.decoding import CHUNK_BYTES

MAX_SEGMENT_BYTES = 4096


def character_start(text: bytes, position: int) -> int:
    """The start of the UTF-8 character that `position` falls in."""
    while 0 < position < len(text) and text[position] & 0xC0 == 0x80:
        position -= 1
    return position


def lines_of(text: bytes) -> list[bytes]:
    return text.replace(END_BYTE, b"\n").split(b"\n")


def cut_line(line: bytes) -> list[bytes]:
    pieces = []
    start = 0
    while len(line) - start > MAX_SEGMENT_BYTES:
        limit = start + MAX_SEGMENT_BYTES
        space = line.rfind(b" ", start + 1, limit)
        end = space if space > 0 else character_start(line, limit)
        pieces.append(line[start:end])
        start = end
    return [*pieces, line[start:]]


def blocks(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the same bytes, regrouped so that every block ends where the rule cuts."""
    rest = b""
    for chunk in chunks:
        text = rest + chunk
        open_line = text[max(text.rfind(b"\n"), text.rfind(END_BYTE)) + 1 :]
        rest = cut_line(open_line)[-1]
        if len(rest) < len(text):
            yield text[: len(text) - len(rest)]
    if rest:
        yield rest


def file_chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk


def sample(path: Path, limit: int, places: int = 256) -> Iterator[bytes]:
    """Yield segments from all over a cleaned file: all of it, or about `limit` bytes."""
    if path.stat().st_size <= limit:
        parts = blocks(file_chunks(path))
    else:
        parts = _excerpts(path, limit, places)
    for part in parts:
        for line in lines_of(part):
            if line:
                yield from cut_line(line)


def _excerpts(path: Path, limit: int, places: int) -> Iterator[bytes]:
    length = limit // places
    last_start = path.stat().st_size - length
    with path.open("rb") as file:
        for place in range(places):
            file.seek(place * last_start // (places - 1))
            # Dropping the characters that the two edges cut through loses nothing of a sample.
            yield file.read(length).replace(END_BYTE, b"\n").decode(errors="ignore").encode()
