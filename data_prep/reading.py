"""Files of any supported format, as one cleaned stream of documents."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from data_prep import records
from data_prep.cleaning import END, clean, clean_entry, split_at_marker
from data_prep.decoding import CHUNK_BYTES, text_chunks, text_lines
from data_prep.errors import UserError
from data_prep.sources import FORMATS, extension


@dataclass(frozen=True)
class Reading:
    """How text is read and cleaned. A run stores this, to read later text the same way."""

    documents: str = "auto"  # or stream, lines, records, files, marker
    marker: str = "<|endoftext|>"
    format: str = "auto"  # or text, jsonl, csv, tsv, parquet
    column: str | None = None
    encoding: str = "utf-8"
    exact: bool = False
    # Of the rules that choose files and columns, and cut at max_bytes. Those of version 1 are
    # kept so that a run which began under them finds its text again.
    version: int = 2

    @property
    def separator(self) -> str | None:
        """What stands between two documents in a prompt, if anything can."""
        return {"lines": "\n", "marker": self.marker}.get(self.documents)

    def format_of(self, path: Path) -> str:
        return FORMATS.get(extension(path), "text") if self.format == "auto" else self.format

    def decided_for(self, files: Sequence[Path]) -> "Reading":
        """With `documents="auto"` replaced by what suits the files."""
        has_records = any(self.format_of(file) != "text" for file in files)
        if self.column and not has_records:
            raise UserError(
                f"{files[0]} is read as plain text, which has no columns: drop --column, "
                "or name the format with --format"
            )
        if self.documents != "auto":
            return self
        if has_records:
            return replace(self, documents="records")
        if self.marker in next(text_chunks(files[0], self.encoding, self.exact)):
            return replace(self, documents="marker")
        return replace(self, documents="files" if len(files) > 1 else "stream")


def read(files: Iterable[Path], reading: Reading) -> Iterator[bytes]:
    """UTF-8 in which END_BYTE closes each document; a single stream has none."""
    for file in files:
        yield from arrange(_content(file, reading), reading)


def arrange(chunks: Iterable[str], reading: Reading) -> Iterator[bytes]:
    """One file's text, cut into documents and cleaned."""
    stream = reading.documents == "stream"
    if reading.documents == "lines":
        chunks = (chunk.replace("\n", END) for chunk in chunks)
    elif reading.documents == "marker":
        chunks = split_at_marker(chunks, reading.marker)
    if not (stream and reading.exact):
        chunks = _closed(chunks)
    if not reading.exact:
        chunks = clean(chunks)
    for chunk in chunks:
        yield (chunk.replace(END, "\n") if stream else chunk).encode("utf-8", "surrogateescape")


def entries(file: Path, reading: Reading) -> Iterator[str]:
    """Each record, or each line without its end. Blank lines count, but for those at the end."""
    if reading.format_of(file) != "text":
        yield from _records(file, reading)
        return
    blanks = 0
    for line in text_lines(file, reading.encoding, reading.exact):
        if not reading.exact and not clean_entry(line):
            blanks += 1
            continue
        yield from [""] * blanks
        blanks = 0
        yield line.removesuffix("\n")


def _content(file: Path, reading: Reading) -> Iterator[str]:
    if reading.format_of(file) != "text":
        ending = END if reading.documents in ("records", "marker") else "\n"
        return _joined(_records(file, reading), ending)
    chunks = text_chunks(file, reading.encoding, reading.exact)
    if reading.documents == "records":  # in plain text, a record is a line
        return (chunk.replace("\n", END) for chunk in chunks)
    return chunks


def _records(file: Path, reading: Reading) -> Iterator[str]:
    kind = reading.format_of(file)
    lines = partial(text_lines, file, reading.encoding, reading.exact)
    if kind == "jsonl":
        texts = records.json_lines(file, lines, reading.column)
    elif kind == "parquet":
        texts = records.parquet(file, reading.column)
    else:
        texts = records.table(file, lines, reading.column, "\t" if kind == "tsv" else ",")
    if not reading.exact:
        texts = (text.replace("\r\n", "\n").replace("\r", "\n") for text in texts if text.strip())
    return texts


def _joined(texts: Iterable[str], ending: str) -> Iterator[str]:
    parts: list[str] = []
    size = 0
    for text in texts:
        parts += (text, ending)
        size += len(text) + 1
        if size >= CHUNK_BYTES:
            yield "".join(parts)
            parts, size = [], 0
    yield "".join(parts)


def _closed(chunks: Iterable[str]) -> Iterator[str]:
    last = END
    for chunk in chunks:
        last = chunk[-1:] or last
        yield chunk
    if last != END:
        yield END
