"""`zoo ui`: running MLflow's own server, kept light and on loopback.

It runs in a process that ends when `zoo ui` is gone, so even a kill leaves no server behind.
"""

import contextlib
import importlib
import os
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from http.client import HTTPConnection, HTTPException

import psutil

from data_prep.errors import UserError
from zoo.machine import child_processes
from zoo.store.files import write_json
from zoo.store.run import all_runs
from zoo.tracking import address
from zoo.tracking.connection import Client, Tell, connect, explained
from zoo.tracking.internals import check_schema
from zoo.tracking.leaderboard import leaderboards, save_leaderboard

_HOST = "127.0.0.1"
_PORTS_TRIED = 50
_START_SECONDS = 120
_GRACE_SECONDS = 5


def serve(port: int, show: Callable[[dict[str, str]], None], tell: Tell) -> None:
    if address.is_databricks():
        raise UserError("Databricks has a UI of its own: open Experiments in your workspace")
    client = connect()
    if address.running_ui():
        _show_leaderboards(client, show, tell)
        return
    tell("Starting MLflow's server...")
    with contextlib.suppress(KeyboardInterrupt), _serving(port) as (server, taken):
        if port and taken != port:
            tell(f"Port {port} is busy, so this is on {taken}.")
        _show_leaderboards(client, show, tell)
        tell("Ctrl-C stops the server.")
        while server.poll() is None:  # Windows hears no Ctrl-C in one long wait
            time.sleep(0.5)
        if server.returncode:
            raise UserError("MLflow's server ended: `mlflow ui` in this folder shows why")


def _show_leaderboards(client: Client, show: Callable[[dict[str, str]], None], tell: Tell) -> None:
    with explained():
        experiments = leaderboards(client)
    for experiment in experiments:
        with contextlib.suppress(UserError), explained():  # it may be another user's
            save_leaderboard(client, experiment)
    urls = {e.name: address.leaderboard_url(e.experiment_id) for e in experiments}
    show(urls or {"MLflow": address.leaderboard_url(None)})
    unsent = [run for run in all_runs() if not address.was_sent(run)]
    if unsent:
        tell(f"{len(unsent)} run(s) of this folder are not in MLflow yet: `zoo sync` sends them.")


@contextlib.contextmanager
def _serving(wanted_port: int) -> Iterator[tuple["subprocess.Popen[bytes]", int]]:
    """Start the server on the first free port from `wanted_port` on, and stop it at the end.

    Once it answers, this yields its process and its port.
    """
    port = _free_port(wanted_port)
    arguments = ["--workers", "1", "--host", _HOST, "--port", str(port)]
    # The job runner is ten processes and 2 GB that nothing here uses.
    environment = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", **os.environ}
    environment["MLFLOW_BACKEND_STORE_URI"] = address.tracking_uri()
    environment.setdefault("MLFLOW_REGISTRY_STORE_URI", address.registry_uri())
    with explained():  # the server opens this one too
        check_schema(environment["MLFLOW_REGISTRY_STORE_URI"])
    with tempfile.TemporaryFile() as log:
        server = child_processes.start(
            __name__, *arguments, environment=environment, stdout=log, stderr=log
        )
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not _is_answering(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    cause = log.read().decode(errors="replace").strip().rpartition("\n")[2]
                    raise UserError(f"MLflow's server did not start: {cause}")
                time.sleep(0.2)
            if address.ui_note() or not address.UI_NOTE.exists():
                note = {"pid": os.getpid(), "port": port, "is_here": _keeps_all_here()}
                write_json(address.UI_NOTE, note)
            yield server, port
        finally:
            if address.ui_note().get("pid") == os.getpid():
                address.UI_NOTE.unlink()
            if server.poll() is None:
                own = psutil.Process(server.pid)
                _stop([own, *own.children(recursive=True)])


def _keeps_all_here() -> bool:
    """Whether the server keeps both its database and its files in the working folder."""
    return address.is_database_here() and not os.environ.get("MLFLOW_ARTIFACTS_DESTINATION")


def _free_port(first: int) -> int:
    for port in range(first, min(first + _PORTS_TRIED, 1 << 16)):
        with contextlib.suppress(OSError), socket.create_server((_HOST, port)) as probe:
            return int(probe.getsockname()[1])
    raise UserError(f"no port is free from {first} on: choose another with --port")


def _is_answering(port: int) -> bool:
    try:
        with contextlib.closing(HTTPConnection(_HOST, port, timeout=2)) as connection:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
    except (HTTPException, OSError):
        return False


def _stop(processes: list[psutil.Process]) -> None:
    for stop in (psutil.Process.terminate, psutil.Process.kill):
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                stop(process)
        processes = psutil.wait_procs(processes, _GRACE_SECONDS)[1]


def _end_with(parent: child_processes.Parent) -> None:
    while not parent.is_gone:
        time.sleep(0.5)
    _stop(psutil.Process().children(recursive=True))
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_end_with, args=(child_processes.Parent(),), daemon=True).start()
    importlib.import_module("mlflow.cli").server()
