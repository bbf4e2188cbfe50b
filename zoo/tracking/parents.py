"""Parent runs in MLflow, under which the runs of a sweep or of an `auto` are nested.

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
_WINNER = "★ WINNER"
_TOO_LARGE = "too large to win"


def find_or_create_parent(
    client: Client,
    experiment_id: str,
    name: str,
    tags: dict[str, str],
    find: Callable[[], list[Any]],
) -> str:
    """The id of the oldest parent that `find` gives, or else of a new one in this experiment."""
    RUNS.mkdir(exist_ok=True)
    with FileLock(RUNS / ".sweeps.lock"):
        parents = find()
        if not parents:
            made = client.create_run(experiment_id, tags=tags, run_name=name)
            # Two machines may each have made one. Both then keep the older.
            parents = find()
            if parents[0].info.run_id != made.info.run_id:
                client.delete_run(made.info.run_id)
    return str(parents[0].info.run_id)


def set_status(client: Client, parent: Any, is_complete: bool) -> None:
    """Mark a parent as finished, as running while any run under it is, or else as killed."""
    run_id = parent.info.run_id
    status = "FINISHED"
    if not is_complete:
        running = f"tags.`{PARENT}` = '{run_id}' AND attributes.status = 'RUNNING'"
        status = "RUNNING" if search(client, running, deleted_too=False) else "KILLED"
    if status == parent.info.status:
        return
    if status == "RUNNING":
        client.update_run(run_id, status)
    else:
        client.set_terminated(run_id, status)


def parent_of_auto(client: Client, experiment_id: str, record: Record) -> str:
    assert record.auto
    about = "All that one `zoo run auto` tried. Its page is among the winner's artifacts."
    tags = {_AUTO: str(record.race), "mlflow.note.content": about}
    name = record.auto.name
    return find_or_create_parent(
        client, experiment_id, name, tags, lambda: _parents_of_auto(client, record.race)
    )


def outcome_in_auto(run: Run) -> str | None:
    """What the leaderboard says beside a run's score, since the best score need not have won."""
    if run.record.auto and run.record.auto.has_won:
        return _WINNER
    return _TOO_LARGE if is_too_large(run) else None


def update_auto_parent(client: Client, race: str | None) -> None:
    """Bring the parent of the `auto` with this id up to date with its runs in MLflow."""
    parent = next(iter(_parents_of_auto(client, race)), None)
    if not parent or parent.info.lifecycle_stage != "active":
        return
    run_id = parent.info.run_id
    is_running = is_at_work(str(race))
    runs = search(client, f"tags.`{PARENT}` = '{run_id}'", deleted_too=False)
    known = parent.data.tags.get("zoo.winner")  # an earlier release marked it only here
    winners = (r for r in runs if r.data.tags.get(OUTCOME) == _WINNER or r.info.run_id == known)
    winner = next(winners, None)
    best = winner or min(filter(_could_win, runs), key=_score, default=None)
    tags: dict[str, str | None] = dict.fromkeys(["zoo.overrides", "zoo.winner", "zoo.best_score"])
    if winner:
        tags["zoo.winner"] = winner.info.run_id
    if best:
        # It is named by its recipe, since a run may be renamed at any time.
        label = "best" if winner else "best so far"
        tags["zoo.overrides"] = f"{label}: {best.data.params['recipe']}"
        tags["zoo.best_score"] = canonical(_score(best))
    send_tags(client, parent, tags)
    if is_running and not winner:
        if parent.info.status != "RUNNING":
            client.update_run(run_id, "RUNNING")
    elif parent.info.status != "FINISHED":
        set_status(client, parent, is_complete=bool(winner))


def update_parent_of_deleted(client: Client, stored: Any) -> None:
    """Update the parent of an `auto`'s deleted run, and delete it too if no run is left."""
    condition = f"attributes.run_id = '{stored.data.tags.get(PARENT)}' AND tags.`{_AUTO}` != ''"
    for parent in search(client, condition, deleted_too=False):
        race = parent.data.tags[_AUTO]
        update_auto_parent(client, race)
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
