"""How one `zoo run auto` stands: which of its runs is the best so far, and whether it goes on."""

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


def runs_beside(run: Run, runs: Iterable[Run]) -> list[Run]:
    """Those of the same `auto`."""
    return [one for one in runs if one.record.auto and one.record.race == run.record.race]


def best_of(runs: Iterable[Run]) -> Run | None:
    """Of those that have finished, and are within the size that was asked for."""
    return min(filter(is_eligible, runs), key=score_of, default=None)


def is_eligible(run: Run) -> bool:
    record = run.record
    if record.status != "finished" or not record.auto or not run.weights_path.exists():
        return False
    members = len(record.members) if record.is_combined else None
    orders = record.settings.get("model.order") or 0
    size = export_bytes(model_bytes(run.folder), record, orders, members)
    return not record.auto.megabytes or size <= record.auto.megabytes * 1e6


def is_too_large(run: Run) -> bool:
    """Whether only its size keeps it from winning."""
    is_whole = run.record.status == "finished" and run.weights_path.exists()
    return bool(run.record.auto) and is_whole and not is_eligible(run)


def score_of(run: Run) -> float:
    """All have the same tokens if these are lossy, so they always compare."""
    score = run.record.final_score()
    return math.inf if score is None else score


@contextlib.contextmanager
def at_work(name: str, race: str) -> Iterator[None]:
    """Held by the command of an `auto`. The system lets go of it if that is killed."""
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
    """It may be, though none of its runs is running just now."""
    if not _lock_path(race).exists():
        return False
    try:
        with FileLock(_lock_path(race), timeout=0):
            return False
    except Timeout:
        return True


def _lock_path(race: str) -> Path:
    return RUNS / f".auto-{cache.key_of(race)}.lock"
