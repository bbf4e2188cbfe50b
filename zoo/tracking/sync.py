"""Bringing MLflow up to date with a run folder. Doing it again, from anywhere, changes nothing."""

from collections.abc import Callable
from typing import Any

from filelock import FileLock

from data_prep import cache
from zoo.store.files import write_json
from zoo.store.journal import Entry, read_journal
from zoo.store.run import Run
from zoo.tracking import address, labels
from zoo.tracking.artifacts import REPORTS, log_artifacts
from zoo.tracking.connection import Client, explained
from zoo.tracking.experiments import experiment_for
from zoo.tracking.logged_model import log_model
from zoo.tracking.lookup import search, stored_run
from zoo.tracking.sweeps import parent_run_id

SYSTEM_JOURNAL = "system.jsonl"
_BATCH = 1000
_STATUS = {
    "running": "RUNNING",
    "finished": "FINISHED",
    "pruned": "FINISHED",
    "stopped": "KILLED",
    "interrupted": "KILLED",
    "diverged": "FAILED",
    "failed": "FAILED",
}


def sync_run(client: Client, run: Run, tell: Callable[[str], None]) -> str:
    """Returns "sent", "up to date" or "deleted"."""
    with FileLock(run.folder / ".sync.lock"), explained():
        run = Run(run.folder)
        status, stored = run.status, stored_run(client, run)
        if stored is None and _was_purged(client, run):
            return "deleted"
        stored = stored or _create(client, run, tell)
        _save_link(client, run, stored)
        if stored.info.lifecycle_stage == "deleted":
            return "deleted"
        size = run.journal_path.stat().st_size if run.journal_path.exists() else 0
        if int(stored.data.tags.get(f"zoo.sent.{run.journal_path.name}", 0)) > size:
            return "up to date"  # this is an older copy of the folder
        reports = [cache.file_digest(file) for file in sorted((run.folder / REPORTS).glob("*"))]
        stamp = cache.key_of(run.record.model_dump(mode="json"), status, size, reports)
        _send_labels(client, run, stored, status)
        for journal in (run.journal_path.name, run.evaluations_path.name, SYSTEM_JOURNAL):
            _send_points(client, run, stored, journal)
        if stored.data.tags.get("zoo.synced") == stamp:
            return "up to date"
        if status != "running":
            _conclude(client, run, stored, status, tell)
            client.set_tag(stored.info.run_id, "zoo.synced", stamp)
        elif stored.info.status != "RUNNING":
            client.update_run(stored.info.run_id, "RUNNING")
        return "sent"


def delete_run(client: Client, run: Run) -> None:
    with explained():
        stored = stored_run(client, run)
        if stored and stored.info.lifecycle_stage != "deleted":
            client.delete_run(stored.info.run_id)


def _was_purged(client: Client, run: Run) -> bool:
    """Whether this very store had the run, which `mlflow gc` has since cleared away."""
    from mlflow.entities import ViewType

    # The default experiment is as old as its store, and tells it from another at the same address.
    born = run.link.get("store_created")
    return any(e.creation_time == born for e in client.search_experiments(ViewType.ALL, 10_000))


def _create(client: Client, run: Run, tell: Callable[[str], None]) -> Any:
    record, tags = run.record, labels.first_tags(run.record)
    experiment = experiment_for(client, record.experiment, record.splits["valid"].lost > 0, tell)
    if record.sweep:
        tags["mlflow.parentRunId"] = parent_run_id(client, experiment.experiment_id, record.sweep)
    for parent in search(client, f"tags.`zoo.id` = '{record.parent}'") if record.parent else []:
        tags["zoo.started_from_run_id"] = parent.info.run_id
        route = f"#/experiments/{parent.info.experiment_id}/runs/{parent.info.run_id}"
        tags["mlflow.note.content"] += f" Fine-tuned from [this run]({route})."
        if parent.info.lifecycle_stage == "active":
            client.set_tag(parent.info.run_id, f"zoo.fine_tuned_as.{record.id[:8]}", run.name)
    return client.create_run(experiment.experiment_id, int(record.created * 1000), tags, run.name)


def _save_link(client: Client, run: Run, stored: Any) -> None:
    from mlflow.entities import ViewType

    link = {
        "store": address.store_name(),
        "experiment_id": stored.info.experiment_id,
        "run_id": stored.info.run_id,
    }
    if not link.items() <= run.link.items():
        (oldest,) = client.search_experiments(ViewType.ALL, 1, order_by=["creation_time ASC"])
        write_json(run.folder / "mlflow.json", link | {"store_created": oldest.creation_time})


def _send_labels(client: Client, run: Run, stored: Any, status: str) -> None:
    from mlflow.entities import Param, RunTag

    params, known = labels.params(run.record), stored.data.params
    # A parameter cannot change, so what `zoo resume` changed goes into a tag.
    changed = {f"zoo.resumed_with.{k}": v for k, v in params.items() if known.get(k, v) != v}
    tags = labels.tags(run.record, status) | changed
    if not known:
        client.log_inputs(stored.info.run_id, labels.datasets(run.record))
    new_params = [Param(key, value) for key, value in params.items() if key not in known]
    new_tags = [RunTag(k, v) for k, v in tags.items() if stored.data.tags.get(k) != v]
    if new_params or new_tags:
        client.log_batch(stored.info.run_id, params=new_params, tags=new_tags, synchronous=True)
    for key in {
        "zoo.problem",
        "zoo.reproduced",
        "zoo.target",
    } & stored.data.tags.keys() - tags.keys():
        client.delete_tag(stored.info.run_id, key)


def _send_points(client: Client, run: Run, stored: Any, journal: str) -> None:
    key = f"zoo.sent.{journal}"
    entries, end = read_journal(run.folder / journal, int(stored.data.tags.get(key, 0)))
    if entries:
        _log(client, stored, entries)
        client.set_tag(stored.info.run_id, key, str(end))


def _log(client: Client, stored: Any, entries: list[Entry]) -> None:
    """With its own time, a point sent twice is stored once. Steps are tokens, so curves line up."""
    from mlflow.entities import Metric

    points = [
        Metric(key, value, int(entry.time * 1000), entry.tokens)
        for entry in entries
        for key, value in entry.metrics.items()
    ]
    for start in range(0, len(points), _BATCH):
        client.log_batch(stored.info.run_id, points[start : start + _BATCH], synchronous=True)


def _conclude(
    client: Client, run: Run, stored: Any, status: str, tell: Callable[[str], None]
) -> None:
    record, entries = run.record, read_journal(run.journal_path)[0]
    ended = entries[-1].time if entries else record.created
    client.set_terminated(stored.info.run_id, _STATUS[status], int(ended * 1000))
    is_scored = bool(record.samples) and status in ("finished", "diverged", "pruned")
    if is_scored:
        # The UI orders its charts by name, and these belong below the curves.
        sizes = {"zoo/parameters": record.parameters, "zoo/minutes": record.seconds / 60}
        _log(client, stored, [Entry(record.steps, record.tokens_seen, ended, sizes)])
    log_artifacts(client, stored, run, is_scored)
    if is_scored and not record.sweep:
        log_model(client, stored, run, tell)
