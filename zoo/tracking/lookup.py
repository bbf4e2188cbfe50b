"""Finding our runs in the store, and fetching one that was trained elsewhere."""

import re
import shutil
from pathlib import Path
from typing import Any

from data_prep import cache
from zoo.store.run import NoSuchRun, Run, find_run
from zoo.tracking import address
from zoo.tracking.connection import Client, connect, explained

RUN_ARTIFACT = "run"


def search(client: Client, condition: str, deleted_too: bool = True) -> list[Any]:
    """Oldest first, from every experiment."""
    from mlflow.entities import ViewType

    view = ViewType.ALL if deleted_too else ViewType.ACTIVE_ONLY
    experiments = [e.experiment_id for e in client.search_experiments(view, max_results=10_000)]
    order = ["attributes.start_time ASC"]
    return list(client.search_runs(experiments, condition, view, 10_000, order))


def stored_run(client: Client, run: Run) -> Any | None:
    """The MLflow run that mirrors `run`, deleted or not."""
    from mlflow.exceptions import MlflowException

    if run.link.get("store") == address.store_name() and "run_id" in run.link:
        try:
            return client.get_run(run.link["run_id"])
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
    return next(iter(search(client, f"tags.`zoo.id` = '{run.record.id}'")), None)


def resolve(reference: str) -> Run:
    """A run in this folder or, failing that, in the store that MLFLOW_TRACKING_URI names."""
    try:
        return find_run(reference)
    except NoSuchRun:
        if not address.chosen_uri() or not (folder := _fetched(reference)):
            raise
        return Run(folder)


def _fetched(reference: str) -> Path | None:
    client = connect()
    with explained():
        ours = search(client, "tags.`zoo.synced` != ''", deleted_too=False)
        matches = [r for r in ours if r.info.run_name == reference] or [
            r for r in ours if reference and r.info.run_id.startswith(reference)
        ]
        matches = ours[-1:] if reference == "latest" else matches
        if len(matches) > 1:
            ids = ", ".join(match.info.run_id[:12] for match in matches[:8])
            raise NoSuchRun(f"{reference!r} names several runs in MLflow: give an id ({ids})")
        if not matches:
            return None
        info = matches[0].info
        name = re.sub(r"[^\w.-]+", "-", info.run_name).strip(".") or info.run_id

        def fill(folder: Path) -> None:
            shutil.move(client.download_artifacts(info.run_id, RUN_ARTIFACT, folder), folder / name)

        key = cache.key_of(info.run_id, name, matches[0].data.tags["zoo.synced"])
        return cache.entry("downloads", key, fill) / name
