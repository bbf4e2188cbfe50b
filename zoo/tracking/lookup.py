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
        found = locate(reference)
    except NoSuchRun:
        if folder := _folder_in_mlflow(reference, fetch and bool(address.chosen_uri())):
            return Location.of_folder(folder)
        raise
    if found.name == reference and found.kind in ("run", "snapshot"):
        _refuse_if_renamed_so(found.path)
    return found


def runs_in(experiment: str, runs: Sequence[Run], tell: Tell) -> list[Run]:
    """Those that asked for that experiment, and those whose experiment now has that name."""
    asked = [run for run in runs if run.record.experiment == experiment]
    sent = [*filter(address.was_sent, runs)]
    ids = set()
    if (listed := internals.listed_runs()) is not None:
        ids = {one.run_id for one in listed if one.experiment == experiment}
    elif sent and not asked and address.has_store():  # asking takes seconds
        try:
            ids = _ids_in(connect(), experiment)
        except UserError as error:
            tell(f"{error}, so experiments go by the names that their runs asked for.")
    chosen = {*asked, *(run for run in sent if run.link.get("run_id") in ids)}
    return [run for run in runs if run in chosen]


def new_name(stored: Any, run: Run) -> str | None:
    """The name that an active run was given in MLflow, if any."""
    info, first = stored.info, stored.data.tags.get(FIRST_NAME, run.name)
    return info.run_name if info.lifecycle_stage == "active" and info.run_name != first else None


def _ids_in(client: Client, experiment: str) -> set[str]:
    with explained():
        if not (found := client.get_experiment_by_name(experiment)):
            return set()
        runs = search_in(client, [found.experiment_id], _OURS, deleted_too=True)
        return {stored.info.run_id for stored in runs}


def _refuse_if_renamed_so(folder: Path) -> None:
    """Every use of a run comes through here, so a server is not asked: the last sync tells."""
    name = folder.name
    if (listed := internals.listed_runs()) is not None:
        ids = {one.run_id for one in listed if one.is_active and one.first_name != name == one.name}
    elif address.chosen_uri():
        links = map(read_json, RUNS.glob("*/mlflow.json"))
        renamed = (link for link in links if link.get("new_name") == name)
        ids = {link["run_id"] for link in renamed if link["store"] == address.store_name()}
    else:
        return
    if ids and (others := ids - {read_json(folder / "mlflow.json").get("run_id")}):
        for other in [run for run in all_runs() if run.link.get("run_id") in others][:1]:
            own = RUNS / name if folder.parent == RUNS.absolute() else f"./{name}"
            raise UserError(
                f"{name!r} names two runs, since {other.name} was renamed so in MLflow: write "
                f"{own} or {RUNS / other.name}, or rename it again"
            )


def _folder_in_mlflow(reference: str, fetch: bool) -> Path | None:
    if not address.has_store() or not (fetch or any(run.link for run in all_runs())):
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
    here = [run for stored in named if (run := _folder_of(stored))]
    whole = list(filter(_is_fetchable, named)) if fetch and not here else []
    if len({run.folder for run in here}) > 1 or len(whole) > 1:
        ids = ", ".join(stored.info.run_id[:12] for stored in named[:8])
        raise NoSuchRun(f"{reference!r} names several runs in MLflow: give an id ({ids})")
    if here:
        return here[0].folder
    return _fetched(client, whole[0]) if whole else None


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
