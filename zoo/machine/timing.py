"""Deadlines, and measuring what work costs on a machine that others may be using too.

Work is measured in processor seconds, which do not depend on the load. `slowdown` turns them into
seconds on the clock under the load of the moment.
"""

import math
import statistics
import time
from collections import Counter, deque
from dataclasses import dataclass

from data_prep.progress import Progress

_PROBE_SECONDS = 0.04
_SECONDS_BETWEEN_PROBES = 2.0
_PROBES = 5
_SECONDS_FOR_A_PACE = 2  # a task must have run this long before its end is forecast
_probes: deque[tuple[float, float]] = deque()  # the latest: when each was made, and its slowdown


class OutOfTime(Exception):
    """Work was cut off by its deadline."""


def now() -> float:
    """Return the time on the clock, which is the same in every process."""
    return time.time()


def processor_seconds() -> float:
    """Return the processor seconds that all the threads of this process have used so far."""
    return time.process_time()


def thread_seconds() -> float:
    """Return the processor seconds that this thread alone has used so far."""
    return time.thread_time()


def slowdown() -> float:
    """Return the clock seconds that a processor second takes just now: 1 on an idle machine.

    It spins for a moment now and then, and sees how much of a core it is given.
    """
    while _probes and now() - _probes[0][0] > _PROBES * _SECONDS_BETWEEN_PROBES:
        _probes.popleft()
    if not _probes:
        _probes.extend(_probe() for _ in range(_PROBES))
    elif now() - _probes[-1][0] >= _SECONDS_BETWEEN_PROBES:
        _probes.append(_probe())
    # The median, so that a moment's work by another program cuts nothing short.
    return statistics.median_low(value for _, value in _probes)


def _probe() -> tuple[float, float]:
    """Spin for a moment, and return the time and the slowdown that was seen."""
    began = time.perf_counter()
    used = thread_seconds()
    while time.perf_counter() - began < _PROBE_SECONDS:
        pass
    given = max(thread_seconds() - used, 1e-3)
    return now(), max((time.perf_counter() - began) / given, 1)


@dataclass(frozen=True)
class Deadline:
    """Work plans to end when it is `due`, and is given up at the `cut_off`."""

    due: float = math.inf
    cut_off: float = math.inf
    work_after: float = 0  # processor seconds of other work, which must be done by then too

    def seconds_left(self) -> float:
        """Return the seconds until the work is due, less those that the later work needs.

        The later work needs more of them when the machine gets busier.
        """
        later = self.work_after * slowdown() if self.work_after else 0
        return self.due - now() - later


NO_DEADLINE = Deadline()


class ProgressRelay(Progress):
    """Forwards every report to another `Progress`. Subclasses act on the reports as they pass."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self.is_live = progress.is_live

    def tell(self, message: str) -> None:
        self._progress.tell(message)

    def note(self, message: str) -> None:
        self._progress.note(message)

    def advance(self, task: str, done: int, total: int, detail: str = "") -> None:
        self._progress.advance(task, done, total, detail)


class TitledProgress(ProgressRelay):
    """Puts a title before the name of each task."""

    def __init__(self, title: str, progress: Progress) -> None:
        super().__init__(progress)
        self._title = title

    def advance(self, task: str, done: int, total: int, detail: str = "") -> None:
        super().advance(f"{self._title}: {task}", done, total, detail)


class StopAt(ProgressRelay):
    """Ends the work that reports to it, at its first report past the time `end`."""

    def __init__(self, end: float, progress: Progress) -> None:
        super().__init__(progress)
        self._end = end

    def advance(self, task: str, done: int, total: int, detail: str = "") -> None:
        if now() > self._end:
            raise OutOfTime
        super().advance(task, done, total, detail)


class Forecast(ProgressRelay):
    """Tells when the task under way will end, at the pace that it has had."""

    def __init__(self, progress: Progress) -> None:
        super().__init__(progress)
        self._task = ""
        self._first_time = 0.0
        self._first_done = 0

    def advance(self, task: str, done: int, total: int, detail: str = "") -> None:
        if task != self._task or done < self._first_done:
            self._task = task
            self._first_time = now()
            self._first_done = done
        seconds = now() - self._first_time
        if seconds >= _SECONDS_FOR_A_PACE and done > self._first_done:
            self.expect(task, now() + seconds * (total - done) / (done - self._first_done))
        super().advance(task, done, total, detail)

    def expect(self, task: str, end: float) -> None:
        """Receive the forecast that `task` will end at the time `end`. A subclass acts on it."""


class StopIfLate(Forecast):
    """Ends the work that reports to it as soon as it is clear that it would pass the time `end`."""

    def __init__(self, end: float, progress: Progress) -> None:
        super().__init__(StopAt(end, progress))
        self._end = end

    def expect(self, task: str, end: float) -> None:
        if end > self._end:
            raise OutOfTime


class Stopwatch(ProgressRelay):
    """Learns from the reports of this process's work what a unit of each task costs."""

    def __init__(self, progress: Progress) -> None:
        super().__init__(progress)
        self._began = self._lap = processor_seconds()
        self._task = ""
        self._done = 0
        self._seconds: dict[str, float] = {}
        self._units = Counter[str]()

    def advance(self, task: str, done: int, total: int, detail: str = "") -> None:
        before = self._lap
        self._lap = processor_seconds()
        if task == self._task and done >= self._done:
            self._seconds[task] = self._seconds.get(task, 0) + self._lap - before
            self._units[task] += done - self._done
        self._task = task
        self._done = done
        super().advance(task, done, total, detail)

    def seconds_a_unit(self, task: str) -> float:
        """Return the processor seconds of one unit of `task`, or 0 if it never advanced."""
        return self._seconds[task] / self._units[task] if self._units[task] else 0

    def seconds_besides(self, *tasks: str) -> float:
        """Return the processor seconds that have gone on anything other than these tasks."""
        spent = processor_seconds() - self._began
        return spent - sum(self._seconds.get(task, 0) for task in tasks)
