"""Opening the store: quietly, impatiently, and so that the local database is never half made."""

import contextlib
import logging
import os
import sqlite3
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock

from data_prep.errors import UserError
from zoo import backend
from zoo.tracking import address
from zoo.tracking.relocation import repair_paths

Client = Any  # an MlflowClient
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


class Unreachable(UserError):
    """The store did not take a call. Nothing is lost: the run folder still has it."""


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
        if not address.chosen_uri():
            with FileLock(f"{address.DATABASE}.lock"):
                if not address.DATABASE.exists():
                    _create_database()
                repair_paths(address.DATABASE)
        return mlflow.MlflowClient(tracking_uri(), tracking_uri())


def tracking_uri() -> str:
    # Relative, since a folder's name may hold characters that a database URL cannot.
    return address.chosen_uri() or f"sqlite:///{address.DATABASE}"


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


@contextlib.contextmanager
def explained() -> Iterator[None]:
    """Turns what MLflow and the libraries under it raise into one line."""
    from mlflow.exceptions import MlflowException
    from requests import RequestException
    from sqlalchemy.exc import SQLAlchemyError

    try:
        yield
    except (MlflowException, RequestException, SQLAlchemyError, sqlite3.Error) as error:
        said = " ".join(str(error).split()).replace(tracking_uri(), address.store_name())
        if "out-of-date database schema" in said:
            raise UserError(
                f"{address.store_name()} belongs to another version of MLflow: back it up and run "
                "`mlflow db upgrade URI`, or move it away and `zoo sync` to fill a new one"
            ) from None
        if any(sign in said for sign in ("timeout", "timed out", "Max retries", "Connection")):
            said = "it does not answer"
        raise Unreachable(f"MLflow at {address.store_name()} failed ({said[:200]})") from None


def _create_database() -> None:
    import mlflow

    # The first opening takes seconds of migrations, and one cut short never opens again.
    draft, whole = (Path(f"{address.DATABASE}.{ending}") for ending in ("draft", "whole"))
    try:
        for stale in [*Path().glob(f"{draft}*"), whole]:
            stale.unlink(missing_ok=True)
        mlflow.MlflowClient(f"sqlite:///{draft}").search_experiments()
        with contextlib.closing(sqlite3.connect(draft)) as source:
            source.execute("VACUUM INTO ?", [str(whole)])
        whole.replace(address.DATABASE)
    finally:
        for stale in Path().glob(f"{draft}*"):
            stale.unlink()
