"""The MLflow run that a sweep's trials are nested under.

It has no score of its own, or a leaderboard would rank it beside its best trial.
"""

from collections.abc import Iterable
from typing import Any

from filelock import FileLock

from zoo.formatting import markdown
from zoo.store.files import read_json
from zoo.store.record import Record
from zoo.store.run import RUNS, SWEEPS
from zoo.tracking.connection import Client, transferring
from zoo.tracking.failures import explained
from zoo.tracking.labels import canonical
from zoo.tracking.lookup import search
from zoo.tracking.relocation import write_directly

_PARENT = "mlflow.parentRunId"


def parent_of(client: Client, experiment_id: str, trial: Record) -> str:
    """The id of the sweep's one parent. If there is none yet, it is made in this experiment."""
    name, sweep_id = str(trial.sweep), trial.sweep_id
    RUNS.mkdir(exist_ok=True)
    with FileLock(RUNS / ".sweeps.lock"):
        parents = _parents(client, name, sweep_id)
        if not parents:
            about = f"A sweep of the recipe {trial.recipe}. Its plot and results are its artifacts."
            tags = {"zoo.sweep": name, "mlflow.note.content": markdown(about)}
            tags |= {"zoo.sweep_id": sweep_id} if sweep_id else {}
            made = client.create_run(experiment_id, tags=tags, run_name=name)
            # Two machines may each have made one. Both then keep the older.
            parents = _parents(client, name, sweep_id)
            if parents[0].info.run_id != made.info.run_id:
                client.delete_run(made.info.run_id)
    return str(parents[0].info.run_id)


def follow_trial(client: Client, stored: Any, status: str) -> None:
    """Reopen the parent of a trial that is running, and end that of one which was cut off."""
    if _PARENT in stored.data.tags and status in ("running", "stopped", "interrupted", "failed"):
        condition = f"attributes.run_id = '{stored.data.tags[_PARENT]}'"
        for parent in search(client, condition, deleted_too=False):
            # A finished sweep stays so while the user extends one of its trials.
            if "zoo.sweep" in parent.data.tags and parent.info.status != "FINISHED":
                _set_status(client, parent, is_complete=False)


def sync_sweeps(client: Client, sweeps: Iterable[tuple[str, str | None]]) -> list[dict[str, str]]:
    """Bring the parents of these sweeps, by name and id, up to date. Returns their links."""
    links = []
    with explained():
        for name, sweep_id in sweeps:
            summary = read_json(SWEEPS / name / "summary.json")
            # The sweep may have been killed before it wrote one, or another have taken its name.
            has_results = "results" in summary and summary.get("id") == sweep_id
            for parent in _parents(client, name, sweep_id):
                info = parent.info
                links.append({"experiment_id": info.experiment_id, "run_id": info.run_id})
                if has_results:
                    _send_results(client, parent, name, summary)
                    _set_status(client, parent, summary["complete"])
                elif info.status != "FINISHED":
                    _set_status(client, parent, is_complete=False)
    return links


def _send_results(client: Client, parent: Any, name: str, summary: dict[str, Any]) -> None:
    run_id = parent.info.run_id
    write_directly("runs", parent.info.artifact_uri)
    for file in (SWEEPS / name / "summary.json", SWEEPS / name / "sweep.png"):
        if file.exists():
            with transferring():
                client.log_artifact(run_id, str(file))
    tags = {"zoo.overrides": "no best"}
    if best := summary["best"]:
        settings = {key: canonical(value) for key, value in best["settings"].items()}
        changes = " ".join(f"{key}={value}" for key, value in settings.items())
        tags = {f"zoo.best.{key}": value for key, value in settings.items()}
        tags["zoo.overrides"] = f"{'best' if summary['complete'] else 'best so far'}: {changes}"
        tags["zoo.best_score"] = canonical(best["mean"])
    for key, value in tags.items():
        client.set_tag(run_id, key, value)
    for key in parent.data.tags.keys() - tags.keys():
        if key.startswith("zoo.best"):
            client.delete_tag(run_id, key)


def _set_status(client: Client, parent: Any, is_complete: bool) -> None:
    run_id, status = parent.info.run_id, "FINISHED"
    if not is_complete:
        running = f"tags.`{_PARENT}` = '{run_id}' AND attributes.status = 'RUNNING'"
        status = "RUNNING" if search(client, running, deleted_too=False) else "KILLED"
    if status != parent.info.status:
        (client.update_run if status == "RUNNING" else client.set_terminated)(run_id, status)


def _parents(client: Client, name: str, sweep_id: str | None) -> list[Any]:
    """Oldest first. Only a sweep from before there were ids can have more than one."""
    return [
        run
        for run in search(client, "tags.`zoo.sweep` != ''", deleted_too=False)
        if (run.data.tags["zoo.sweep"], run.data.tags.get("zoo.sweep_id")) == (name, sweep_id)
    ]
