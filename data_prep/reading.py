"""Files of any supported format, as one cleaned stream of documents."""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from data_prep.errors import UserError, listed
from data_prep.files import gutenberg
from data_prep.files.cleaning import END, clean, clean_entry, split_at_marker
from data_prep.files.decoding import CHUNK_BYTES, Lines, byte_chunks, text_chunks, text_lines
from data_prep.files.documents import readers
from data_prep.files.formats import (
    BINARY_FORMATS,
    COMPRESSIONS,
    DOCUMENT_EXTENSIONS,
    EXTENSIONS,
    RECORD_FORMATS,
    describe_wrapped_text,
    extension,
    is_arrow_or_zstandard,
)
from data_prep.files.pipes import Pipe, SampledLines
from data_prep.rules import Rules
from data_prep.tables import delimited, records, workbooks
from data_prep.tables.columns import InputRow, Selection

_MOST_REMARKS = 12
_BOILERPLATE = "Project Gutenberg's head and licence are left out; --exact keeps them"


@dataclass(frozen=True)
class Reading:
    """How text is read and cleaned. A run stores this, to read later text the same way."""

    documents: str = "auto"  # or stream, lines, records, files, marker
    marker: str = "<|endoftext|>"
    format: str = "auto"  # or one of those in formats.py
    column: str | tuple[str, ...] | None = None
    encoding: str = "utf-8"
    exact: bool = False
    header: bool | None = None  # None goes by how the first row reads
    # The version of the rules for reading and splitting. Earlier versions are kept so that a run
    # which began under one finds its text again.
    version: int = 4

    @property
    def rules(self) -> Rules:
        return Rules(self.version)

    @property
    def columns(self) -> tuple[str, ...]:
        column = self.column or ()
        return (column,) if isinstance(column, str) else tuple(column)

    @property
    def splits_at_marker(self) -> bool:
        anywhere = self.rules.marker_ends_any_document
        return self.documents == "marker" or (anywhere and self.documents != "stream")

    @property
    def separator(self) -> str | None:
        """The text that stands between two documents in a prompt, or None if nothing can."""
        if self.documents == "lines":
            return "\n"
        return self.marker if self.splits_at_marker else None

    def entry_bytes(self, text: str) -> bytes:
        """Return one line or record as it would stand in the cleaned text, with its end mark."""
        if self.documents == "stream":
            return text.encode() + b"\n"
        if self.documents == "lines":
            text = text.replace("\n", END)
        if self.splits_at_marker and self.marker in text:
            text = "".join(split_at_marker([text], self.marker)).strip(END)
        return (text + END).encode("utf-8", "surrogateescape")

    def format_of(self, path: Path) -> str:
        if self.format != "auto":
            return self.format
        if extension(path) in DOCUMENT_EXTENSIONS and not self.rules.reads_documents:
            return "text"
        if is_arrow_or_zstandard(path) and not self.rules.knows_more_formats:
            return "text"
        return EXTENSIONS.get(extension(path), "text")

    def has_records(self, path: Path) -> bool:
        return self.format_of(path) in RECORD_FORMATS

    def can_follow(self, path: Path) -> bool:
        """Whether each record of such a file can be read before the next has been written."""
        return self.format_of(path) in ("text", "jsonl") and path.suffix.lower() not in COMPRESSIONS

    def decided_for(self, files: Sequence[Path]) -> "Reading":
        """Return this reading with `documents="auto"` replaced by what suits the files."""
        has_records = any(map(self.has_records, files))
        # By today's rules, since a run of any version may score a table.
        has_columns = any(map(replace(self, version=Reading.version).has_records, files))
        if (self.column or self.header is False) and not has_columns:
            flag = "--column" if self.column else "--no-header"
            raise UserError(
                f"{files[0]} is read as plain text, which has no columns: drop {flag}, "
                "or name the format with --format"
            )
        if self.documents != "auto":
            return self
        if has_records:
            return replace(self, documents="records")
        is_plain = self.format_of(files[0]) == "text"
        if is_plain and self.marker in next(text_chunks(files[0], self.encoding, self.exact)):
            return replace(self, documents="marker")
        return replace(self, documents="files" if len(files) > 1 else "stream")


