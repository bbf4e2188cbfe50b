"""Mending artifact paths in the local database, as when its folder was moved or copied.

MLflow has no call for this, so it touches the private schema.
"""

import contextlib
import re
import sqlite3
import time
from pathlib import Path

from zoo.tracking import address

_OUR_RUNS = "SELECT run_uuid FROM tags WHERE key IN ('zoo.id', 'zoo.sweep')"
_OUR_EXPERIMENTS = "SELECT experiment_id FROM experiment_tags WHERE key = 'zoo.created'"
_OUR_PATHS = [
    ("experiments", "artifact_location", f"experiment_id IN ({_OUR_EXPERIMENTS})"),
    ("runs", "artifact_uri", f"run_uuid IN ({_OUR_RUNS})"),
    ("logged_models", "artifact_location", f"source_run_id IN ({_OUR_RUNS})"),
    ("model_versions", "storage_location", f"run_id IN ({_OUR_RUNS})"),
]
_UNDER_ROOT = re.compile(
    r"(?:file://)?(?:/|[A-Za-z]:).*[/\\]((?:mlruns|mlartifacts)[/\\]\d+(?:[/\\].*)?)"
)
_PROXIED = "mlflow-artifacts:/"


def repair_paths(database: Path) -> None:
    root = database.absolute().parent
    with contextlib.closing(sqlite3.connect(database, timeout=30)) as connection:
        tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
        if not tables >= {table for table, _, _ in _OUR_PATHS}:
            return  # an older MLflow's, which opening it upgrades or refuses
        repairs = [
            (f"UPDATE {table} SET {column} = ? WHERE {column} = ? AND {ours}", new, old)
            for table, column, ours in _OUR_PATHS
            for (old,) in connection.execute(f"SELECT DISTINCT {column} FROM {table} WHERE {ours}")
            if (new := _moved(old or "", root, table)) != (old or "")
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
    (column,) = (column for name, column, _ in _OUR_PATHS if name == table)
    statement = f"UPDATE {table} SET {column} = ? WHERE {column} = ?"
    with contextlib.closing(sqlite3.connect(address.DATABASE, timeout=30)) as database, database:
        database.execute(statement, [_spelled(path), location])


def _moved(old: str, root: Path, table: str) -> str:
    match = _UNDER_ROOT.fullmatch(old)
    if not match:
        return old
    new = root / match[1].replace("\\", "/")
    if old == new.as_uri():
        return old
    # Files that stayed behind, as in another project's experiment, are still found where they are.
    stayed = table != "experiments" and Path(old).exists() and not new.exists()
    return old if stayed else _spelled(new)


def _spelled(path: Path) -> str:
    # MLflow reads a bare path as if it were a URL.
    return path.as_uri() if re.search("[%?#;]", str(path)) else str(path)
