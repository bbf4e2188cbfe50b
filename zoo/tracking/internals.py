"""All use of MLflow's private parts: its tables, its migrations and its caches.

MLflow has no call for any of this, so look here first when a new version breaks something.
"""

import contextlib
import functools
import os
import re
import sqlite3
import time
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from filelock import FileLock

from data_prep.errors import UserError
from data_prep.scratch import scratch_in
from zoo.tracking import address

DATABASES = ("sqlite", "postgresql", "mysql", "mssql")  # how their URIs begin
_ANOTHER_STORE = "set MLFLOW_TRACKING_URI to another store, such as sqlite:///zoo.db"
_OUR_RUNS = (
    "SELECT run_uuid FROM tags WHERE key IN ('zoo.id', 'zoo.sweep', 'zoo.auto_id', 'zoo.probe_id')"
)
_HOLDS_ONLY_OURS = f"""
    SELECT EXISTS ({_OUR_RUNS})
        AND NOT EXISTS (SELECT 1 FROM runs WHERE run_uuid NOT IN ({_OUR_RUNS}))
        AND NOT EXISTS (SELECT 1 FROM trace_info)
"""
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
_LISTING = f"""
    SELECT run_uuid, runs.name, runs.lifecycle_stage, experiments.name,
        (SELECT value FROM tags WHERE key = 'zoo.name' AND run_uuid = runs.run_uuid),
        (SELECT value FROM tags WHERE key = 'zoo.folder' AND run_uuid = runs.run_uuid)
    FROM runs JOIN experiments USING (experiment_id) WHERE run_uuid IN ({_OUR_RUNS})
"""
_last_opened: object = None


class ListedRun(NamedTuple):
    """One of our runs, as it is read straight from MLflow's tables."""

    run_id: str
    name: str
    first_name: str  # before any rename in MLflow
    is_active: bool
    experiment: str


def listed_runs() -> list[ListedRun] | None:
    """List our runs without importing MLflow, which takes seconds.

    Returns None unless the store is a file that SQLite can read.
    """
    file = address.sqlite_file(address.tracking_uri())
    if not file:
        return None
    try:
        uri = f"{file.absolute().as_uri()}?mode=ro"
        with contextlib.closing(sqlite3.connect(uri, timeout=2, uri=True)) as connection:
            rows = connection.execute(_LISTING).fetchall()
    except sqlite3.Error:
        return None
    return [
        ListedRun(
            run_id=run_id,
            name=name,
            first_name=first_name or PurePosixPath(folder or "").name,
            is_active=stage == "active",
            experiment=experiment,
        )
        for run_id, name, stage, experiment, first_name, folder in rows
    ]


def create_database() -> None:
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    # The first opening takes seconds of migrations, and one cut short never opens again.
    with scratch_in(Path()) as scratch:
        draft = Path(scratch.name, address.DATABASE)
        store = SqlAlchemyStore(f"sqlite:///{draft.as_posix()}", "./mlruns")
        store.engine.dispose()  # Windows cannot move a file that is open
        draft.replace(address.DATABASE)


def check_database() -> None:
    """Raise if the local database is damaged, or is not MLflow's.

    MLflow would retry a damaged file for minutes, and add its tables to a foreign one.
    """
    with _local_database() as connection:
        connection.execute("SELECT count(*) FROM experiments")


def check_schema(uri: str) -> None:
    """Refuse a database of another version of MLflow, or of another program.

    This only reads. A database that has none of MLflow's tables yet passes.
    """
    revision = schema_revision(uri)
    if revision is None:
        return
    import mlflow
    import sqlalchemy

    current, *older = _known_revisions()
    if revision == current:
        return
    shown = sqlalchemy.make_url(uri).render_as_string(hide_password=True)
    way_out = _ANOTHER_STORE
    if uri != os.environ.get("MLFLOW_TRACKING_URI") and uri in _registry_uris():
        way_out = "name another database for the registry"
    if revision in older:
        raise UserError(
            f"{shown} belongs to an older MLflow than {mlflow.__version__}, and is left as it is: "
            f"back it up and run `mlflow db upgrade {shown}`, after which the older one cannot "
            f"open it, or {way_out}"
        )
    raise UserError(
        f"{shown} belongs to another version of MLflow than {mlflow.__version__}, or to another "
        f"program, and is left as it is: {way_out}"
    )


