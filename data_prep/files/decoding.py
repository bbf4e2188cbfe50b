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
from data_prep.files.formats import COMPRESSIONS, describe_binary

Lines = Callable[[], Iterator[str]]  # each call starts at the file's first line
CHUNK_BYTES = 1 << 20
MAX_RECORD_CHARACTERS = 1 << 24
MAX_WHOLE_BYTES = 1_000_000_000  # of a file that is parsed in memory
_BYTE_ORDER_MARKS = {  # UTF-32 is tried first, since its mark begins as UTF-16's does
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
    """Yield a file's text. Unless `exact`, it gets LF line ends and loses its byte-order mark."""
    return decoded(path, byte_chunks(path), encoding, exact)


def decoded(path: Path, chunks: Iterable[bytes], encoding: str, exact: bool) -> Iterator[str]:
    """Decode the `chunks` of a file's bytes, as `text_chunks` does. An empty chunk ends them."""
    try:
        b" ".decode(encoding, "ignore")
    except (LookupError, ValueError):
        raise UserError(
            f"unknown encoding {encoding!r}: try utf-8, cp1252, cp949 or utf-16"
        ) from None
    decoder = codecs.getincrementaldecoder(encoding)()
    newlines = io.IncrementalNewlineDecoder(None, translate=not exact)
    offset = 0
    line = 1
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
        if offset == 0 and not exact:
            text = text.removeprefix("\ufeff")
        yield text
        offset += len(chunk)
        line += text.count("\n")


def text_lines(path: Path, encoding: str, exact: bool) -> Iterator[str]:
    """The lines of a file of records, each with its line end."""
    return itertools.chain.from_iterable(line_lists(path, text_chunks(path, encoding, exact)))


def line_lists(path: Path, chunks: Iterable[str]) -> Iterator[list[str]]:
    """For each chunk of a file's text, the lines that it completes."""
    rest = ""
    number = 0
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
    for name, marks in _BYTE_ORDER_MARKS.items():
        if start.startswith(marks):
            return name
    return None


def too_large(path: Path, place: str) -> UserError:
    return UserError(
        f"{path}, {place}: a record is over the limit of {MAX_RECORD_CHARACTERS:,} characters; "
        "split it, or save it as plain text"
    )


def _limited(path: Path, chunks: Iterator[AnyStr]) -> Iterator[AnyStr]:
    size = 0
    for chunk in chunks:
        size += len(chunk)
        if size > MAX_WHOLE_BYTES:
            raise UserError(
                f"{path} is over the limit of {MAX_WHOLE_BYTES:,} bytes for its format: split it, "
                "or save it as plain text or CSV"
            )
        yield chunk


def _known_cause(path: Path, encoding: str) -> UserError | None:
    """Return an error that says why a file did not decode, if its name or first bytes tell."""
    start = next(byte_chunks(path))[:4096]
    if what := describe_binary(path, start):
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
