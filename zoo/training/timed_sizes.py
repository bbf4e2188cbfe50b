"""The rate by which a timed run is sized, such that runs alike get the same sizes.

Two timings never quite agree, and a ranking takes runs for seeds of one recipe only if they do.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

from data_prep import cache
from zoo.store.record import Record
from zoo.training.costs import is_same_speed

RATE = "operations_a_second"  # among the facts that a run records of its machine


def group_of(record: Record) -> str | None:
    """The race or the sweep that a run is part of."""
    return record.race or record.sweep_id or record.sweep


def rate_for(new: Record, earlier: Sequence[Record], time_steps: Callable[[], float]) -> float:
    """The operations a second by which to size a new run.

    A run in a race or sweep takes the rate that its family has there. Otherwise its steps are
    timed, and an earlier run's rate stands if it is near.
    """
    timed_before = [one for one in earlier if one.family == new.family and RATE in one.system]
    if group := group_of(new):
        for record in timed_before:
            if group_of(record) == group:
                return float(record.system[RATE])
        rate = _timed_once(cache.key_of(group, new.family), time_steps)
    else:
        rate = time_steps()
    for record in reversed(timed_before):
        if is_same_speed(float(record.system[RATE]), rate):
            return float(record.system[RATE])
    return rate


def _timed_once(key: str, time_steps: Callable[[], float]) -> float:
    """Time the steps once for all workers that begin together: the others wait for the first."""

    def fill(folder: Path) -> None:
        (folder / "rate.txt").write_text(repr(time_steps()))

    return float((cache.entry("speeds", key, fill) / "rate.txt").read_text())
