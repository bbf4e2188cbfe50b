"""Which of the runs of one `zoo run auto` is the best so far."""

import math
from collections.abc import Iterable

from zoo.store.run import Run
from zoo.store.sizes import export_bytes, model_bytes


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


def score_of(run: Run) -> float:
    """All have the same tokens if these are lossy, so they always compare."""
    score = run.record.final_score()
    return math.inf if score is None else score
