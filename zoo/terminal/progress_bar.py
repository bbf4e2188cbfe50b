"""Progress on standard error: a live bar in a terminal, and a line now and then in a log."""

import sys
import time
from typing import Self

from rich import progress
from rich.console import Console

from data_prep.progress import Progress
from zoo.terminal.formatting import duration, escape_controls

_LOG_SECONDS = 15.0


class Terminal(Progress):
    """Shows progress on standard error. One made `beside` another adds its bar to that display."""

    def __init__(self, beside: "Terminal | None" = None) -> None:
        console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._display: progress.Progress = beside._display if beside else _new_display(console)
        self.is_live = console.is_interactive
        self._task = ""
        self._logged_at = 0.0
        self._bar: progress.TaskID | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._hide()

    def lane(self) -> "Terminal":
        return Terminal(self)

    def clear(self) -> None:
        if self._bar is not None:
            self._display.remove_task(self._bar)
        self._task = ""
        self._bar = None

    def tell(self, message: str) -> None:
        self._hide()
        self.clear()
        print(escape_controls(message), file=sys.stderr, flush=True)

    def _hide(self) -> None:
        """Hide every bar, until the next call of `advance`."""
        if self._display.live.is_started:
            self._display.stop()

    def advance(self, task: str, done: int, total: int, detail: str = "") -> None:
        display = self._display
        now = time.monotonic()
        done = min(done, total)  # a total may be only a plan
        if task != self._task:
            self.clear()
            self._task = task
            self._logged_at = now
            self._bar = display.add_task(
                escape_controls(task), total=None, completed=done, detail=""
            )
        if not display.live.is_started:
            display.start()
        (shown,) = (one for one in display.tasks if one.id == self._bar)
        length = total if total > 1 else None  # with no length, the bar pulses
        display.update(shown.id, total=length, completed=done, detail=escape_controls(detail))
        if display.disable and now - self._logged_at >= _LOG_SECONDS:
            self._logged_at = now
            print(_log_line(shown, done, total), file=sys.stderr, flush=True)


def _new_display(console: Console) -> progress.Progress:
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(10),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.fields[detail]}", markup=False),
        progress.TimeRemainingColumn(compact=True),
        console=console,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
        redirect_stderr=False,
        disable=not console.is_interactive,
    )


def _log_line(task: progress.Task, done: int, total: int) -> str:
    """Return the line that stands for a bar where standard error is not a terminal."""
    parts = [task.description]
    if total > 1:
        parts.append(f"{done / total:.0%}")
    parts.append(task.fields["detail"])
    if seconds_left := task.time_remaining:
        parts.append(f"{duration(seconds_left)} left")
    return "  ".join(part for part in parts if part)
