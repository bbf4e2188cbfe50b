"""Reading a pipe while it is still being written, in bounded memory."""

import io
import re
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

from data_prep.errors import UserError
from data_prep.files.decoding import CHUNK_BYTES, decoded, line_lists

STANDARD_INPUT = "-"
_A_MOMENT = 0.05  # seconds, within which a writer that is not pausing writes again, or ends
_FILLED_LINE = re.compile(rb"\S[^\n]*+\n")


def is_pipe(name: str) -> bool:
    return name == STANDARD_INPUT or Path(name).expanduser().is_fifo()


class Pipe:
    """Standard input or a named pipe, read as it arrives.

    A thread reads ahead, so that `is_paused` can tell whether asking for more would wait.
    """

    def __init__(self, name: str) -> None:
        self.is_paused = False  # whether the line that was last given is the last for now
        self._arrived = bytearray()
        self._has_ended = False
        self._error: OSError | None = None
        self._changed = threading.Condition()
        # The file has no buffer, because the thread would still hold its lock when Python exits.
        if name == STANDARD_INPUT:
            if sys.stdin is None:
                raise UserError("standard input is closed: pipe some text into it, or name a file")
            file = io.FileIO(sys.stdin.fileno(), closefd=False)
        else:
            file = io.FileIO(Path(name).expanduser())
        threading.Thread(target=self._read_ahead, args=[file], daemon=True).start()

    def opening(self) -> bytes:
        """Return the first line at least, to tell what the pipe holds. Nothing is consumed."""
        with self._changed:
            self._changed.wait_for(lambda: b"\n" in self._arrived or self._can_hold_no_more())
            self._changed.wait_for(self._can_hold_no_more, _A_MOMENT)
            return bytes(self._arrived)

    def chunks(self) -> Iterator[bytes]:
        """Yield the bytes as they arrive, and then one empty chunk."""
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._arrived or self._has_ended)
                chunk = bytes(self._arrived)
                self._arrived = bytearray()
                self._changed.notify_all()
            if self._error and not chunk:
                raise self._error
            yield chunk
            if not chunk:
                return

    def lines(self, opening: Path, encoding: str, exact: bool) -> Iterator[str]:
        """Yield each line with its end, once it is whole. `opening` holds the first bytes."""
        for lines in line_lists(opening, decoded(opening, self.chunks(), encoding, exact)):
            blanks = []
            while lines and not lines[-1].strip():
                blanks.append(lines.pop())
            self.is_paused = False
            yield from lines[:-1]
            self.is_paused = not self._goes_on_within(0)
            yield from lines[-1:]
            if blanks:  # blank lines do not count if the pipe ends just after them
                self.is_paused = not self._goes_on_within(_A_MOMENT)
                yield from reversed(blanks)

    def _goes_on_within(self, seconds: float) -> bool:
        """Whether another line of text arrives, or the pipe ends, within this time."""

        def goes_on() -> bool:
            last_end = self._arrived.rfind(b"\n") + 1
            return self._has_ended or bool(_FILLED_LINE.search(self._arrived, 0, last_end))

        with self._changed:
            return self._changed.wait_for(goes_on, seconds)

    def _can_hold_no_more(self) -> bool:
        return self._has_ended or len(self._arrived) >= CHUNK_BYTES

    def _read_ahead(self, file: io.FileIO) -> None:
        try:
            with file:
                while chunk := file.read(CHUNK_BYTES):
                    with self._changed:
                        self._arrived += chunk
                        self._changed.notify_all()
                        self._changed.wait_for(lambda: len(self._arrived) < CHUNK_BYTES)
        except OSError as error:
            self._error = error
        with self._changed:
            self._has_ended = True
            self._changed.notify_all()


class SampledLines:
    """A pipe's lines, for a reader that goes over the first ones twice.

    The first call gives them up to a pause, and the second gives them all from the start.
    """

    def __init__(self, pipe: Pipe, lines: Iterator[str]) -> None:
        self._pipe, self._lines = pipe, lines
        self._sample: list[str] = []

    def __call__(self) -> Iterator[str]:
        return self._all() if self._sample else self._up_to_a_pause()

    def _up_to_a_pause(self) -> Iterator[str]:
        for line in self._lines:
            self._sample.append(line)
            yield line
            if self._pipe.is_paused and line.strip():
                return

    def _all(self) -> Iterator[str]:
        was_paused, self._pipe.is_paused = self._pipe.is_paused, False
        yield from self._sample[:-1]
        self._pipe.is_paused = was_paused
        yield self._sample[-1]
        yield from self._lines
