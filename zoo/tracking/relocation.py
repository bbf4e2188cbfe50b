"""Mending artifact paths in the local database, as when its folder was moved or copied.

MLflow has no call for this, so it touches the private schema.
"""

import contextlib
import re
import sqlite3
import time
from pathlib import Path

from zoo.tracking import address

_OUR_RUNS = "SELECT run_uuid FROM tags WHERE key IN ('zoo.id', 'zoo.sweep', 'zoo.probe_id')"
_OUR_EXPERIMENTS = "SELECT experiment_id FROM experiment_tags WHERE key = 'zoo.created'"
# Not by their run, to which a user may have logged a model of their own.
_OUR_MODELS = (
    "SELECT model_id FROM logged_model_tags WHERE tag_key = 'zoo.model_weights' "
    "UNION SELECT value FROM tags WHERE key = 'zoo.model_id'"
)
_OUR_PATHS = {  # by table: the column, and which rows are ours
    "experiments": ("artifact_location", f"experiment_id IN ({_OUR_EXPERIMENTS})"),
    "runs": ("artifact_uri", f"run_uuid IN ({_OUR_RUNS})"),
    "logged_models": ("artifact_location", f"model_id IN ({_OUR_MODELS})"),
    "model_versions": (
        "storage_location",
        f"EXISTS (SELECT 1 FROM ({_OUR_MODELS}) WHERE instr(storage_location, model_id))",
    ),
}
_UNDER_ROOT = re.compile(
    r"(?:file:(?://)?)?(?:/|[A-Za-z]:).*[/\\]((?:mlruns|mlartifacts)[/\\](\d+)(?:[/\\].*)?)"
)
_PROXIED = "mlflow-artifacts:/"


def repair_paths(database: Path) -> None:
    root = database.absolute().parent
    with contextlib.closing(sqlite3.connect(database, timeout=30)) as connection:
        experiments = {str(number) for (number,) in connection.execute(_OUR_EXPERIMENTS)}
        repairs = [
            (f"UPDATE {table} SET {column} = ? WHERE {column} = ? AND {ours}", new, old)
            for table, (column, ours) in _OUR_PATHS.items()
            for (old,) in connection.execute(f"SELECT DISTINCT {column} FROM {table} WHERE {ours}")
            if (new := _moved(old or "", root, table, experiments)) != (old or "")
        ]
        if repairs:
            connection.execute("VACUUM INTO ?", [f"{database}.backup-{time.time_ns()}"])
            with connection:
                for statement, new, old in repairs:
                    connection.execute(statement, [new, old])


def write_directly(table: str, location: str) -> None:
    """Point one of our runs or models at the folder where the UI's server would put its files.

    In an experiment that was made in the UI, they could otherwise only be written through it.
    """
    if address.chosen_uri() or not re.match(rf"{_PROXIED}\d", location):
        return
    path = Path("mlartifacts", location.removeprefix(_PROXIED)).absolute()
    column, ours = _OUR_PATHS[table]
    statement = f"UPDATE {table} SET {column} = ? WHERE {column} = ? AND {ours}"
    with contextlib.closing(sqlite3.connect(address.DATABASE, timeout=30)) as database, database:
        database.execute(statement, [_spelled(path), location])


def _moved(old: str, root: Path, table: str, our_experiments: set[str]) -> str:
    match = _UNDER_ROOT.fullmatch(old)
    if not match:
        return old
    new = root / match[1].replace("\\", "/")
    if old == new.as_uri():
        return old
    if table == "experiments" or new.exists() or Path(old) == new:
        return _spelled(new)
    # Files that stayed behind are still found where they are, and those of another's experiment
    # may be on a disk that is only out of reach just now.
    return old if Path(old).exists() or match[2] not in our_experiments else _spelled(new)


def _spelled(path: Path) -> str:
    # MLflow reads a bare path as if it were a URL.
    return path.as_uri() if re.search("[%?#;]", str(path)) else str(path)
