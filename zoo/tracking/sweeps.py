"""The MLflow run that a sweep's trials are nested under.

It has no score of its own, or a leaderboard would rank it beside its best trial.
"""

from collections.abc import Iterable
from typing import Any

from zoo.store.files import read_json
from zoo.store.record import Record
from zoo.store.run import SWEEPS, all_runs
from zoo.terminal.formatting import markdown
from zoo.tracking import address
from zoo.tracking.artifacts import upload
from zoo.tracking.connection import Client, Tell, explained
from zoo.tracking.labels import canonical, send_tags
from zoo.tracking.lookup import stored_run
from zoo.tracking.parents import PARENT, find_or_create_parent, set_status
from zoo.tracking.searches import search


def parent_of_sweep(client: Client, experiment_id: str, trial: Record) -> str:
    """The id of the sweep's one parent. If there is none yet, it is made in this experiment.

    One that was deleted stays so, and holds all the trials if it is ever restored.
    """
    name = str(trial.sweep)
    sweep_id = trial.sweep_id
    about = f"A sweep of the recipe {trial.recipe}. Its plot and results are its artifacts."
    tags = {"zoo.sweep": name, "mlflow.note.content": markdown(about)}
    if sweep_id:
        tags["zoo.sweep_id"] = sweep_id
    return find_or_create_parent(
        client, experiment_id, name, tags, lambda: _parents(client, name, sweep_id)
    )


def update_parent_of_trial(client: Client, stored: Any, status: str) -> None:
    """Reopen the parent of a trial that is running, and end that of one which was cut off."""
    if PARENT in stored.data.tags and status in ("running", "stopped", "interrupted", "failed"):
        condition = f"attributes.run_id = '{stored.data.tags[PARENT]}'"
        for parent in search(client, condition, deleted_too=False):
            # A finished sweep stays so while the user extends one of its trials.
            if "zoo.sweep" in parent.data.tags and parent.info.status != "FINISHED":
                set_status(client, parent, is_complete=False)


def sync_sweeps(
    client: Client, sweeps: Iterable[tuple[str, str | None]], tell: Tell
) -> list[dict[str, str]]:
    """Bring the parents of these sweeps, by name and id, up to date. Returns their links."""
    links = []
    with explained():
        for name, sweep_id in sweeps:
            if not (parents := _parents(client, name, sweep_id)):
                continue
            if parents[0].info.lifecycle_stage == "deleted":
                tell(f"The sweep {name} is deleted in MLflow, and left so; restore it there.")
                continue
            _adopt_orphans(client, parents, name, sweep_id)
            summary = read_json(SWEEPS / name / "summary.json")
            # The sweep may have been killed before it wrote one, or another have taken its name.
            has_results = "results" in summary and summary.get("id") == sweep_id
            for parent in parents:
                links.append(address.link_to(parent))
                if has_results:
                    _send_results(client, parent, name, summary)
                    set_status(client, parent, summary["complete"])
                elif parent.info.status != "FINISHED":
                    set_status(client, parent, is_complete=False)
    return links


def summarised_sweeps() -> set[tuple[str, str | None]]:
    """The name and id of each sweep here that has a summary, even if no trial of it is left."""
    summaries = {path.parent.name: read_json(path) for path in SWEEPS.glob("*/summary.json")}
    return {(name, one["id"]) for name, one in summaries.items() if isinstance(one.get("id"), str)}


def _adopt_orphans(client: Client, parents: list[Any], name: str, sweep_id: str | None) -> None:
    """Nest the trials of an earlier parent under this one, as after `mlflow gc`."""
    ids = [parent.info.run_id for parent in parents]
    nested = set()
    for parent_id in ids:
        for child in search(client, f"tags.`{PARENT}` = '{parent_id}'"):
            nested.add(child.info.run_id)
    for run in filter(address.was_sent, all_runs()):
        is_trial = (run.record.sweep, run.record.sweep_id) == (name, sweep_id)
        if is_trial and run.mlflow_link.get("run_id") not in nested:
            stored = stored_run(client, run)
            if stored and stored.info.lifecycle_stage == "active":
                client.set_tag(stored.info.run_id, PARENT, ids[0])


def _send_results(client: Client, parent: Any, name: str, summary: dict[str, Any]) -> None:
    for file in (SWEEPS / name / "summary.json", SWEEPS / name / "sweep.png"):
        if file.exists():
            upload(client, parent, file)
    tags: dict[str, str | None] = {k: None for k in parent.data.tags if k.startswith("zoo.best")}
    tags["zoo.overrides"] = "no best"
    if best := summary["best"]:
        settings = {key: canonical(value) for key, value in best["settings"].items()}
        changes = " ".join(f"{key}={value}" for key, value in settings.items())
        tags |= {f"zoo.best.{key}": value for key, value in settings.items()}
        label = "best" if summary["complete"] else "best so far"
        tags["zoo.overrides"] = f"{label}: {changes}"
        tags["zoo.best_score"] = canonical(best["mean"])
    send_tags(client, parent, tags)


def _parents(client: Client, name: str, sweep_id: str | None) -> list[Any]:
    """A sweep's active parents or else its deleted ones, oldest first.

    Only a sweep with no id can have several.
    """
    parents = [
        run
        for run in search(client, "tags.`zoo.sweep` != ''")
        if (run.data.tags["zoo.sweep"], run.data.tags.get("zoo.sweep_id")) == (name, sweep_id)
    ]
    return [run for run in parents if run.info.lifecycle_stage == "active"] or parents
