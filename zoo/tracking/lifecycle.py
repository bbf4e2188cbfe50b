"""Making, replacing and deleting the MLflow run of a folder."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from data_prep import cache
from data_prep.errors import UserError
from zoo.store.files import read_json, write_json
from zoo.store.run import RUNS, Run
from zoo.tracking import address, labels, privacy
from zoo.tracking.connection import Client, Tell, connect, explained
from zoo.tracking.experiments import experiment_for
from zoo.tracking.lookup import FIRST_NAME, REPLACED_BY, find_stored
from zoo.tracking.ownership import RunLocation
from zoo.tracking.parents import PARENT, parent_of_auto, update_parent_of_deleted
from zoo.tracking.searches import search
from zoo.tracking.sweeps import parent_of_sweep

_REWINDS = "zoo.rewinds"
_FOLLOWS = "zoo.follows"
_NOT_INHERITED = ("zoo.", "mlflow.loggedArtifacts", "mlflow.log-model", "mlflow.runName")
_INHERITED = (FIRST_NAME, "zoo.fine_tuned_as.")


def create(client: Client, run: Run, tell: Tell, tags: dict[str, str]) -> Any:
    experiment = experiment_for(client, run.record, tell)
    return _create(client, run, experiment.experiment_id, run.name, tags)


def was_rewound(run: Run, stored: Any) -> bool:
    """Whether a resume has dropped points from the journal since the MLflow run was made."""
    return run.record.rewinds > int(stored.data.tags.get(_REWINDS, 0))


def replace(client: Client, run: Run, stale: Any, tell: Tell) -> Any:
    """Replace the MLflow run of a rewound folder, since MLflow cannot drop points.

    The fresh run takes the stale one's name, notes and tags, and the stale one is deleted.
    """
    info = stale.info
    tags = {
        key: value
        for key, value in stale.data.tags.items()
        if not key.startswith(_NOT_INHERITED) or key.startswith(_INHERITED)
    }
    tags |= {_FOLLOWS: info.run_id, "zoo.replaces": info.run_id}
    fresh = _successor(client, run, stale)
    if fresh is None:
        fresh = _create(client, run, info.experiment_id, info.run_name, tags)
    client.set_tag(info.run_id, REPLACED_BY, fresh.info.run_id)
    client.delete_run(info.run_id)
    tell(
        f"MLflow cannot drop the points that {run.name} went back on, so it has a fresh run, "
        f"{fresh.info.run_id}, with its notes and tags. The old one is among the deleted runs."
    )
    return fresh


def branch(client: Client, run: Run, stored: Any, tell: Tell) -> Any:
    """Make an MLflow run of its own for a copied folder that has been trained further."""
    tags = {_FOLLOWS: stored.info.run_id}
    fresh = _successor(client, run, stored) or create(client, run, tell, tags)
    tell(
        f"{run.name} has parted from what MLflow has as {stored.info.run_name}, which stays as it "
        "is, so it has a run of its own there."
    )
    return fresh


def delete(run: Run, tell: Tell) -> None:
    """Delete a folder's run in MLflow: at once or, if the store is out of reach, later.

    The folder must still be there.
    """
    link = run.mlflow_link
    location = RunLocation.of(run)
    if not link:
        return
    if address.has_store():
        try:
            _delete(connect(), location, link, tell)
        except UserError as error:
            _defer(address.store_name(), location, link)
            tell(f"{error}. A later `zoo sync` deletes {run.name} there.")
    store = link.get("store")
    if store is not None and store not in (address.store_name(), str(address.DATABASE)):
        _defer(store, location, link)
        tell(f"{run.name} is in MLflow at {store}: a `zoo sync` with that store deletes it there.")


def deferred_deletions() -> list[Path]:
    """The notes of the runs that the present store has yet to delete."""
    return sorted(RUNS.glob(f".delete-in-mlflow-{cache.key_of(address.store_name())}-*.json"))


def finish_deletions(client: Client, tell: Tell) -> None:
    for path in deferred_deletions():
        try:
            note = read_json(path)
            location = RunLocation(**note["place"])
            link = dict(note["link"])
        except (KeyError, TypeError, ValueError):
            continue  # another process has just dealt with it, or it is not ours
        if _delete(client, location, link, tell):
            tell(f"{Path(location.path).name}, deleted here earlier, is now deleted in MLflow too.")
        path.unlink(missing_ok=True)


def _successor(client: Client, run: Run, stored: Any) -> Any | None:
    """The run that an earlier try made to follow `stored`, if that try was cut short."""
    found = search(client, f"tags.`{_FOLLOWS}` = '{stored.info.run_id}'", deleted_too=False)
    return next(filter(RunLocation.of(run).is_named_by, found), None)


def _create(client: Client, run: Run, experiment_id: str, name: str, more: dict[str, str]) -> Any:
    record = run.record if address.is_database_here() else privacy.without_quotations(run.record)
    tags = labels.first_tags(record) | RunLocation.of(run).tags() | {FIRST_NAME: run.name}
    if record.rewinds:
        tags[_REWINDS] = str(record.rewinds)
    if record.sweep:
        tags[PARENT] = parent_of_sweep(client, experiment_id, record)
    if record.auto:
        tags[PARENT] = parent_of_auto(client, experiment_id, record)
    parents = search(client, f"tags.`zoo.id` = '{record.parent}'") if record.parent else []
    parent = next((one for one in parents if REPLACED_BY not in one.data.tags), None)
    if parent is not None:
        tags["zoo.started_from_run_id"] = parent.info.run_id
        route = f"#/{address.run_route(address.link_to(parent))}"
        tags["mlflow.note.content"] += f" Fine-tuned from [this run]({route})."
        if parent.info.lifecycle_stage == "active":
            client.set_tag(parent.info.run_id, f"zoo.fine_tuned_as.{record.id[:8]}", run.name)
    return client.create_run(experiment_id, int(record.created * 1000), tags | more, name)


def _defer(store: str, location: RunLocation, link: dict[str, str]) -> None:
    """Leave a note, so that a later sync with `store` deletes the run there."""
    RUNS.mkdir(exist_ok=True)
    name = f".delete-in-mlflow-{cache.key_of(store)}-{cache.key_of(asdict(location))}.json"
    write_json(RUNS / name, {"place": asdict(location), "link": link})


def _delete(client: Client, location: RunLocation, link: dict[str, str], tell: Tell) -> bool:
    """Delete the MLflow run unless it mirrors another folder. Returns whether it was deleted."""
    with explained():
        stored = find_stored(client, location, link)
        if not stored or stored.info.lifecycle_stage == "deleted":
            return False
        name = Path(location.path).name
        if original := location.original(stored):
            tell(f"{name} is a copy of {original.handle}, whose run stays in MLflow.")
        elif location.may_be_elsewhere(stored):
            tell(f"MLflow has {name} from another folder, so it stays there: delete it in the UI.")
        else:
            client.delete_run(stored.info.run_id)
            update_parent_of_deleted(client, stored)
            return True
    return False
