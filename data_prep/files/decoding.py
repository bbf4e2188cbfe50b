"""From a file's bytes to pieces of text, in bounded memory."""

import bz2
import codecs
import gzip
import io
import itertools
import lzma
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any, AnyStr

from data_prep.errors import UserError
from data_prep.files.formats import COMPRESSIONS, what_instead

Lines = Callable[[], Iterator[str]]  # each call starts at the file's first line
CHUNK_BYTES = 1 << 20
MAX_RECORD_CHARACTERS = 1 << 24
MAX_WHOLE_BYTES = 1_000_000_000  # of a file that is parsed in memory
_MARKS = {  # the first begins as the second does
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
    "utf-8": (codecs.BOM_UTF8,),
}


def _open_zstandard(path: Path, mode: str) -> IO[bytes]:
    import pyarrow

    return io.BufferedReader(pyarrow.CompressedInputStream(path.open(mode), "zstd"))


OPENERS: dict[str, Callable[..., Any]] = dict(
    zip(COMPRESSIONS, (gzip.open, bz2.open, lzma.open, _open_zstandard), strict=True)
)


def text_chunks(path: Path, encoding: str, exact: bool) -> Iterator[str]:
    """The text without its byte-order mark and with LF line ends, unless it is to stay `exact`."""
    return decoded(path, byte_chunks(path), encoding, exact)


def decoded(path: Path, chunks: Iterable[bytes], encoding: str, exact: bool) -> Iterator[str]:
    """As `text_chunks`, of the file's bytes. An empty chunk is their end."""
    try:
        b" ".decode(encoding, "ignore")
    except (LookupError, ValueError):
        raise UserError(
            f"unknown encoding {encoding!r}: try utf-8, cp1252, cp949 or utf-16"
        ) from None
    decoder = codecs.getincrementaldecoder(encoding)()
    newlines = io.IncrementalNewlineDecoder(None, translate=not exact)
    offset, line = 0, 1
    for chunk in chunks:
        try:
            text = newlines.decode(decoder.decode(chunk, final=not chunk), final=not chunk)
        except UnicodeError as error:
            start = 0
            if isinstance(error, UnicodeDecodeError):
                start = error.start - (len(error.object) - len(chunk))
            line += chunk[: max(start, 0)].count(b"\n")
            raise _known_cause(path, encoding) or UserError(
                f"{path} is not {encoding} text (line {line}, byte {offset + start}): give its "
                "--encoding, such as cp1252 or cp949"
            ) from None
        if "\0" in text:
            line += text.count("\n", 0, text.index("\0"))
            raise _known_cause(path, encoding) or UserError(
                f"{path} is a binary file, not text (a NUL on line {line}); "
                "if it is UTF-16, say so with --encoding utf-16-le"
            )
        yield text if exact or offset else text.removeprefix("\ufeff")
        offset += len(chunk)
        line += text.count("\n")


def text_lines(path: Path, encoding: str, exact: bool) -> Iterator[str]:
    """The lines of a file of records, each with its line end."""
    return itertools.chain.from_iterable(line_lists(path, text_chunks(path, encoding, exact)))


def line_lists(path: Path, chunks: Iterable[str]) -> Iterator[list[str]]:
    """For each chunk of a file's text, the lines that it completes."""
    rest, number = "", 0
    for chunk in chunks:
        if not (number or rest):
            chunk = chunk.removeprefix("\ufeff")  # never part of a record, even when exact
        lines = io.StringIO(rest + chunk, newline="").readlines()
        if lines and len(lines[0]) > MAX_RECORD_CHARACTERS:
            raise too_large(path, f"line {number + 1}")
        rest = lines.pop() if lines and not lines[-1].endswith("\n") else ""
        number += len(lines)
        yield lines
    if rest:
        yield [rest]


def whole_text(path: Path, encoding: str) -> str:
    return "".join(_limited(path, text_chunks(path, encoding, exact=False)))


def whole_bytes(path: Path) -> bytes:
    return b"".join(_limited(path, byte_chunks(path)))


def marked_encoding(start: bytes) -> str | None:
    """The encoding that a file's byte-order mark names, if it has one."""
    return next((name for name, marks in _MARKS.items() if start.startswith(marks)), None)


def too_large(path: Path, place: str) -> UserError:
    return UserError(
        f"{path}, {place}: a record is over the limit of {MAX_RECORD_CHARACTERS:,} characters; "
        "split it, or save it as plain text"
    )


def _limited(path: Path, chunks: Iterator[AnyStr]) -> Iterator[AnyStr]:
    size = 0
    for chunk in chunks:
        if (size := size + len(chunk)) > MAX_WHOLE_BYTES:
            raise UserError(
                f"{path} is over the limit of {MAX_WHOLE_BYTES:,} bytes for its format: split it, "
                "or save it as plain text or CSV"
            )
        yield chunk


def _known_cause(path: Path, encoding: str) -> UserError | None:
    """Why a file did not decode, if its name or its first bytes tell."""
    start = next(byte_chunks(path))[:4096]
    if what := what_instead(path, start):
        return UserError(f"{path} is {what}")
    if marked := marked_encoding(start):
        if codecs.lookup(encoding).name == marked:
            return None
        return UserError(f"{path} says that it is {marked.upper()}: give --encoding {marked}")
    # UTF-16 has NULs too, but not two in a row as one character.
    if re.match(rb"(..)*?\0\0", start, re.DOTALL):
        return UserError(f"{path} is a binary file in no format that is read: save it as text")
    return None


def byte_chunks(path: Path) -> Iterator[bytes]:
    """The file's content, decompressed, and then one empty chunk."""
    with OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
        try:
            while chunk := file.read(CHUNK_BYTES):
                yield chunk
        except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
            if "too much memory" in str(error):  # Zstandard's words for a window of over 128 MB
                raise UserError(
                    f"{path} was compressed with a long window: unpack it with `zstd -d --long=31`"
                ) from None
            raise UserError(
                f"{path} is truncated or damaged ({error}): copy or download it again"
            ) from None
    yield b""
