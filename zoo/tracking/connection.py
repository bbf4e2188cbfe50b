"""Connecting to MLflow: quietly, with short time limits, and with one line for each failure."""

import contextlib
import errno
import logging
import os
import sqlite3
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from filelock import FileLock

from data_prep.errors import UserError
from zoo import backend
from zoo.store.full_disk import full_disk_advice
from zoo.terminal.formatting import escape_controls
from zoo.tracking import address, internals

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
# Errors from these are about the store. Any other is our fault, and keeps its traceback.
_LIBRARIES = "azure boto3 botocore databricks google mlflow requests sqlalchemy urllib3"
_PACKAGES = {
    "MySQLdb": "mysqlclient",
    "azure": "azure-storage-blob azure-identity",
    "botocore": "boto3",
    "google": "google-cloud-storage",
    "psycopg": "psycopg-binary psycopg",
    "psycopg2": "psycopg2-binary",
}
_REFILL = "move it away and `zoo sync` to fill a new one"
_CAUSES = {
    ("disk image is malformed", "is not a database", "no such table: experiments"): (
        f"is damaged, or is not MLflow's database: restore it from a copy, or {_REFILL}"
    ),
    ("filesystem tracking backend", "filesystem model registry backend"): (
        "is a folder, and MLflow now keeps runs in a database: unset MLFLOW_TRACKING_URI to use "
        "mlflow.db; `mlflow migrate-filestore` moves the folder's runs into one"
    ),
    ("got unsupported URI",): (
        "is neither a server nor a database: set MLFLOW_TRACKING_URI to http://HOST:PORT or "
        "sqlite:///FILE, or unset it"
    ),
    ("When an mlflow-artifacts URI was supplied",): (
        "has this experiment's files on a server: set MLFLOW_TRACKING_URI to that server's address"
    ),
}


class Unreachable(UserError):
    """The store does not answer. Nothing is lost: the run folder still has it all."""


def _to_standard_error(line: str) -> None:
    print(escape_controls(line), file=sys.stderr)


def load_mlflow() -> Any:
    if not backend.is_installed("mlflow"):
        raise UserError("MLflow is not installed: run `pip install .` in the project")
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import mlflow

        if not address.is_server():
            import mlflow.store.tracking.sqlalchemy_store
    logging.getLogger("alembic").setLevel(logging.ERROR)
    return mlflow


def connect(tell: Tell = _to_standard_error) -> Client:
    """Return a client for the store, after making, upgrading or checking its database."""
    mlflow = load_mlflow()
    tracking = address.tracking_uri()
    registry = address.registry_uri()
    with explained():
        file = address.sqlite_file(tracking)
        if file and address.is_database_here():
            backup = internals.upgrade_if_ours(file)
            if backup:
                version = mlflow.__version__
                tell(f"{file} is upgraded to MLflow {version}. {backup} has it as it was.")
        if registry != tracking:
            internals.check_schema(registry)
        if address.chosen_uri():
            internals.check_schema(tracking)  # such a database may be shared with other tables
        else:
            with FileLock(f"{address.DATABASE}.lock"):
                if not address.has_store():
                    internals.create_database()
                internals.check_database()
                internals.check_schema(tracking)
                internals.repair_paths()
        internals.forget_stale_stores()
        return mlflow.MlflowClient(tracking, registry)


def describe_store() -> str:
    """One line on where the store is and what it holds. Asking never creates a store."""
    if not address.chosen_uri() and not address.has_store():
        return f"{address.DATABASE.absolute()}, which the first run makes"
    try:
        load_mlflow()
        with explained():
            uri = address.chosen_uri() or ""
            if uri.startswith(internals.DATABASES) and internals.schema_revision(uri) is None:
                internals.check_schema(address.registry_uri())
                return f"{address.store_name()}, where the first run makes MLflow's tables"
            first_page = connect().search_experiments()
            more = " or more" if first_page.token else ""
            return f"{address.store_name()}, {len(first_page)}{more} experiments"
    except UserError as error:
        return str(error)


@contextlib.contextmanager
def transferring() -> Iterator[None]:
    """Allow more time while files are sent: a server may answer only once it has stored one."""
    usual = os.environ[_TIMEOUT]
    longer = str(max(int(usual), _TRANSFER_SECONDS))
    os.environ[_TIMEOUT] = os.environ.get("MLFLOW_ARTIFACT_UPLOAD_DOWNLOAD_TIMEOUT", longer)
    try:
        yield
    finally:
        os.environ[_TIMEOUT] = usual


@contextlib.contextmanager
def explained() -> Iterator[None]:
    """Turn an error from MLflow or a storage library into a `UserError` with a way out."""
    store = address.store_name()
    try:
        yield
    except ModuleNotFoundError as error:
        module = (error.name or "").partition(".")[0]
        raise UserError(
            f"MLflow at {store} needs a package that is not installed: run "
            f"`pip install {_PACKAGES.get(module, module)}`"
        ) from None
    except Exception as error:
        library = type(error).__module__.partition(".")[0]
        if library not in _LIBRARIES.split() and not isinstance(error, sqlite3.Error):
            raise
        message = " ".join(str(error).split()).replace(address.chosen_uri() or store, store)
        for signs, cause in _CAUSES.items():
            if any(sign in message for sign in signs):
                raise UserError(f"{store} {cause}") from None
        file = address.sqlite_file(address.tracking_uri())
        if file and "database or disk is full" in message:
            advice = full_disk_advice(OSError(errno.ENOSPC, message, str(file)))
            raise UserError(f"{store} cannot grow: {advice}") from None
        if any(sign in message for sign in ("timeout", "timed out", "Max retries", "Connection")):
            raise Unreachable(f"MLflow at {store} failed (it does not answer)") from None
        raise UserError(f"MLflow at {store} failed ({message[:200]})") from None
