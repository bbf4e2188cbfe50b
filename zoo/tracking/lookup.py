"""Finding our runs in the store, also by names given there, and fetching one from elsewhere."""

import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from data_prep import cache
from data_prep.errors import UserError
from zoo.store.files import read_json
from zoo.store.lookup import SHORTEST_PREFIX, Location, NoSuchRun, locate
from zoo.store.run import RUNS, Run, all_runs
from zoo.tracking import address, internals
from zoo.tracking.connection import Client, Tell, connect, explained, transferring
from zoo.tracking.ownership import RunLocation
from zoo.tracking.searches import search, search_in

RUN_ARTIFACT = "run"
REPLACED_BY = "zoo.replaced_by"
FIRST_NAME = "zoo.name"
_OURS = "tags.`zoo.id` != ''"


def stored_run(client: Client, run: Run) -> Any | None:
    """The MLflow run that mirrors `run` or its original, deleted or not."""
    return find_stored(client, RunLocation.of(run), run.mlflow_link)


def find_stored(client: Client, location: RunLocation, link: Mapping[str, Any]) -> Any | None:
    """The MLflow run of a folder: the one that its link names, or else one with its id."""
    from mlflow.exceptions import MlflowException

    if link.get("store") == address.store_name() and "run_id" in link:
        try:
            stored = client.get_run(link["run_id"])
            if REPLACED_BY not in stored.data.tags:
                return stored
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
    found = search(client, f"tags.`zoo.id` = '{location.id}'")
    found = [stored for stored in found if REPLACED_BY not in stored.data.tags]
    return max(found, key=location.is_named_by, default=None)


def resolve(reference: str, fetch: bool = True) -> Location:
    """Find a run in this folder, by its own name or by one that it was given in MLflow's UI.

    Without `fetch`, the run is to be changed, and so must be a real one. With it, it may be a
    snapshot, a model's file, or a run in the store that MLFLOW_TRACKING_URI names.
    """
    try:
        found = locate(reference)
    except NoSuchRun:
        if folder := _folder_in_mlflow(reference, fetch and bool(address.chosen_uri())):
            return Location.of_folder(folder)
        raise
    if found.name == reference and found.kind in ("run", "snapshot"):
        _refuse_if_ambiguous(found.path)
    return found


def runs_in(experiment: str, runs: Sequence[Run], tell: Tell) -> list[Run]:
    """The runs that asked for this experiment, or whose experiment now has this name."""
    asked = [run for run in runs if run.record.experiment == experiment]
    sent = [run for run in runs if address.was_sent(run)]
    ids = set()
    listed = internals.listed_runs()
    if listed is not None:
        ids = {one.run_id for one in listed if one.experiment == experiment}
    elif sent and not asked and address.has_store():  # asking takes seconds
        try:
            ids = _ids_in(connect(), experiment)
        except UserError as error:
            tell(f"{error}, so experiments go by the names that their runs asked for.")
    chosen = {*asked, *(run for run in sent if run.mlflow_link.get("run_id") in ids)}
    return [run for run in runs if run in chosen]


def new_name(stored: Any, run: Run) -> str | None:
    """The name that a user has given an active run in MLflow, if any."""
    first_name = stored.data.tags.get(FIRST_NAME, run.name)
    if stored.info.lifecycle_stage == "active" and stored.info.run_name != first_name:
        return str(stored.info.run_name)
    return None


def _ids_in(client: Client, experiment: str) -> set[str]:
    with explained():
        found = client.get_experiment_by_name(experiment)
        if not found:
            return set()
        runs = search_in(client, [found.experiment_id], _OURS, deleted_too=True)
        return {stored.info.run_id for stored in runs}


def _refuse_if_ambiguous(folder: Path) -> None:
    """Refuse a folder's name if another run here has been renamed to it in MLflow."""
    name = folder.name
    ids = _ids_renamed_to(name)
    if not ids:
        return
    other_ids = ids - {read_json(folder / "mlflow.json").get("run_id")}
    if not other_ids:
        return
    for other in all_runs():
        if other.mlflow_link.get("run_id") in other_ids:
            own = RUNS / name if folder.parent == RUNS.absolute() else f"./{name}"
            raise UserError(
                f"{name!r} names two runs, since {other.name} was renamed so in MLflow: write "
                f"{own} or {RUNS / other.name}, or rename it again"
            )


def _ids_renamed_to(name: str) -> set[str]:
    """The ids of the MLflow runs that a user has given this name.

    Every use of a run comes through here, so a server is not asked: the last sync tells.
    """
    listed = internals.listed_runs()
    if listed is not None:
        named = (one for one in listed if one.is_active and one.name == name)
        return {one.run_id for one in named if one.first_name != name}
    if not address.chosen_uri():
        return set()
    links = map(read_json, RUNS.glob("*/mlflow.json"))
    renamed = (link for link in links if link.get("new_name") == name)
    return {link["run_id"] for link in renamed if link["store"] == address.store_name()}


def _folder_in_mlflow(reference: str, fetch: bool) -> Path | None:
    """The folder of the run that MLflow knows by this name or id. `fetch` may download it."""
    if not address.has_store() or not (fetch or any(run.mlflow_link for run in all_runs())):
        return None
    listed = None if fetch and reference == "latest" else internals.listed_runs()
    if listed is not None and not any(
        one.name == reference or one.run_id.startswith(reference) for one in listed
    ):
        return None  # so that a slip of the finger does not wait for MLflow to load
    try:
        client = connect()
        with explained():
            named = _named(search(client, _OURS), reference)
    except UserError:
        if fetch:
            raise
        return None
    here = [run for run in map(_local_run, named) if run]
    fetchable = []
    if fetch and not here:
        fetchable = [stored for stored in named if _is_fetchable(stored)]
    if len({run.folder for run in here}) > 1 or len(fetchable) > 1:
        ids = ", ".join(stored.info.run_id[:12] for stored in named[:8])
        raise NoSuchRun(f"{reference!r} names several runs in MLflow: give an id ({ids})")
    if here:
        return here[0].folder
    return _fetched(client, fetchable[0]) if fetchable else None


def _is_fetchable(stored: Any) -> bool:
    return stored.info.lifecycle_stage == "active" and "zoo.synced" in stored.data.tags


def _named(ours: list[Any], reference: str) -> list[Any]:
    """The MLflow runs that `reference` may mean: the latest, by name, or else by id."""
    if reference == "latest":
        return [stored for stored in ours if _is_fetchable(stored)][-1:]
    active = (stored for stored in ours if stored.info.lifecycle_stage == "active")
    by_name = [stored for stored in active if stored.info.run_name == reference]
    if by_name or len(reference) < SHORTEST_PREFIX:
        return by_name
    return [stored for stored in ours if stored.info.run_id.startswith(reference)]


def _local_run(stored: Any) -> Run | None:
    """The run in the working folder that `stored` mirrors, and never a copy of it."""
    twins = [run for run in all_runs() if run.record.id == stored.data.tags["zoo.id"]]
    return next((run for run in twins if not RunLocation.of(run).original(stored)), None)


def _fetched(client: Client, stored: Any) -> Path:
    """Download a run's folder into the cache, unless it is there already."""
    info = stored.info
    name = re.sub(r"[^\w.-]+", "-", info.run_name).strip(".") or info.run_id

    def fill(folder: Path) -> None:
        with explained(), transferring():
            shutil.move(client.download_artifacts(info.run_id, RUN_ARTIFACT, folder), folder / name)

    key = cache.key_of(info.run_id, name, stored.data.tags["zoo.synced"])
    return cache.entry("downloads", key, fill) / name
