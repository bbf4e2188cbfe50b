"""Mending the absolute artifact paths in a database whose folder was moved or copied.

MLflow has no call for this, so it is the one place that touches its private schema.
"""

import contextlib
import re
import sqlite3
import time
from pathlib import Path

_OUR_RUNS = "SELECT run_uuid FROM tags WHERE key IN ('zoo.id', 'zoo.sweep')"
_OUR_EXPERIMENTS = "SELECT experiment_id FROM experiment_tags WHERE key = 'zoo.created'"
_OUR_PATHS = [
    ("experiments", "artifact_location", f"experiment_id IN ({_OUR_EXPERIMENTS})"),
    ("runs", "artifact_uri", f"run_uuid IN ({_OUR_RUNS})"),
    ("logged_models", "artifact_location", f"source_run_id IN ({_OUR_RUNS})"),
    ("model_versions", "storage_location", f"run_id IN ({_OUR_RUNS})"),
]
_UNDER_MLRUNS = re.compile(r"(?:file://)?(?:/|[A-Za-z]:).*[/\\]mlruns[/\\](\d+(?:[/\\].*)?)")


def repair_paths(database: Path) -> None:
    root = database.absolute().parent / "mlruns"
    with contextlib.closing(sqlite3.connect(database, timeout=30)) as connection:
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


def _moved(old: str, root: Path, table: str) -> str:
    match = _UNDER_MLRUNS.fullmatch(old)
    if not match:
        return old
    new = root / match[1].replace("\\", "/")
    # MLflow reads a bare path as if it were a URL.
    spelled = new.as_uri() if re.search("[%?#;]", str(new)) else str(new)
    if old == new.as_uri():
        return old
    # Files that stayed behind, as in another project's experiment, are still found where they are.
    stayed = table != "experiments" and Path(old).exists() and not new.exists()
    return old if stayed else spelled
