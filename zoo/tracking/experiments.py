"""Choosing the experiment that a run goes into."""

import itertools
import json
from typing import Any

from zoo.comparison.comparability import experiment_names, group_of
from zoo.store.record import Record
from zoo.store.run import all_runs
from zoo.tracking import address, internals
from zoo.tracking.connection import Client, Tell
from zoo.tracking.searches import every, our_experiments, search_in

_NAMES = "zoo.names"
_TEXT = "zoo.valid_text"


def experiment_for(client: Client, record: Record, tell: Tell) -> Any:
    """The experiment that a run asks for, or another if that one ranks a different text."""
    name = record.experiment
    text = group_of(record).text
    if address.is_databricks() and not name.startswith("/"):
        name = f"/Users/{_databricks_user()}/{name}"
        tell(f"Databricks names experiments by path, so this run is in {name}.")
    name, other_name = experiment_names(name, record)
    experiment = named_experiment(client, name, tell)
    if not text.startswith(_text_of(client, experiment)):
        taken = experiment
        experiment = named_experiment(client, other_name, tell)
        tell(
            f"The experiment {taken.name} holds runs of another validation text, whose scores do "
            f"not compare, so this run is in {experiment.name}."
        )
    if experiment.tags.get(_TEXT) != text:
        client.set_experiment_tag(experiment.experiment_id, _TEXT, text)
    return experiment


def _text_of(client: Client, experiment: Any) -> str:
    """The digest, or the start of it, of the text that our runs there are scored on, if any."""
    order = ["attributes.start_time ASC"]
    condition = "tags.`zoo.id` != ''"
    ours = every(
        client.search_runs, [experiment.experiment_id], condition, max_results=1, order_by=order
    )
    first = next(ours, None)
    if not first:
        return ""
    datasets = (given.dataset for given in first.inputs.dataset_inputs)
    digests = (dataset.digest for dataset in datasets if dataset.name.endswith("/valid"))
    return str(experiment.tags.get(_TEXT) or next(digests, ""))


def named_experiment(client: Client, name: str, tell: Tell) -> Any:
    """The experiment of that name, or that had it until it was renamed, or a new one."""
    for number in itertools.count(1):
        candidate = name if number == 1 else f"{name}-{number}"
        experiment = client.get_experiment_by_name(candidate)
        if experiment is None and (renamed := _renamed(client, candidate)):
            tell(f"The experiment {candidate} was renamed, so this run is in {renamed.name}.")
            experiment = renamed
        experiment = experiment or _create(client, candidate)
        if experiment.lifecycle_stage == "active":
            break
    if candidate != name:
        tell(
            f"The experiment {name} is deleted in MLflow, which keeps its name taken, so this run "
            f"is in {candidate}; `mlflow experiments restore` brings the old one back."
        )
    names = _names(experiment)
    if candidate not in names:
        names = json.dumps([*names, candidate], ensure_ascii=False)
        client.set_experiment_tag(experiment.experiment_id, _NAMES, names)
    return experiment


def _names(experiment: Any) -> Any:
    """The names by which our runs have asked for this experiment."""
    try:
        return list(json.loads(experiment.tags[_NAMES]))
    except (KeyError, TypeError, ValueError):
        return []


def _renamed(client: Client, name: str) -> Any | None:
    """The experiment that had this name until a user renamed it, if there is one."""
    experiments = our_experiments(client, deleted_too=False)
    for experiment in experiments:
        if name in _names(experiment):
            return experiment
    # An experiment from before that tag is known by a run of this folder that went into it.
    untagged = {e.experiment_id: e for e in experiments if not _names(e)}
    for run in all_runs():
        home = untagged.get(run.mlflow_link.get("experiment_id"))
        if home and run.record.experiment == name:
            condition = f"tags.`zoo.id` = '{run.record.id}'"
            if search_in(client, [home.experiment_id], condition, deleted_too=False):
                return home
    return None


def _create(client: Client, name: str) -> Any:
    from mlflow.exceptions import MlflowException

    try:
        client.create_experiment(name, tags={"zoo.created": "true"})
    except MlflowException:
        if client.get_experiment_by_name(name) is None:  # else another run was first
            raise
    if not address.chosen_uri():
        internals.repair_paths()  # a folder with % or # in its name needs it from the start
    return client.get_experiment_by_name(name)


def _databricks_user() -> str:
    from databricks.sdk import WorkspaceClient

    profile = address.store_name().partition("://")[2].partition(":")[0]
    return str(WorkspaceClient(profile=profile or None).current_user.me().user_name)
