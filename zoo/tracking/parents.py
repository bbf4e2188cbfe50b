"""MLflow runs that others are nested under, and the one of an `auto`.

They have no score of their own, or a leaderboard would rank them beside their best run.
"""

import math
from collections.abc import Callable
from typing import Any

from filelock import FileLock

from zoo.store.auto_status import is_at_work, is_too_large
from zoo.store.record import Record
from zoo.store.run import RUNS, Run, all_runs
from zoo.tracking.connection import Client
from zoo.tracking.labels import canonical, send_tags
from zoo.tracking.searches import search

PARENT = "mlflow.parentRunId"
OUTCOME = "zoo.outcome"
_AUTO = "zoo.auto_id"
_WINNER, _TOO_LARGE = "★ WINNER", "too large to win"


def one_parent(
    client: Client,
    experiment_id: str,
    name: str,
    tags: dict[str, str],
    find: Callable[[], list[Any]],
) -> str:
    """The id of the oldest that there is to `find`, or else of a new one in this experiment."""
    RUNS.mkdir(exist_ok=True)
    with FileLock(RUNS / ".sweeps.lock"):
        if not (parents := find()):
            made = client.create_run(experiment_id, tags=tags, run_name=name)
            # Two machines may each have made one. Both then keep the older.
            if (parents := find())[0].info.run_id != made.info.run_id:
                client.delete_run(made.info.run_id)
    return str(parents[0].info.run_id)


def set_status(client: Client, parent: Any, is_complete: bool) -> None:
    run_id, status = parent.info.run_id, "FINISHED"
    if not is_complete:
        running = f"tags.`{PARENT}` = '{run_id}' AND attributes.status = 'RUNNING'"
        status = "RUNNING" if search(client, running, deleted_too=False) else "KILLED"
    if status != parent.info.status:
        (client.update_run if status == "RUNNING" else client.set_terminated)(run_id, status)


def parent_of_auto(client: Client, experiment_id: str, record: Record) -> str:
    assert record.auto
    about = "All that one `zoo run auto` tried. Its page is among the winner's artifacts."
    tags = {_AUTO: str(record.race), "mlflow.note.content": about}
    name = record.auto.name
    return one_parent(
        client, experiment_id, name, tags, lambda: _parents_of_auto(client, record.race)
    )


def outcome_in_auto(run: Run) -> str | None:
    """What the leaderboard says beside its score, where the best score need not have won."""
    if run.record.auto and run.record.auto.has_won:
        return _WINNER
    return _TOO_LARGE if is_too_large(run) else None


def follow_auto(client: Client, race: str | None) -> None:
    """Bring the parent of the `auto` with this id up to date with its runs in MLflow."""
    parent = next(iter(_parents_of_auto(client, race)), None)
    if not parent or parent.info.lifecycle_stage != "active":
        return
    run_id, is_running = parent.info.run_id, is_at_work(str(race))
    runs = search(client, f"tags.`{PARENT}` = '{run_id}'", deleted_too=False)
    known = parent.data.tags.get("zoo.winner")  # an earlier release marked it only here
    winners = (r for r in runs if r.data.tags.get(OUTCOME) == _WINNER or r.info.run_id == known)
    winner = next(winners, None)
    best = winner or min(filter(_could_win, runs), key=_score, default=None)
    # By its recipe, since a run may be renamed at any time.
    summary = (
        f"{'best' if winner else 'best so far'}: {best.data.params['recipe']}" if best else None
    )
    tags = {"zoo.overrides": summary, "zoo.winner": winner.info.run_id if winner else None}
    tags["zoo.best_score"] = canonical(_score(best)) if best else None
    send_tags(client, parent, tags)
    if is_running and not winner:
        if parent.info.status != "RUNNING":
            client.update_run(run_id, "RUNNING")
    elif parent.info.status != "FINISHED":
        set_status(client, parent, is_complete=bool(winner))


def follow_deletion(client: Client, stored: Any) -> None:
    """After `stored` is deleted: its `auto`'s parent follows the rest, or goes with the last."""
    condition = f"attributes.run_id = '{stored.data.tags.get(PARENT)}' AND tags.`{_AUTO}` != ''"
    for parent in search(client, condition, deleted_too=False):
        follow_auto(client, race := parent.data.tags[_AUTO])
        rest = search(client, f"tags.`{PARENT}` = '{parent.info.run_id}'", deleted_too=False)
        others = (run for run in all_runs() if run.record.id != stored.data.tags["zoo.id"])
        if not rest and all(run.record.race != race for run in others):
            client.delete_run(parent.info.run_id)


def _could_win(stored: Any) -> bool:
    tags = stored.data.tags
    return tags.get("zoo.status") == "finished" and tags.get(OUTCOME) != _TOO_LARGE


def _score(stored: Any) -> float:
    scores = stored.data.metrics
    return float(scores.get("valid/bpb", scores.get("valid/bpb_lossy", math.inf)))


def _parents_of_auto(client: Client, race: str | None) -> list[Any]:
    return [run for run in search(client, f"tags.`{_AUTO}` != ''") if run.data.tags[_AUTO] == race]
