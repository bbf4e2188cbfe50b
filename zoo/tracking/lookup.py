"""Finding our runs in the store, and fetching one that was trained elsewhere."""

import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from data_prep import cache
from data_prep.errors import UserError
from zoo.store.lookup import SHORTEST_PREFIX, Location, NoSuchRun, locate
from zoo.store.run import Run, all_runs
from zoo.tracking import address
from zoo.tracking.connection import Client, connect, transferring
from zoo.tracking.failures import explained
from zoo.tracking.ownership import RunLocation

RUN_ARTIFACT = "run"
REPLACED_BY = "zoo.replaced_by"


def search(client: Client, condition: str, deleted_too: bool = True) -> list[Any]:
    """Oldest first, from every experiment."""
    from mlflow.entities import ViewType

    view = ViewType.ALL if deleted_too else ViewType.ACTIVE_ONLY
    experiments = [e.experiment_id for e in client.search_experiments(view, max_results=10_000)]
    order = ["attributes.start_time ASC"]
    return list(client.search_runs(experiments, condition, view, 10_000, order))


def stored_run(client: Client, run: Run) -> Any | None:
    """The MLflow run that mirrors `run` or its original, deleted or not."""
    return find_stored(client, RunLocation.of(run), run.link)


def find_stored(client: Client, location: RunLocation, link: Mapping[str, Any]) -> Any | None:
    from mlflow.exceptions import MlflowException

    if link.get("store") == address.store_name() and "run_id" in link:
        try:
            if REPLACED_BY not in (stored := client.get_run(link["run_id"])).data.tags:
                return stored
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
    found = search(client, f"tags.`zoo.id` = '{location.id}'")
    found = [stored for stored in found if REPLACED_BY not in stored.data.tags]
    return max(found, key=location.is_named_by, default=None)


def resolve(reference: str, fetch: bool = True) -> Location:
    """A run in this folder, also by the name that it was given in MLflow's UI.

    Without `fetch`, the run is to be changed, and so must be a real one. With it, it may be a
    snapshot, a model's file, or a run in the store that MLFLOW_TRACKING_URI names.
    """
    try:
        return locate(reference)
    except NoSuchRun as missing:
        fetch = fetch and bool(address.chosen_uri())
        if not fetch and not (address.has_store() and any(run.link for run in all_runs())):
            raise
        try:
            client = connect()
            with explained():
                named = _named(search(client, "tags.`zoo.id` != ''"), reference)
        except UserError:
            if fetch:
                raise
            raise missing from None
        here = [run for stored in named if (run := _folder_of(stored))]
        whole = list(filter(_is_fetchable, named))
        if len({run.folder for run in here}) > 1 or (fetch and not here and len(whole) > 1):
            ids = ", ".join(stored.info.run_id[:12] for stored in named[:8])
            problem = f"{reference!r} names several runs in MLflow: give an id ({ids})"
            raise NoSuchRun(problem) from None
        if not here and not (fetch and whole):
            raise
        return Location.of_folder(here[0].folder if here else _fetched(client, whole[0]))


def _is_fetchable(stored: Any) -> bool:
    return stored.info.lifecycle_stage == "active" and "zoo.synced" in stored.data.tags


def _named(ours: list[Any], reference: str) -> list[Any]:
    if reference == "latest":
        return list(filter(_is_fetchable, ours))[-1:]
    active = (stored for stored in ours if stored.info.lifecycle_stage == "active")
    by_id = (s for s in ours if s.info.run_id.startswith(reference))
    by_name = [stored for stored in active if stored.info.run_name == reference]
    return by_name or (list(by_id) if len(reference) >= SHORTEST_PREFIX else [])


def _folder_of(stored: Any) -> Run | None:
    twins = [run for run in all_runs() if run.record.id == stored.data.tags["zoo.id"]]
    return next((run for run in twins if not RunLocation.of(run).original(stored)), None)


def _fetched(client: Client, stored: Any) -> Path:
    info = stored.info
    name = re.sub(r"[^\w.-]+", "-", info.run_name).strip(".") or info.run_id

    def fill(folder: Path) -> None:
        with explained(), transferring():
            shutil.move(client.download_artifacts(info.run_id, RUN_ARTIFACT, folder), folder / name)

    key = cache.key_of(info.run_id, name, stored.data.tags["zoo.synced"])
    return cache.entry("downloads", key, fill) / name