class TextReader:
    """Reads files, and remembers what it chose in each, such as the column.

    `trained_on` is for text that a run scores: its columns are taken where a file has them.
    """

    def __init__(self, reading: Reading, trained_on: Reading | None = None) -> None:
        # What is scored is read by today's rules, but cut into documents as the run's text was.
        latest = replace(reading, version=Reading.version) if trained_on else reading
        self._reading = reading
        self._rules = latest.rules
        self.format_of = latest.format_of
        self._has_records = latest.has_records
        self._preferred = trained_on.columns if trained_on else ()
        self._selections: dict[Path, Selection] = {}

    def read(self, files: Iterable[Path]) -> Iterator[bytes]:
        """Yield the files as UTF-8 in which END_BYTE closes each document. A stream has none."""
        for file in files:
            yield from _as_documents(self._content(file), self._reading)

    def entries(
        self,
        file: Path,
        beside: Mapping[str, str] = {},
        whole: bool = False,
        pipe: Pipe | None = None,
    ) -> Iterator[InputRow]:
        """Yield each record, or each line without its end. Only final blank lines are dropped.

        `beside` names other columns to read, by what each is for. With `whole`, rows come with
        their fields and their source. With a `pipe`, `file` holds only the pipe's first bytes.
        """
        reading = self._reading
        selection = self._select(file)
        if self._has_records(file):
            selection.beside = beside
            selection.keeps_source = whole
            selection.is_scoring = True
            yield from self._records(selection, pipe)
            return
        if beside:
            column = next(iter(beside.values()))
            raise UserError(
                f"{file} is read as plain text, which has no column {column!r}: "
                "give a table, or name its format with --format"
            )
        blanks: list[InputRow] = []
        read_lines = pipe.lines if pipe else text_lines
        lines: Iterable[str] = read_lines(file, reading.encoding, reading.exact or whole)
        if self.format_of(file) != "text":
            lines = io.StringIO(self._words(selection))
        for line in lines:
            text = line.removesuffix("\n") if reading.exact else line.rstrip("\r\n")
            row = InputRow(text, fields={"text": text}, source=line)
            ends_at_a_pause = pipe is not None and pipe.is_paused
            if not (reading.exact or ends_at_a_pause or clean_entry(line)):
                blanks.append(row)
                continue
            yield from blanks
            blanks.clear()
            yield row

    def begins_with_mark(self, file: Path) -> bool:
        """Whether a byte-order mark stands before the source of the file's first entry."""
        if self.format_of(file) in (*BINARY_FORMATS, *DOCUMENT_EXTENSIONS.values()):
            return False
        return next(text_chunks(file, self._reading.encoding, True)).startswith("\ufeff")

    def remarks(self, files: Iterable[Path]) -> list[list[str]]:
        """Return, for each file, the remarks on what has been chosen in it so far."""
        return [self._selections[f].remarks if f in self._selections else [] for f in files]

    @property
    def column(self) -> str | tuple[str, ...] | None:
        """The column that was read, if it is the same in every table; else the one asked for."""
        chosen = {tuple(s.columns) for s in self._selections.values() if s.columns}
        if len(chosen) != 1:
            return self._reading.column
        columns = chosen.pop()
        return columns[0] if len(columns) == 1 else columns

    def _select(self, file: Path) -> Selection:
        self._check_plain_text(file)
        self._selections[file] = Selection(
            path=file,
            wanted=self._reading.columns,
            preferred=self._preferred,
            header=self._reading.header,
            rules=self._rules,
        )
        return self._selections[file]

    def _check_plain_text(self, file: Path) -> None:
        """Refuse a file that would pass for text, but is in a format that is not read."""
        is_assumed = self._reading.format == "auto" and self.format_of(file) == "text"
        if is_assumed and self._rules.knows_more_formats:
            start = next(byte_chunks(file))[:4096].decode(errors="replace")
            if what := describe_wrapped_text(file, start):
                raise UserError(f"{file} is {what}; --format text reads it as it stands")

    def _content(self, file: Path) -> Iterator[str]:
        reading = self._reading
        selection = self._select(file)
        if self._has_records(file):
            ending = END if reading.documents in ("records", "marker") else "\n"
            return _joined(self._nonempty_records(selection), ending)
        chunks = text_chunks(file, reading.encoding, reading.exact)
        if self.format_of(file) != "text":
            chunks = iter([self._words(selection)])
        chunks = self._without_boilerplate(chunks, selection)
        if reading.documents == "records":
            selection.remarks.append("plain text, so each line is taken as a record")
            return (chunk.replace("\n", END) for chunk in chunks)
        return chunks

    def _words(self, selection: Selection) -> str:
        file = selection.path
        encoding = self._reading.encoding
        kind = self.format_of(file)
        return readers.words(file, kind, encoding, self._rules, selection.remark_once)

    def _without_boilerplate(self, chunks: Iterator[str], selection: Selection) -> Iterator[str]:
        if self._reading.exact or not self._rules.drops_boilerplate:
            return chunks
        tell = partial(selection.remark_once, _BOILERPLATE)
        return gutenberg.without_boilerplate(chunks, self._reading.marker, tell)

    def _nonempty_records(self, selection: Selection) -> Iterator[str]:
        empty = 0
        for row in self._records(selection):
            text = row.text
            if gutenberg.may_have_boilerplate(text):
                text = "".join(self._without_boilerplate(iter([text]), selection))
            if self._reading.exact or text.strip():
                yield text
            else:
                empty += 1
        if empty:
            selection.remarks.append(f"{empty:,} record(s) with no text are left out")

    def _records(self, selection: Selection, pipe: Pipe | None = None) -> Iterator[InputRow]:
        file = selection.path
        encoding = self._reading.encoding
        exact = self._reading.exact
        kind = self.format_of(file)
        lines: Lines = partial(text_lines, file, encoding, exact or selection.keeps_source)
        if pipe:
            lines = SampledLines(pipe, pipe.lines(file, encoding, exact or selection.keeps_source))
        if kind == "json":
            rows = records.json_file(selection, lines, text_chunks(file, encoding, exact))
        elif kind == "jsonl":
            rows = records.json_lines(selection, lines)
        elif kind == "parquet":
            rows = records.parquet(selection)
        elif kind == "arrow":
            rows = records.arrow(selection)
        elif kind == "xlsx":
            sheet = workbooks.sheet_lines(selection)
            rows = delimited.table(selection, lambda: iter(sheet), ",")
        else:
            rows = delimited.table(selection, lines, "\t,;" if kind == "tsv" else ",;\t")
        for row in rows:
            if not exact and "\r" in row.text:
                row = row._replace(text=row.text.replace("\r\n", "\n").replace("\r", "\n"))
            yield row


