"""MLflow runs that others are nested under, and the one of an `auto`.

They have no score of their own, or a leaderboard would rank them beside their best run.
"""

from collections.abc import Callable
from typing import Any

from filelock import FileLock

from zoo.store.record import Record
from zoo.store.run import RUNS, Run
from zoo.store.standing import score_of
from zoo.tracking.connection import Client
from zoo.tracking.labels import canonical, send_tags
from zoo.tracking.searches import search

PARENT = "mlflow.parentRunId"
_AUTO = "zoo.auto_id"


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
    return one_parent(client, experiment_id, name, tags, lambda: _parents_of_auto(client, record))


def follow_auto(client: Client, stored: Any, run: Run) -> None:
    """Bring the parent up to date with one of its runs, if that is an `auto`'s."""
    if not (place := run.record.auto):
        return
    for parent in _parents_of_auto(client, run.record)[:1]:
        if parent.info.lifecycle_stage != "active":
            return
        if place.has_won:
            winner = {"zoo.overrides": canonical(f"best: {run.name}")}
            winner |= {"zoo.best_score": canonical(score_of(run)), "zoo.winner": stored.info.run_id}
            send_tags(client, parent, winner)
        if parent.info.status != "FINISHED":
            set_status(client, parent, place.has_won)


def _parents_of_auto(client: Client, record: Record) -> list[Any]:
    return [
        run
        for run in search(client, f"tags.`{_AUTO}` != ''")
        if run.data.tags[_AUTO] == record.race
    ]
