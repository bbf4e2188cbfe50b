"""Making the MLflow run for a folder: its first, or a fresh one where its curves have parted."""

from typing import Any

from zoo.store.run import Run
from zoo.tracking import labels
from zoo.tracking.connection import Client, Tell
from zoo.tracking.experiments import experiment_for
from zoo.tracking.lookup import REPLACED_BY, search
from zoo.tracking.ownership import RunLocation
from zoo.tracking.sweeps import parent_of

_REWINDS, _FOLLOWS = "zoo.rewinds", "zoo.follows"
_NOT_INHERITED = ("zoo.", "mlflow.loggedArtifacts", "mlflow.log-model", "mlflow.runName")


def create(client: Client, run: Run, tell: Tell, tags: dict[str, str]) -> Any:
    experiment = experiment_for(client, run.record, tell)
    return _create(client, run, experiment.experiment_id, run.name, tags)


def was_rewound(run: Run, stored: Any) -> bool:
    return run.record.rewinds > int(stored.data.tags.get(_REWINDS, 0))


def replace(client: Client, run: Run, stale: Any, tell: Tell) -> Any:
    """MLflow cannot drop points, so a fresh run takes the stale one's name, notes and tags."""
    info = stale.info
    tags = {
        key: value
        for key, value in stale.data.tags.items()
        if not key.startswith(_NOT_INHERITED) or key.startswith("zoo.fine_tuned_as.")
    }
    tags |= {_FOLLOWS: info.run_id, "zoo.replaces": info.run_id}
    fresh = _successor(client, run, stale) or _create(
        client, run, info.experiment_id, info.run_name, tags
    )
    client.set_tag(info.run_id, REPLACED_BY, fresh.info.run_id)
    client.delete_run(info.run_id)
    tell(
        f"MLflow cannot drop the points that {run.name} went back on, so it has a fresh run, "
        f"{fresh.info.run_id}, with its notes and tags. The old one is among the deleted runs."
    )
    return fresh


def branch(client: Client, run: Run, stored: Any, tell: Tell) -> Any:
    """A run of its own for a copy that has been trained on."""
    tags = {_FOLLOWS: stored.info.run_id}
    fresh = _successor(client, run, stored) or create(client, run, tell, tags)
    tell(
        f"{run.name} has parted from what MLflow has as {stored.info.run_name}, which stays as it "
        "is, so it has a run of its own there."
    )
    return fresh


def _successor(client: Client, run: Run, stored: Any) -> Any | None:
    """The one that an earlier try made, before it was cut short."""
    found = search(client, f"tags.`{_FOLLOWS}` = '{stored.info.run_id}'", deleted_too=False)
    return next(filter(RunLocation.of(run).is_named_by, found), None)


def _create(client: Client, run: Run, experiment_id: str, name: str, more: dict[str, str]) -> Any:
    record = run.record
    tags = labels.first_tags(record) | RunLocation.of(run).tags()
    if record.rewinds:
        tags[_REWINDS] = str(record.rewinds)
    if record.sweep:
        tags["mlflow.parentRunId"] = parent_of(client, experiment_id, record)
    parents = search(client, f"tags.`zoo.id` = '{record.parent}'") if record.parent else []
    for parent in [parent for parent in parents if REPLACED_BY not in parent.data.tags][:1]:
        tags["zoo.started_from_run_id"] = parent.info.run_id
        route = f"#/experiments/{parent.info.experiment_id}/runs/{parent.info.run_id}"
        tags["mlflow.note.content"] += f" Fine-tuned from [this run]({route})."
        if parent.info.lifecycle_stage == "active":
            client.set_tag(parent.info.run_id, f"zoo.fine_tuned_as.{record.id[:8]}", run.name)
    return client.create_run(experiment_id, int(record.created * 1000), tags | more, name)