def merge_remarks(files: Sequence[Path], remarks: Sequence[Sequence[str]]) -> list[str]:
    """Return each remark once, after the names of the files that it is true of."""
    about: dict[str, list[Path]] = {}
    for file, own in zip(files, remarks, strict=True):
        for remark in own:
            about.setdefault(remark, []).append(file)
    told = [f"{listed(paths)}: {remark}" for remark, paths in about.items()]
    if len(told) <= _MOST_REMARKS:
        return told
    return [*told[:_MOST_REMARKS], f"(and {len(told) - _MOST_REMARKS:,} more such)"]


def _as_documents(chunks: Iterable[str], reading: Reading) -> Iterator[bytes]:
    """Yield one file's text, cut into documents and cleaned."""
    stream = reading.documents == "stream"
    if reading.documents == "lines":
        chunks = (chunk.replace("\n", END) for chunk in chunks)
    if reading.splits_at_marker:
        chunks = split_at_marker(chunks, reading.marker)
    if not (stream and reading.exact):
        chunks = _with_final_end(chunks)
    if not reading.exact:
        chunks = clean(chunks)
    for chunk in chunks:
        if stream:
            chunk = chunk.replace(END, "\n")
        yield chunk.encode("utf-8", "surrogateescape")


def _joined(texts: Iterable[str], ending: str) -> Iterator[str]:
    """Join the texts into large chunks, with `ending` after each text."""
    parts: list[str] = []
    size = 0
    for text in texts:
        parts += (text, ending)
        size += len(text) + 1
        if size >= CHUNK_BYTES:
            yield "".join(parts)
            parts, size = [], 0
    yield "".join(parts)


def _with_final_end(chunks: Iterable[str]) -> Iterator[str]:
    last = END
    for chunk in chunks:
        if chunk:
            last = chunk[-1]
        yield chunk
    if last != END:
        yield END
