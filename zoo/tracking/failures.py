"""Turning what MLflow and the libraries under it raise into one line, with the way out."""

import contextlib
import sqlite3
from collections.abc import Iterator

from data_prep.errors import UserError
from zoo.tracking import address

# Their errors are about the store. Any other is a fault of ours, and keeps its traceback.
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


@contextlib.contextmanager
def explained() -> Iterator[None]:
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
        said = " ".join(str(error).split()).replace(address.chosen_uri() or store, store)
        for signs, cause in _CAUSES.items():
            if any(sign in said for sign in signs):
                raise UserError(f"{store} {cause}") from None
        if any(sign in said for sign in ("timeout", "timed out", "Max retries", "Connection")):
            raise Unreachable(f"MLflow at {store} failed (it does not answer)") from None
        raise UserError(f"MLflow at {store} failed ({said[:200]})") from None
