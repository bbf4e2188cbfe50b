"""Experiments, each with a saved view that shows it as a leaderboard."""

import itertools
import json
import time
from collections.abc import Callable
from typing import Any

from zoo.tracking.address import DATABASE, LEADERBOARD, chosen_uri
from zoo.tracking.connection import Client
from zoo.tracking.relocation import repair_paths


def experiment_for(client: Client, name: str, is_lossy: bool, tell: Callable[[str], None]) -> Any:
    from mlflow.exceptions import MlflowException

    for number in itertools.count(1):
        candidate = name if number == 1 else f"{name}-{number}"
        if client.get_experiment_by_name(candidate) is None:
            try:
                client.create_experiment(candidate, tags={"zoo.created": "true"})
            except MlflowException:
                if client.get_experiment_by_name(candidate) is None:  # else another run was first
                    raise
            if not chosen_uri():
                repair_paths(
                    DATABASE
                )  # which a folder with % or # in its name needs from the start
        experiment = client.get_experiment_by_name(candidate)
        if experiment.lifecycle_stage == "active":
            break
    if candidate != name:
        tell(
            f"The experiment {name} is deleted in MLflow, which keeps its name taken, so this run "
            f"is in {candidate}; `mlflow experiments restore` brings the old one back."
        )
    _save_leaderboard(client, experiment, is_lossy)
    return experiment


def _save_leaderboard(client: Client, experiment: Any, is_lossy: bool) -> None:
    key = f"mlflow.sharedViewState.{LEADERBOARD}"
    saved = experiment.tags.get(key)
    if saved and (not is_lossy or "bpb_lossy" in saved):
        return
    metrics = ["valid/bpb", "valid/perplexity", "test/bpb", "test/perplexity"]
    metrics += ["valid/bpb_lossy", "valid/unknown_rate"] if is_lossy else []
    metrics += ["zoo/parameters", "zoo/minutes"]
    columns = [*(f"metrics.`{metric}`" for metric in metrics), "tags.`zoo.overrides`"]
    state = {"selectedColumns": columns, "orderByKey": columns[0], "orderByAsc": True}
    view = {"name": "Leaderboard", "createdAt": int(time.time() * 1000), "state": json.dumps(state)}
    client.set_experiment_tag(experiment.experiment_id, key, json.dumps(view))


def leaderboards(client: Client) -> list[Any]:
    """The experiments that have one, that of the newest run first."""
    key = f"mlflow.sharedViewState.{LEADERBOARD}"
    ours = [e for e in client.search_experiments(max_results=10_000) if key in e.tags]
    ids = [experiment.experiment_id for experiment in ours]
    newest = (
        {run.info.experiment_id for run in client.search_runs(ids, max_results=1)} if ids else ()
    )
    return sorted(ours, key=lambda experiment: experiment.experiment_id not in newest)
