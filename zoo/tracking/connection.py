"""Opening the store: quietly, impatiently, and so that the local database is never half made."""

import contextlib
import logging
import os
import sqlite3
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock

from data_prep.errors import UserError
from data_prep.scratch import scratch_in
from zoo import backend
from zoo.tracking import address
from zoo.tracking.failures import explained
from zoo.tracking.relocation import repair_paths
from zoo.tracking.schema import check_schema

Client = Any  # an MlflowClient
Tell = Callable[[str], None]  # shows the user one line
_TIMEOUT = "MLFLOW_HTTP_REQUEST_TIMEOUT"
_TRANSFER_SECONDS = 600
_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # By default, one call to a dead server takes four minutes to fail.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    _TIMEOUT: "10",
}


def load_mlflow() -> Any:
    if not backend.is_installed("mlflow"):
        raise UserError("MLflow is not installed: run `pip install mlflow`")
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import mlflow

        if not address.is_server():
            import mlflow.store.tracking.sqlalchemy_store
    logging.getLogger("alembic").setLevel(logging.ERROR)
    return mlflow


def connect() -> Client:
    mlflow = load_mlflow()
    with explained():
        if registry_uri() != tracking_uri():
            check_schema(registry_uri())
        if address.chosen_uri():
            check_schema(tracking_uri())  # such a database may be shared with other tables
        else:
            with FileLock(f"{address.DATABASE}.lock"):
                if not _holds_anything(address.DATABASE):
                    _create_database()
                _check_database(address.DATABASE)
                check_schema(tracking_uri())
                repair_paths(address.DATABASE)
        return mlflow.MlflowClient(tracking_uri(), registry_uri())


def tracking_uri() -> str:
    # Relative, since a folder's name may hold characters that a database URL cannot.
    return address.chosen_uri() or f"sqlite:///{address.DATABASE}"


def registry_uri() -> str:
    return os.environ.get("MLFLOW_REGISTRY_URI") or tracking_uri()


@contextlib.contextmanager
def transferring() -> Iterator[None]:
    """Files get a longer time limit than calls: a server may answer only once it has stored one."""
    usual = os.environ[_TIMEOUT]
    longer = str(max(int(usual), _TRANSFER_SECONDS))
    os.environ[_TIMEOUT] = os.environ.get("MLFLOW_ARTIFACT_UPLOAD_DOWNLOAD_TIMEOUT", longer)
    try:
        yield
    finally:
        os.environ[_TIMEOUT] = usual


def _holds_anything(path: Path) -> bool:
    return os.path.isfile(path) and path.stat().st_size > 0


def _check_database(path: Path) -> None:
    """MLflow would retry a damaged file for minutes, and add its tables to a foreign one."""
    with contextlib.closing(sqlite3.connect(path, timeout=30)) as connection:
        connection.execute("SELECT count(*) FROM experiments")


def _create_database() -> None:
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    # The first opening takes seconds of migrations, and one cut short never opens again.
    with scratch_in(Path()) as scratch:
        draft = Path(scratch.name, address.DATABASE)
        store = SqlAlchemyStore(f"sqlite:///{draft.as_posix()}", "./mlruns")
        store.engine.dispose()  # Windows cannot move a file that is open
        draft.replace(address.DATABASE)
