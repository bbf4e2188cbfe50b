"""Doing the trainings of a race, a sweep or a probe, with one line for each."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

from data_prep.progress import Progress
from zoo.comparison.comparability import final_score
from zoo.formatting import duration
from zoo.store.run import Run

Result = TypeVar("Result")


@dataclass(frozen=True)
class Task(Generic[Result]):
    label: str
    work: Callable[[Progress], Result]
    outcome: Callable[[Result], str]  # in a few words


def schedule(
    tasks: Iterable[Task[Result]], total: int, progress: Progress, when_stopped: str, done: int = 0
) -> Iterator[Result]:
    """Each task's result as it ends. A task is asked for only when it can begin.

    Of the `total`, so many are `done` already.
    """
    briefly = Brief(progress)
    try:
        for number, task in enumerate(tasks, done + 1):
            began, place = time.monotonic(), f"[{min(number, total)}/{total}]"
            briefly.prefix = f"{place} {task.label}: "
            result = task.work(briefly)
            progress.tell(f"{place} {task.outcome(result)}, {duration(time.monotonic() - began)}")
            yield result
    except KeyboardInterrupt:
        progress.tell(f"Stopped. {when_stopped}")
        raise


def outcome_of(run: Run) -> str:
    if run.record.status != "finished":
        return run.record.status
    return f"{final_score(run.record):.4f} bits per byte"


class Brief(Progress):
    """Leaves out the notes on each task, and says what else there is to say only once."""

    def __init__(self, progress: Progress) -> None:
        self._progress, self.prefix = progress, ""
        self._told: set[str] = set()

    def note(self, message: str) -> None:
        pass

    def tell(self, message: str) -> None:
        if message not in self._told:
            self._told.add(message)
            self._progress.tell(message)

    def advance(self, task: str, done: int, total: int, detail: str = "") -> None:
        if self._progress.is_live:  # a log would get a line every few seconds
            self._progress.advance(self.prefix + task, done, total, detail)
