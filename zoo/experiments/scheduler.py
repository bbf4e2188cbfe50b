"""Runs the trainings of a race, sweep or probe, in turn or side by side, with a line for each."""

import contextlib
import math
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

from data_prep.errors import UserError
from data_prep.progress import Progress
from zoo.experiments.workers.pool import Pool
from zoo.experiments.workers.pool_plan import PoolPlan
from zoo.machine.timing import TitledProgress
from zoo.store.run import Run
from zoo.terminal.formatting import duration

Result = TypeVar("Result")


@dataclass(frozen=True)
class Task(Generic[Result]):
    """One piece of work for the scheduler, such as training a run."""

    label: str
    work: Callable[[Progress], Result]  # it must pickle, as must its result
    outcome: Callable[[Result], str]  # says in a few words how it went


@dataclass(frozen=True)
class _Ending(Generic[Result]):
    task: Task[Result]
    seconds: float
    results: list[Result]  # the task's one result, or none if its worker died


def schedule(
    tasks: Iterable[Task[Result]],
    total: int | None,
    pool_plan: PoolPlan,
    progress: Progress,
    when_stopped: str | None,
    done: int = 0,
    told: set[str] | None = None,
    cut_off: Callable[[], float] = lambda: math.inf,
) -> Generator[Result, None, None]:
    """Do the tasks, and yield each result as it comes. A task is taken only when it can begin.

    `total` is the number of tasks, if that is known, of which so many are `done` already. Ctrl-C
    prints `when_stopped`. Messages in `told` are not repeated. Workers that are still busy at the
    time that `cut_off` gives are killed, and `OutOfTime` is raised.
    """
    heard = set() if told is None else told

    def count(number: int) -> str:
        return f"[{min(number, total)}/{total}]" if total else f"[{number}]"

    def progress_of(number: int, label: str, shown: Progress) -> TaskProgress:
        return TaskProgress(f"{count(number)} {label}", shown, heard)

    if pool_plan.remark and (total is None or done < total):
        progress.tell(pool_plan.remark)
    numbered = ((task, number) for number, task in enumerate(tasks, done + 1))
    if pool_plan.environments:
        endings = _side_by_side(numbered, pool_plan, progress, progress_of, cut_off)
    else:
        endings = _in_turn(numbered, progress, progress_of)
    has_results = done > 0
    has_lost_a_worker = False
    try:
        with contextlib.closing(endings):
            for number, ending in enumerate(endings, done + 1):
                if ending.results:
                    has_results = True
                    outcome = ending.task.outcome(ending.results[0])
                else:
                    has_lost_a_worker = True
                    outcome = f"{ending.task.label}: its process died, perhaps for want of memory"
                progress.tell(f"{count(number)} {outcome}, {duration(ending.seconds)}")
                yield from ending.results
    except KeyboardInterrupt:
        if when_stopped:
            progress.tell(f"Stopped. {when_stopped}")
        raise
    if has_lost_a_worker and not has_results:
        raise UserError("every worker died: try --workers 0, which trains in this process")


_NumberedTasks = Iterator[tuple[Task[Result], int]]
_ProgressOf = Callable[[int, str, Progress], "TaskProgress"]


def _in_turn(
    numbered: _NumberedTasks[Result], progress: Progress, progress_of: _ProgressOf
) -> Generator[_Ending[Result], None, None]:
    for task, number in numbered:
        began = time.monotonic()
        result = task.work(progress_of(number, task.label, progress))
        yield _Ending(task, time.monotonic() - began, [result])


def _side_by_side(
    numbered: _NumberedTasks[Result],
    pool_plan: PoolPlan,
    progress: Progress,
    progress_of: _ProgressOf,
    cut_off: Callable[[], float],
) -> Generator[_Ending[Result], None, None]:
    under_way: dict[int, tuple[Task[Result], float, Progress]] = {}
    with Pool(pool_plan.environments) as pool:
        while True:
            for slot, (task, number) in zip(pool.free_slots(), numbered, strict=False):
                lane = progress.lane()
                under_way[slot] = task, time.monotonic(), lane
                pool.submit(slot, task.work, progress_of(number, task.label, lane))
            for slot in pool.free_slots():  # there is no more work, and they hold memory
                pool.dismiss(slot)
            if not pool.is_busy:
                return
            slot, result, has_died = pool.next_ended(cut_off())
            task, began, lane = under_way.pop(slot)
            lane.clear()
            yield _Ending(task, time.monotonic() - began, [] if has_died else [result])


def outcome_of(run: Run) -> str:
    if run.record.status == "stopped" and run.record.problem:
        return f"stopped, as {run.record.problem}"
    if run.record.status != "finished":
        return run.record.status
    return f"{run.record.final_score():.4f} bits per byte"


def named_outcome(run: Run) -> str:
    return f"{run.name}: {outcome_of(run)}"


class TaskProgress(TitledProgress):
    """The progress of one task among many. It drops notes, and messages that were `told` before."""

    def __init__(self, title: str, progress: Progress, told: set[str]) -> None:
        super().__init__(title, progress)
        self._told = told

    def note(self, message: str) -> None:
        pass

    def tell(self, message: str) -> None:
        if message not in self._told:
            self._told.add(message)
            super().tell(message)

    def advance(self, task: str, done: int, total: int, detail: str = "") -> None:
        if self.is_live:  # a log would get a line every few seconds
            super().advance(task, done, total, detail)
