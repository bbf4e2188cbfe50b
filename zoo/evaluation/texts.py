"""Any text, read and cleaned as a run's training text was."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from data_prep.errors import UserError
from data_prep.reading import Reading, entries, read
from data_prep.sources import find_files
from data_prep.tokens import Stream, encode_stream
from zoo.store.run import Run


@dataclass(frozen=True)
class Files:
    """Files to score. Their encoding and format are their own, not the training text's."""

    names: Sequence[str]
    encoding: str | None = None
    column: str | None = None
    format: str | None = None

    def stream(self, run: Run) -> Stream:
        with self._opened(run) as (paths, reading):
            stream = encode_stream(read(paths, reading), run.tokenizer, reading)
        if not stream.tokens:
            raise UserError(f"{self.names[0]} is empty: give a file with text in it")
        return stream

    def lines(self, run: Run) -> Iterator[str]:
        """Each line, or each record of a table."""
        with self._opened(run) as (paths, reading):
            for path in paths:
                yield from entries(path, reading)

    @contextlib.contextmanager
    def _opened(self, run: Run) -> Iterator[tuple[list[Path], Reading]]:
        own = replace(
            run.record.reading,
            encoding=self.encoding or "utf-8",
            format=self.format or "auto",
            column=self.column,
        )
        with tempfile.TemporaryDirectory() as scratch:
            paths = find_files(self.names, Path(scratch), lambda _: None)
            reading = own.decided_for(paths)
            yield paths, replace(reading, column=self.column or run.record.reading.column)
