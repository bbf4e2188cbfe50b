"""MLflow's own server, kept light and on loopback.

It runs in a process that ends when its standard input closes. That happens however `zoo ui` ends,
so even a kill leaves no server behind.
"""

import contextlib
import importlib
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from http.client import HTTPConnection, HTTPException
from typing import Any

import psutil

from data_prep.errors import UserError
from zoo.store.files import write_json
from zoo.tracking import address
from zoo.tracking.connection import registry_uri, tracking_uri
from zoo.tracking.failures import explained
from zoo.tracking.schema import check_schema

_HOST = "127.0.0.1"
_PORTS_TRIED = 50
_START_SECONDS = 120
_GRACE_SECONDS = 5


@contextlib.contextmanager
def serving(wanted_port: int) -> Iterator[tuple["subprocess.Popen[bytes]", int]]:
    """The server, once it answers, and its port: the first free one from `wanted_port` on."""
    port = _free_port(wanted_port)
    command = [sys.executable, "-P", "-m", __name__, "--workers", "1"]
    command += ["--host", _HOST, "--port", str(port)]
    # The job runner is ten processes and 2 GB that nothing here uses.
    environment = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", **os.environ}
    environment["MLFLOW_BACKEND_STORE_URI"] = tracking_uri()
    environment.setdefault("MLFLOW_REGISTRY_STORE_URI", registry_uri())
    with explained():  # the server opens this one too
        check_schema(environment["MLFLOW_REGISTRY_STORE_URI"])
    with tempfile.TemporaryFile() as log:
        streams: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": log, "stderr": log}
        server = subprocess.Popen(command, env=environment, start_new_session=True, **streams)
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not _answers(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    cause = log.read().decode(errors="replace").strip().rpartition("\n")[2]
                    raise UserError(f"MLflow's server did not start: {cause}")
                time.sleep(0.2)
            if address.ui_note() or not address.UI_NOTE.exists():
                write_json(address.UI_NOTE, {"pid": os.getpid(), "port": port})
            yield server, port
        finally:
            if address.ui_note().get("pid") == os.getpid():
                address.UI_NOTE.unlink()
            server.communicate()  # which closes its input


def _free_port(first: int) -> int:
    for port in range(first, min(first + _PORTS_TRIED, 1 << 16)):
        with contextlib.suppress(OSError), socket.create_server((_HOST, port)) as probe:
            return int(probe.getsockname()[1])
    raise UserError(f"no port is free from {first} on: choose another with --port")


def _answers(port: int) -> bool:
    try:
        with contextlib.closing(HTTPConnection(_HOST, port, timeout=2)) as connection:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
    except (HTTPException, OSError):
        return False


def _end_with_input() -> None:
    os.read(0, 1)
    workers = psutil.Process().children(recursive=True)
    for stop in (psutil.Process.terminate, psutil.Process.kill):
        for worker in workers:
            with contextlib.suppress(psutil.NoSuchProcess):
                stop(worker)
        workers = psutil.wait_procs(workers, _GRACE_SECONDS)[1]
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_end_with_input, daemon=True).start()
    importlib.import_module("mlflow.cli").server()
