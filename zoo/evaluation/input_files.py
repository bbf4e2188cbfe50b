"""Any text, read and cleaned as a run's training text was."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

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
    has_mark: bool  # whether its file begins with a byte-order mark
    is_before_a_pause: bool = False  # whether it is the last that a pipe has brought so far

    @property
    def file(self) -> str | None:
        """None where it is the only file."""
        return self.source if self.is_of_several_files else None

    @property
    def place(self) -> str:
        return f"{self.source}, {'record' if self.is_record else 'line'} {self.number:,}"


@dataclass(frozen=True)
class InputFiles:
    """Files to score. Their encoding and format are their own, not the training text's."""

    names: Sequence[str]
    encoding: str | None = None
    column: str | int | Sequence[str | int] | None = None
    format: str | None = None
    header: bool | None = None
    beside: Mapping[str, str] = field(default_factory=dict)  # as in `Selection`
    whole: bool = False
    choices: list[str] = field(default_factory=list)  # in words; filled as the files are read

    @property
    def pipes(self) -> list[str]:
        return list(filter(is_pipe, self.names))

    @property
    def can_follow_pipes(self) -> bool:
        return all(self._by_name.can_follow(Path(name)) for name in self.pipes)

    @property
    def names_a_table(self) -> bool:
        return any(self._by_name.has_records(Path(name)) for name in self.names)

    @property
    def _by_name(self) -> Reading:
        """Enough to tell a file's format."""
        return Reading(format=self.format or "auto")

    def stream(self, source: ModelSource, copy: Path | None = None) -> Stream:
        """The text's tokens. With `copy`, the cleaned text is also written there."""
        with self._opened(source.card.reading) as (paths, reader, *_):
            chunks = reader.read(paths)
            if copy:
                with copy.open("wb") as file:
                    file.writelines(chunks)
                chunks = file_chunks(copy)
            stream = encode_stream(chunks, source.tokenizer, source.card.reading)
        if not stream.tokens:
            raise UserError(f"{self.names[0]} is empty: give a file with text in it")
        return stream

    def opening(self, trained_on: Reading, size: int) -> bytes:
        """About so many bytes of the cleaned text, or all of it."""
        found = b""
        with self._opened(trained_on) as (paths, reader, *_):
            for chunk in reader.read(paths):
                if len(found := found + chunk) >= size:
                    break
        return found[:size]

    def entries(self, trained_on: Reading) -> Iterator[Entry]:
        """Those of a pipe are given as they come, if its format allows."""
        with self._opened(trained_on, follow=True) as (paths, reader, pipes, note_choices):
            for path, name in paths.items():
                is_record = reader.format_of(path) in RECORD_FORMATS
                has_mark = self.whole and reader.begins_with_mark(path)
                pipe = pipes.get(path)
                rows = reader.entries(path, self.beside, self.whole, pipe)
                for number, row in enumerate(rows, 1):
                    # Before a long file's results. Of several files, one line tells at the end.
                    if number == 1 and len(paths) == 1:
                        note_choices()
                    is_paused = pipe is not None and pipe.is_paused
                    yield Entry(name, number, row, is_record, len(paths) > 1, has_mark, is_paused)

    @contextlib.contextmanager
    def _opened(
        self, trained_on: Reading, follow: bool = False
    ) -> Iterator[tuple[dict[Path, str], TextReader, dict[Path, Pipe], Callable[[], None]]]:
        """The files with the user's names for them, their reader, the pipes that are still open,
        and what fills `choices`.
        """
        given = {key: getattr(self, key) for key in ("encoding", "column", "format", "header")}
        checked = Data(**{key: value for key, value in given.items() if value not in (None, "")})
        own = replace(trained_on, **{key: getattr(checked, key) for key in given})
        with finding(Path(tempfile.gettempdir()), Reading.version, manifest_of) as finder:
            if follow:
                finder.leaves_open = self._by_name.can_follow
            paths = finder.files(self.names)
            reader = TextReader(own.decided_for(paths), trained_on=trained_on)

            def note_choices() -> None:
                told = [*finder.remarks, *merge_remarks(paths, reader.remarks(paths))]
                self.choices[:] = map(finder.shown, told)

            names = {path: finder.shown(path) for path in paths}
            yield names, reader, finder.open_pipes, note_choices
            note_choices()
