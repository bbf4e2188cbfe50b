"""A model at work: how soon `zoo score` answers a pipe, and the memory of a served model.

python -m benchmarks.live stream RUN lines.txt
python -m benchmarks.live serve RUN
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from pathlib import Path

import click
import numpy as np
import psutil

import zoo

_MEGABYTE = 1e6


@click.group()
def main() -> None:
    pass


@main.command()
@click.argument("run")
@click.argument("text", type=click.Path(path_type=Path))
def stream(run: str, text: Path) -> None:
    """Each line of the file is written only once the one before has been answered."""
    lines = [line for line in text.read_bytes().splitlines(keepends=True) if line.strip()]
    command = [sys.executable, "-m", "zoo", "score", run, "-", "--json"]
    with psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        _answered(process, lines[0])  # which waits for the start
        began, seconds, megabytes = sum(process.cpu_times()[:2]), [], []
        for tenth in np.array_split(np.arange(1, len(lines)), 10):
            seconds += [_answered(process, lines[at]) for at in tenth]
            megabytes.append(process.memory_info().rss / _MEGABYTE)
        busy = (sum(process.cpu_times()[:2]) - began) / len(seconds)
    median, most = 1e3 * np.quantile(seconds, [0.5, 1])
    print(f"{run}: {1e3 * busy:.1f} ms of processor time for each of {len(seconds):,} lines")
    print(f"by the clock, {median:.1f} ms for the median line and {most:.0f} ms for the slowest")
    print(f"{megabytes[0]:.1f} MB after a tenth of them, and {megabytes[-1]:.1f} MB after all")


def _answered(process: psutil.Popen, line: bytes) -> float:
    """The seconds from writing a line to reading its answer."""
    began = time.perf_counter()
    process.stdin.write(line)
    process.stdin.flush()
    process.stdout.readline()
    return time.perf_counter() - began


@main.command()
@click.argument("run")
def serve(run: str) -> None:
    """The resident memory of each process of `mlflow models serve`, after each task."""
    from zoo.exports.folder import write_model
    from zoo.tracking.model_package import write_package

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    with tempfile.TemporaryDirectory() as folder:
        (export := Path(folder, "export")).mkdir()
        write_model(zoo.load(run).source, export, "savedmodel", "to_serve")
        write_package(export, Path(folder, "model"))
        command = f"mlflow models serve -m model --env-manager local --port {port}"
        server = psutil.Popen(command.split(), cwd=folder, stderr=subprocess.DEVNULL)
        try:
            for task in ("generate", "score", "next_words"):
                _ask(server, port, task)
            for one in (server, *server.children(recursive=True)):
                print(f"{one.name()}: {one.memory_info().rss / _MEGABYTE:.0f} MB")
        finally:
            for one in (*server.children(recursive=True), server):
                one.kill()


def _ask(server: psutil.Popen, port: int, task: str) -> None:
    body = json.dumps({"inputs": {"text": ["Once upon a time"]}, "params": {"task": task}})
    address, form = f"http://127.0.0.1:{port}/invocations", {"Content-Type": "application/json"}
    while server.poll() is None:
        try:
            urllib.request.urlopen(urllib.request.Request(address, body.encode(), form)).close()
            return
        except urllib.error.HTTPError:
            raise
        except OSError:  # it is still starting
            time.sleep(0.5)
    raise click.ClickException("the server ended")


if __name__ == "__main__":
    main()
