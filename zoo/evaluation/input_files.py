"""The files that a model is to score, read and cleaned as its training text was."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from data_prep.errors import UserError
from data_prep.files.formats import RECORD_FORMATS
from data_prep.files.pipes import Pipe, is_pipe
from data_prep.files.sources import finding
from data_prep.reading import Reading, TextReader, merge_remarks
from data_prep.segments import file_chunks
from data_prep.tables.columns import InputRow
from data_prep.tokens import Stream, encode_stream
from zoo.settings import Data
from zoo.store.manifest import manifest_of
from zoo.store.model_source import ModelSource


@dataclass(frozen=True)
class Entry:
    """A line of plain text or a record of a table, numbered from 1 in its file."""

    source: str  # the user's name for its file
    number: int
    row: InputRow
    is_record: bool
    is_of_several_files: bool
    has_byte_order_mark: bool  # whether its file begins with one
    is_before_a_pause: bool = False  # whether it is the last that a pipe has brought so far

    @property
    def file(self) -> str | None:
        """The name of its file, or None if only one file is being scored."""
        return self.source if self.is_of_several_files else None

    @property
    def location(self) -> str:
        """Where it stands, for a message: "a.csv, record 3"."""
        unit = "record" if self.is_record else "line"
        return f"{self.source}, {unit} {self.number:,}"


class _OpenFiles(NamedTuple):
    names: dict[Path, str]  # the user's name for each file
    reader: TextReader
    pipes: dict[Path, Pipe]  # those that are still open
    update_notes: Callable[[], None]  # fills `InputFiles.reading_notes` with what is known so far


@dataclass(frozen=True)
class InputFiles:
    """Files to score. Their encoding and format are their own, not the training text's."""

    names: Sequence[str]
    encoding: str | None = None
    column: str | int | Sequence[str | int] | None = None
    format: str | None = None
    header: bool | None = None
    # Columns to read besides the text, by their purpose, as in {"context": "question"}.
    other_columns: Mapping[str, str] = field(default_factory=dict)
    keep_fields: bool = False  # whether each row keeps all its fields, and its text as written
    # Sentences that tell the user how the files were read. They are added during the reading.
    reading_notes: list[str] = field(default_factory=list)

    @property
    def pipes(self) -> list[str]:
        return list(filter(is_pipe, self.names))

    @property
    def can_follow_pipes(self) -> bool:
        """Whether every pipe has a format that can be read line by line, as it comes."""
        return all(self._format_rules.can_follow(Path(name)) for name in self.pipes)

    @property
    def names_a_table(self) -> bool:
        return any(self._format_rules.has_records(Path(name)) for name in self.names)

    @property
    def _format_rules(self) -> Reading:
        """A `Reading` that knows only enough to tell a file's format from its name."""
        return Reading(format=self.format or "auto")

    def stream(self, source: ModelSource, copy: Path | None = None) -> Stream:
        """Returns the text's tokens. With `copy`, the cleaned text is also written to that file."""
        with self._opened(source.card.reading) as opened:
            chunks = opened.reader.read(opened.names)
            if copy:
                with copy.open("wb") as file:
                    file.writelines(chunks)
                chunks = file_chunks(copy)
            stream = encode_stream(chunks, source.tokenizer, source.card.reading)
        if not stream.tokens:
            raise UserError(f"{self.names[0]} is empty: give a file with text in it")
        return stream

    def first_bytes(self, trained_on: Reading, size: int) -> bytes:
        """Returns the first `size` bytes of the cleaned text, or all of it if it is shorter."""
        found = b""
        with self._opened(trained_on) as opened:
            for chunk in opened.reader.read(opened.names):
                found += chunk
                if len(found) >= size:
                    break
        return found[:size]

    def entries(self, trained_on: Reading) -> Iterator[Entry]:
        """Yields each line or record. A pipe's are yielded as they come, if its format allows."""
        with self._opened(trained_on, follow=True) as opened:
            reader = opened.reader
            are_several = len(opened.names) > 1
            for path, name in opened.names.items():
                is_record = reader.format_of(path) in RECORD_FORMATS
                has_mark = self.keep_fields and reader.begins_with_mark(path)
                pipe = opened.pipes.get(path)
                rows = reader.entries(path, self.other_columns, self.keep_fields, pipe)
                for number, row in enumerate(rows, 1):
                    # One file's notes come before its results. Several share a note, at the end.
                    if number == 1 and not are_several:
                        opened.update_notes()
                    is_paused = pipe is not None and pipe.is_paused
                    yield Entry(name, number, row, is_record, are_several, has_mark, is_paused)

    @contextlib.contextmanager
    def _opened(self, trained_on: Reading, follow: bool = False) -> Iterator[_OpenFiles]:
        """Finds the files and makes their reader. With `follow`, pipes stay open if they can."""
        given = {key: getattr(self, key) for key in ("encoding", "column", "format", "header")}
        checked = Data(**{key: value for key, value in given.items() if value not in (None, "")})
        own = replace(trained_on, **{key: getattr(checked, key) for key in given})
        with finding(Path(tempfile.gettempdir()), Reading.version, manifest_of) as finder:
            if follow:
                finder.leaves_open = self._format_rules.can_follow
            paths = finder.files(self.names)
            reader = TextReader(own.decided_for(paths), trained_on=trained_on)

            def update_notes() -> None:
                told = [*finder.remarks, *merge_remarks(paths, reader.remarks(paths))]
                self.reading_notes[:] = map(finder.shown, told)

            names = {path: finder.shown(path) for path in paths}
            yield _OpenFiles(names, reader, finder.open_pipes, update_notes)
            update_notes()
