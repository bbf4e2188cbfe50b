"""The status of a `zoo run auto`: which run is its best so far, and whether it is running."""

import contextlib
import math
from collections.abc import Iterable, Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from data_prep import cache
from data_prep.errors import UserError
from zoo.store.run import RUNS, Run
from zoo.store.sizes import export_bytes, model_bytes

_SECONDS_FOR_A_LOOK = 5  # `is_at_work` holds the lock for a moment


def runs_of_same_auto(run: Run, runs: Iterable[Run]) -> list[Run]:
    """The runs that were made by the same `zoo run auto` as `run`."""
    return [one for one in runs if one.record.auto and one.record.race == run.record.race]


def best_of(runs: Iterable[Run]) -> Run | None:
    """The run with the best validation score, among those that are eligible to win."""
    return min(filter(is_eligible, runs), key=score_of, default=None)


def is_eligible(run: Run) -> bool:
    """Whether a run of an `auto` has finished, and its export is within the size asked for."""
    record = run.record
    if record.status != "finished" or not record.auto or not run.weights_path.exists():
        return False
    members = len(record.members) if record.is_combined else None
    orders = record.settings.get("model.order") or 0
    size = export_bytes(model_bytes(run.folder), record, orders, members)
    return not record.auto.megabytes or size <= record.auto.megabytes * 1e6


def is_too_large(run: Run) -> bool:
    """Whether only the size of its export keeps this run from winning."""
    has_finished = run.record.status == "finished" and run.weights_path.exists()
    return bool(run.record.auto) and has_finished and not is_eligible(run)


def score_of(run: Run) -> float:
    """A run's bits per byte on the validation text, or infinity if it has no final score.

    The scores within one `auto` always compare: if its tokens are lossy, all its runs share them.
    """
    score = run.record.final_score()
    return math.inf if score is None else score


@contextlib.contextmanager
def auto_lock(name: str, race: str) -> Iterator[None]:
    """Hold the lock that says this `auto` is running. The system frees it if we are killed."""
    RUNS.mkdir(exist_ok=True)
    try:
        held = FileLock(_lock_path(race)).acquire(_SECONDS_FOR_A_LOOK)
    except Timeout:
        raise UserError(f"{name} is running in another command: wait for it, or stop it") from None
    try:
        with held:
            yield
    finally:
        with contextlib.suppress(OSError):  # on Windows, another process may have it open
            _lock_path(race).unlink()


def is_at_work(race: str) -> bool:
    """Whether a command is running this `auto`, even if it is between two runs just now."""
    if not _lock_path(race).exists():
        return False
    try:
        with FileLock(_lock_path(race), timeout=0):
            return False
    except Timeout:
        return True


def _lock_path(race: str) -> Path:
    return RUNS / f".auto-{cache.key_of(race)}.lock"
