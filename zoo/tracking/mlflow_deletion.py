"""Deleting a folder's run in MLflow: at once or, if the store is out of reach, later."""

from dataclasses import asdict
from pathlib import Path

from data_prep import cache
from data_prep.errors import UserError
from zoo.store.files import read_json, write_json
from zoo.store.run import RUNS, Run
from zoo.tracking import address
from zoo.tracking.connection import Client, Tell, connect
from zoo.tracking.failures import explained
from zoo.tracking.lookup import find_stored
from zoo.tracking.ownership import RunLocation


def delete_in_mlflow(run: Run, tell: Tell) -> None:
    """Call this while the folder is still there. It never fails for want of MLflow."""
    link, location = run.link, RunLocation.of(run)
    if not link:
        return
    if address.has_store():
        try:
            _delete(connect(), location, link, tell)
        except UserError as error:
            _defer(address.store_name(), location, link)
            tell(f"{error}. A later `zoo sync` deletes {run.name} there.")
    if (store := link.get("store")) not in (None, address.store_name(), str(address.DATABASE)):
        _defer(store, location, link)
        tell(f"{run.name} is in MLflow at {store}: a `zoo sync` with that store deletes it there.")


def deferred_deletions() -> list[Path]:
    """The notes of the runs that the present store has yet to delete."""
    return sorted(RUNS.glob(f".delete-in-mlflow-{cache.key_of(address.store_name())}-*.json"))


def finish_deletions(client: Client, tell: Tell) -> None:
    for path in deferred_deletions():
        try:
            note = read_json(path)
            location, link = RunLocation(**note["place"]), dict(note["link"])
        except (KeyError, TypeError, ValueError):
            continue  # another process has just dealt with it, or it is not ours
        if _delete(client, location, link, tell):
            tell(f"{Path(location.path).name}, deleted here earlier, is now deleted in MLflow too.")
        path.unlink(missing_ok=True)


def _defer(store: str, location: RunLocation, link: dict[str, str]) -> None:
    RUNS.mkdir(exist_ok=True)
    name = f".delete-in-mlflow-{cache.key_of(store)}-{cache.key_of(asdict(location))}.json"
    write_json(RUNS / name, {"place": asdict(location), "link": link})


def _delete(client: Client, location: RunLocation, link: dict[str, str], tell: Tell) -> bool:
    with explained():
        stored = find_stored(client, location, link)
        if not stored or stored.info.lifecycle_stage == "deleted":
            return False
        name = Path(location.path).name
        if original := location.original(stored):
            tell(f"{name} is a copy of {original.handle}, whose run stays in MLflow.")
        elif location.may_be_elsewhere(stored):
            tell(f"MLflow has {name} from another folder, so it stays there: delete it in the UI.")
        else:
            client.delete_run(stored.info.run_id)
            return True
    return False
