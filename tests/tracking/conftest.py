"""Stores to track into. The `server` is a real process that proxies artifacts."""

import contextlib
import shutil

import pytest

from tests.helpers import client_for, mlflow_process
from zoo.tracking import connection, internals, sync


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    folder = tmp_path_factory.mktemp("empty")
    with contextlib.chdir(folder):
        connection.load_mlflow()
        internals.create_database()
    return folder / "mlflow.db"


@pytest.fixture(scope="package")
def server_url(tmp_path_factory, empty_database):
    folder = tmp_path_factory.mktemp("server")
    shutil.copy(empty_database, folder)
    with mlflow_process("server", "--workers", "1", cwd=folder) as (url, _):
        yield url


@pytest.fixture
def server(server_url, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server_url)
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "120")
    return client_for(uri=server_url)


@pytest.fixture
def database(empty_database):
    shutil.copy(empty_database, ".")
    return client_for()


@pytest.fixture(params=["database", pytest.param("server", marks=pytest.mark.long)])
def store(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def no_models(monkeypatch):
    """Log no models, since exporting one takes most of a sync's time."""
    monkeypatch.setattr(sync, "log_model", lambda *_: None)
