"""The MLflow run that a sweep's trials are nested under."""

import json
from typing import Any

from filelock import FileLock

from zoo.store.run import RUNS, SWEEPS
from zoo.tracking.connection import Client, explained
from zoo.tracking.labels import canonical


def parent_run_id(client: Client, experiment_id: str, sweep: str) -> str:
    RUNS.mkdir(exist_ok=True)
    with FileLock(RUNS / ".sweeps.lock"):
        parents = _parents(client, [experiment_id], sweep)
        if not parents:
            made = client.create_run(experiment_id, tags={"zoo.sweep": sweep}, run_name=sweep)
            # Two machines may each have made one. Both then keep the older.
            parents = _parents(client, [experiment_id], sweep)
            if parents[0].info.run_id != made.info.run_id:
                client.delete_run(made.info.run_id)
    return str(parents[0].info.run_id)


def sync_sweep(client: Client, sweep: str) -> dict[str, str] | None:
    """Give the parent the sweep's plot and best settings. Returns its link."""
    folder = SWEEPS / sweep
    summary = json.loads((folder / "summary.json").read_bytes())
    link = None
    with explained():
        experiments = [e.experiment_id for e in client.search_experiments(max_results=10_000)]
        for parent in _parents(client, experiments, sweep):
            run_id = parent.info.run_id
            link = {"experiment_id": parent.info.experiment_id, "run_id": run_id}
            for file in (folder / "summary.json", folder / "sweep.png"):
                if file.exists():
                    client.log_artifact(run_id, str(file))
            if best := summary["best"]:
                changes = " ".join(f"{k}={canonical(v)}" for k, v in best["settings"].items())
                client.set_tag(run_id, "zoo.overrides", f"best: {changes}")
                for key, value in best["settings"].items():
                    client.set_tag(run_id, f"zoo.best.{key}", canonical(value))
                if parent.data.metrics.get(summary["metric"]) != best["mean"]:
                    client.log_metric(run_id, summary["metric"], best["mean"], synchronous=True)
            if summary["complete"] and parent.info.status != "FINISHED":
                client.set_terminated(run_id)
    return link


def _parents(client: Client, experiments: list[str], sweep: str) -> list[Any]:
    order = ["attributes.start_time ASC"]
    found = client.search_runs(experiments, "tags.`zoo.sweep` != ''", order_by=order)
    return [run for run in found if run.data.tags["zoo.sweep"] == sweep]
