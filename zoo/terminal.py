"""Progress on standard error: a live bar in a terminal, and a line now and then in a log."""

import sys
import time
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from data_prep.progress import Progress
from zoo.legible import duration, legible

_BAR_SECONDS = 0.2
_LOG_SECONDS = 15.0


class Terminal(Progress):
    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._has_bar = self._console.is_terminal and not self._console.is_dumb_terminal
        self._live: Live | None = None
        self._task = ""
        self._shown_at = 0.0
        self._first: tuple[float, int] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()

    def clear(self) -> None:
        if self._live:
            self._live.stop()
        self._live, self._task = None, ""

    def tell(self, message: str) -> None:
        self.clear()
        print(legible(message), file=sys.stderr, flush=True)

    def advance(self, task: str, done: int, total: int, detail: str = "") -> None:
        now = time.monotonic()
        if task != self._task:
            self._task, self._first = task, None
            self._shown_at = 0.0 if self._has_bar else now
        elif self._first is None:  # timed from here, since the first unit includes compiling
            self._first = now, done
        if now - self._shown_at < (_BAR_SECONDS if self._has_bar else _LOG_SECONDS):
            return
        self._shown_at = now
        parts = [f"{done / total:4.0%}" if total > 1 else "", legible(detail)]
        if self._first and self._first[1] < done < total:
            pace = (now - self._first[0]) / (done - self._first[1])
            parts.append(f"{duration(pace * (total - done))} left")
        status = "  ".join(filter(None, parts))
        if self._has_bar:
            self._draw(task, ProgressBar(total, done, width=10, pulse=total <= 1), status)
        else:
            print(f"{legible(task)} {status}", file=sys.stderr, flush=True)

    def _draw(self, task: str, bar: ProgressBar, status: str) -> None:
        row = Table.grid(padding=(0, 1))
        row.add_row(Text(legible(task)), bar, Text(status))
        if self._live is None:
            self._live = Live(
                console=self._console,
                transient=True,
                auto_refresh=False,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._live.start()
        self._live.update(row, refresh=True)
