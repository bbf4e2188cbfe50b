"""Probes in MLflow: an experiment for each task, and a run for each model."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from zoo.store.probe_folder import PLOT, read_results
from zoo.tracking import address
from zoo.tracking.artifacts import has_lost_files, upload
from zoo.tracking.connection import Client, Tell, explained
from zoo.tracking.experiments import named_experiment
from zoo.tracking.labels import canonical
from zoo.tracking.searches import search

_ID = "zoo.probe_id"


def sync_probes(
    client: Client, folders: Sequence[Path], tell: Tell
) -> Iterator[list[dict[str, str]]]:
    """Send the results that MLflow has not got. Yields each folder's links to those it shows."""
    with explained():
        known = {run.data.tags[_ID]: run for run in search(client, f"tags.`{_ID}` != ''")}
        for folder in folders:
            runs = [_sync(client, known, result, folder, tell) for result in read_results(folder)]
            yield [address.link_to(run) for run in runs if run.info.lifecycle_stage == "active"]


def _sync(
    client: Client, known: dict[str, Any], result: dict[str, Any], folder: Path, tell: Tell
) -> Any:
    """The MLflow run of one result, after sending whatever it lacks. `known` has them by id."""
    if result["id"] not in known:
        experiment = named_experiment(client, f"probe-{result['task']}", tell)
        tags = {_ID: result["id"], "zoo.probe": canonical(folder.name)}
        name = canonical(result["label"])[:250]
        known[result["id"]] = client.create_run(experiment.experiment_id, tags=tags, run_name=name)
    stored = known[result["id"]]
    if stored.info.lifecycle_stage == "deleted":
        return stored
    if stored.info.status != "FINISHED":
        _fill(client, stored, result, folder)
        known[result["id"]] = client.get_run(stored.info.run_id)  # a copy of the folder may follow
    elif (folder / PLOT).exists() and has_lost_files(client, stored):
        upload(client, stored, folder / PLOT)
    return stored


def _fill(client: Client, stored: Any, result: dict[str, Any], folder: Path) -> None:
    from mlflow.entities import Metric, Param

    info = stored.info
    facts = ("recipe", "task", "chance", "trained_length", "parameters", "state")
    params = {key: result[key] for key in facts} | result["settings"]
    params["train.learning_rate"] = result["learning_rate"]
    # The step is the length, so that MLflow's chart is the curve.
    points = [("accuracy", share, int(length)) for length, share in result["accuracy"].items()]
    points += [(f"accuracy_at/{length}", share, 0) for length, share in result["accuracy"].items()]
    client.log_batch(
        info.run_id,
        [Metric(key, share, info.start_time, step) for key, share, step in points],
        [Param(key, canonical(value)) for key, value in params.items()],
    )
    if (folder / PLOT).exists():
        upload(client, stored, folder / PLOT)
    client.set_terminated(info.run_id)