def upgrade_if_ours(file: Path) -> Path | None:
    """Migrate an older MLflow's database if zoo alone has logged to it. Returns its backup."""
    uri = address.tracking_uri()
    if schema_revision(uri) not in _known_revisions()[1:] or not _holds_only_ours(file):
        return None
    import sqlalchemy
    from mlflow.store.db.utils import _upgrade_db

    with FileLock(f"{file}.lock"), _opened(file) as database:
        if schema_revision(uri) == _known_revisions()[0]:  # another process was first
            return None
        with scratch_in(Path()) as scratch:  # a migration that is cut short never opens again
            draft = Path(scratch.name, address.DATABASE)
            database.execute("VACUUM INTO ?", [str(draft)])
            draft_uri = f"sqlite:///{draft.as_posix()}"
            _upgrade_db(sqlalchemy.create_engine(draft_uri, poolclass=sqlalchemy.NullPool))
            backup = _back_up(database, file)
            with _opened(draft) as migrated:
                migrated.backup(database)  # in one transaction
    return backup


def schema_revision(uri: str) -> str | None:
    """The revision that Alembic has noted in the database at `uri`.

    It is "" for MLflow's tables without a revision, and None if `uri` has neither.
    """
    if not uri.startswith(DATABASES):
        return None
    import sqlalchemy
    from alembic.migration import MigrationContext
    from mlflow.store.tracking.dbmodels.initial_models import Base

    url = sqlalchemy.make_url(uri)
    is_file = url.get_backend_name() == "sqlite" and "uri" not in url.query
    if is_file and not os.path.exists(url.database or ""):
        return None  # connecting would make it
    with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).connect() as connection:
        if revisions := MigrationContext.configure(connection).get_current_heads():
            return " ".join(revisions)
        tables = sqlalchemy.inspect(connection).get_table_names()
    return "" if Base.metadata.tables.keys() & set(tables) else None


def forget_stale_stores() -> None:
    """Close MLflow's open stores if the database is no longer the file that it was.

    MLflow keeps stores open by URI, which after `os.chdir` or a move means another file.
    """
    global _last_opened
    file = address.sqlite_file(address.tracking_uri())
    inode = file.stat().st_ino if file and file.exists() else None
    opened = (os.getcwd(), file, inode)
    if opened == _last_opened or not (file or address.sqlite_file(address.registry_uri())):
        return
    from mlflow.store.model_registry.sqlalchemy_store import SqlAlchemyStore as Registry
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore as Tracking
    from mlflow.tracking._model_registry.registry import ModelRegistryStoreRegistry
    from mlflow.tracking._tracking_service.registry import TrackingStoreRegistry
    from mlflow.tracking._tracking_service.utils import _artifact_repos_cache

    TrackingStoreRegistry._get_store_with_resolved_uri.cache_clear()
    ModelRegistryStoreRegistry._get_store_with_resolved_uri.cache_clear()
    _artifact_repos_cache.clear()  # by run id, which a copy of a project shares
    for engines in (Tracking._engine_map, Registry._engine_map):
        for uri in list(engines):
            if address.sqlite_file(uri):  # a database in memory would be lost
                engines.pop(uri).dispose()
    _last_opened = opened


def overwrite_parameters(run_id: str, params: Mapping[str, str]) -> None:
    """Change a run's parameters in the database itself, and drop their `.resumed_N` copies."""
    import sqlalchemy
    from mlflow.store.tracking.dbmodels.models import SqlParam

    engine = sqlalchemy.create_engine(address.tracking_uri(), poolclass=sqlalchemy.NullPool)
    with engine.begin() as connection:
        for key, value in params.items():
            is_later = SqlParam.key.startswith(f"{key}.resumed_", autoescape=True)
            of_run = SqlParam.run_uuid == run_id
            connection.execute(sqlalchemy.delete(SqlParam).where(of_run, is_later))
            row = sqlalchemy.update(SqlParam).where(of_run, SqlParam.key == key)
            connection.execute(row.values(value=value))


