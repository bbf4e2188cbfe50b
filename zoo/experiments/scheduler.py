"""Doing the trainings of a race, a sweep or a probe, in turn or side by side: a line for each."""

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
from zoo.store.run import Run
from zoo.terminal.formatting import duration

Result = TypeVar("Result")


@dataclass(frozen=True)
class Task(Generic[Result]):
    label: str
    work: Callable[[Progress], Result]  # it must pickle, as must its result
    outcome: Callable[[Result], str]  # in a few words


@dataclass(frozen=True)
class _Done(Generic[Result]):
    task: Task[Result]
    seconds: float
    results: list[Result]  # its one, unless its worker died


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
    """Each task's result as it ends. A task is asked for only when it can begin.

    Of the `total`, if that is known, so many are `done` already. What was `told` is not repeated.
    Workers that are still busy at the time that `cut_off` gives are killed, with `OutOfTime`.
    """
    heard = set() if told is None else told

    def count(number: int) -> str:
        return f"[{min(number, total)}/{total}]" if total else f"[{number}]"

    def progress_of(number: int, label: str, shown: Progress) -> TaskProgress:
        return TaskProgress(shown, f"{count(number)} {label}: ", heard)

    if pool_plan.remark and (total is None or done < total):
        progress.tell(pool_plan.remark)
    begun = ((task, number) for number, task in enumerate(tasks, done + 1))
    if pool_plan.environments:
        doing = _side_by_side(begun, pool_plan, progress, progress_of, cut_off)
    else:
        doing = _in_turn(begun, progress, progress_of)
    results, lost = done, 0
    try:
        with contextlib.closing(doing):
            for number, one in enumerate(doing, done + 1):
                died = f"{one.task.label}: its process died, perhaps for want of memory"
                outcome = one.task.outcome(*one.results) if one.results else died
                progress.tell(f"{count(number)} {outcome}, {duration(one.seconds)}")
                results, lost = results + len(one.results), lost + (not one.results)
                yield from one.results
    except KeyboardInterrupt:
        if when_stopped:
            progress.tell(f"Stopped. {when_stopped}")
        raise
    if lost and not results:
        raise UserError("every worker died: try --workers 0, which trains in this process")


_Begun = Iterator[tuple[Task[Result], int]]
_ProgressOf = Callable[[int, str, Progress], "TaskProgress"]


def _in_turn(
    begun: _Begun[Result], progress: Progress, progress_of: _ProgressOf
) -> Generator[_Done[Result], None, None]:
    for task, number in begun:
        began = time.monotonic()
        result = task.work(progress_of(number, task.label, progress))
        yield _Done(task, time.monotonic() - began, [result])


def _side_by_side(
    begun: _Begun[Result],
    pool_plan: PoolPlan,
    progress: Progress,
    progress_of: _ProgressOf,
    cut_off: Callable[[], float],
) -> Generator[_Done[Result], None, None]:
    under_way: dict[int, tuple[Task[Result], float, Progress]] = {}
    with Pool(pool_plan.environments) as pool:
        while True:
            for place, (task, number) in zip(pool.free_places(), begun, strict=False):
                under_way[place] = task, time.monotonic(), (lane := progress.lane())
                pool.give(place, task.work, progress_of(number, task.label, lane))
            for place in pool.free_places():  # there is no more work, and they hold memory
                pool.dismiss(place)
            if not pool.is_busy:
                return
            place, result, has_died = pool.next_ended(cut_off())
            task, began, lane = under_way.pop(place)
            lane.clear()
            yield _Done(task, time.monotonic() - began, [] if has_died else [result])


def outcome_of(run: Run) -> str:
    if run.record.status == "stopped" and run.record.problem:
        return f"stopped, as {run.record.problem}"
    if run.record.status != "finished":
        return run.record.status
    return f"{run.record.final_score():.4f} bits per byte"


def named_outcome(run: Run) -> str:
    return f"{run.name}: {outcome_of(run)}"


class TaskProgress(Progress):
    """Leaves out the notes on a task, and says only what has not been `told` of another."""

    def __init__(self, progress: Progress, prefix: str, told: set[str]) -> None:
        self._progress, self._prefix, self._told = progress, prefix, told

    def note(self, message: str) -> None:
        pass

    def tell(self, message: str) -> None:
        if message not in self._told:
            self._told.add(message)
            self._progress.tell(message)

    def advance(self, task: str, done: int, total: int, detail: str = "") -> None:
        if self._progress.is_live:  # a log would get a line every few seconds
            self._progress.advance(self._prefix + task, done, total, detail)