def repair_paths() -> None:
    """Mend our artifact paths in the local database, as when its folder was moved or copied."""
    with _local_database() as connection:
        experiments = {str(number) for (number,) in connection.execute(_OUR_EXPERIMENTS)}
        repairs = []
        for table, (column, ours) in _OUR_PATHS.items():
            for (old,) in connection.execute(f"SELECT DISTINCT {column} FROM {table} WHERE {ours}"):
                if not old:
                    continue
                new = _repaired_path(old, table, experiments)
                if new != old:
                    repairs.append((table, old, new))
        if repairs:
            _back_up(connection, address.DATABASE)
            _change_paths(connection, repairs)


def write_directly(table: str, location: str) -> None:
    """Point one of our runs or models at the folder where the UI's server would put its files.

    In an experiment that was made in the UI, they could otherwise only be written through it.
    """
    if address.chosen_uri() or not re.match(rf"{address.PROXIED}\d", location):
        return
    path = Path("mlartifacts", location.removeprefix(address.PROXIED)).absolute()
    with _local_database() as connection:
        _change_paths(connection, [(table, location, _as_location(path))])


def _local_database() -> contextlib.closing[sqlite3.Connection]:
    return _opened(address.DATABASE)


def _opened(file: Path) -> contextlib.closing[sqlite3.Connection]:
    return contextlib.closing(sqlite3.connect(file, timeout=30))


def _back_up(database: sqlite3.Connection, file: Path) -> Path:
    backup = Path(f"{file}.backup-{time.time_ns()}")
    database.execute("VACUUM INTO ?", [str(backup)])
    return backup


def _holds_only_ours(file: Path) -> bool:
    try:
        with _opened(file) as database:
            return bool(database.execute(_HOLDS_ONLY_OURS).fetchone()[0])
    except sqlite3.OperationalError:  # it lacks a table that every MLflow which zoo has used has
        return False


@functools.cache
def _known_revisions() -> list[str]:
    """The installed MLflow's migrations, the latest first."""
    from alembic.script import ScriptDirectory
    from mlflow.store.db.utils import _get_alembic_config

    migrations = ScriptDirectory.from_config(_get_alembic_config(""))
    return [migration.revision for migration in migrations.walk_revisions()]


def _change_paths(connection: sqlite3.Connection, changes: list[tuple[str, str, str]]) -> None:
    with connection:
        for table, old, new in changes:
            column, ours = _OUR_PATHS[table]
            statement = f"UPDATE {table} SET {column} = ? WHERE {column} = ? AND {ours}"
            connection.execute(statement, [new, old])


def _repaired_path(old: str, table: str, our_experiments: set[str]) -> str:
    """Where an artifact path should point now, which is `old` if it needs no repair."""
    match = _UNDER_ROOT.fullmatch(old)
    if not match:
        return old
    relative_path, experiment_id = match.groups()
    new = Path.cwd() / relative_path.replace("\\", "/")
    if old == new.as_uri():
        return old
    if table == "experiments" or new.exists() or Path(old) == new:
        return _as_location(new)
    # Files that stayed behind are still found where they are, and those of another's experiment
    # may be on a disk that is only out of reach just now.
    if Path(old).exists() or experiment_id not in our_experiments:
        return old
    return _as_location(new)


def _as_location(path: Path) -> str:
    # MLflow reads a bare path as if it were a URL.
    return path.as_uri() if re.search("[%?#;]", str(path)) else str(path)


def _registry_uris() -> list[str | None]:
    return [os.environ.get(name) for name in ("MLFLOW_REGISTRY_URI", "MLFLOW_REGISTRY_STORE_URI")]
