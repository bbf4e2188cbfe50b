"""The process that mirrors a run while it trains, and so can neither stall nor crash training.

It reads the run's folder and the store's from its standard input, and learns that training is over,
however that came, when that closes. What the user should hear goes to its standard output.
"""

import contextlib
import json
import os
import subprocess
import sys
import threading
import time
import weakref
from pathlib import Path

import psutil

from data_prep.errors import UserError
from data_prep.progress import Progress
from zoo import backend
from zoo.store.journal import Journal
from zoo.store.run import RUNS, Run
from zoo.tracking import address
from zoo.tracking.connection import connect, load_mlflow
from zoo.tracking.lifecycle import finish_deletions
from zoo.tracking.metrics import SYSTEM_JOURNAL
from zoo.tracking.sync import LEFT_OUT, sync_run

_SECONDS_BETWEEN = 10.0
_LAST_TRIES = 3  # on a database, which other runs may be keeping busy


class Mirror:
    """Until it is given a run it only loads MLflow, and it ends if it is dropped without one."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "zoo.tracking.mirror"],
            env={**os.environ, "CUDA_VISIBLE_DEVICES": "-1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # it outlives Ctrl-C and a kill, to record them
        )
        assert self._process.stdin
        self._input = self._process.stdin
        weakref.finalize(self, self._input.close)

    @classmethod
    def if_installed(cls) -> "Mirror | None":
        return cls() if backend.is_installed("mlflow") else None

    def follow(self, run: Run) -> None:
        # A run that is resumed from elsewhere keeps to the store beside its own folder.
        is_beside = run.folder.parent.name == RUNS.name and not address.chosen_uri()
        places = [str(run.folder), str(run.folder.parents[1]) if is_beside else os.getcwd()]
        with contextlib.suppress(BrokenPipeError):  # `finish` reports a mirror that has died
            os.write(self._input.fileno(), f"{json.dumps(places)}\n".encode())

    def finish(self, patience: float, progress: Progress) -> None:
        """Tell it that training is over, and wait. Left behind, it finishes by itself."""
        progress.advance("logging to MLflow", 0, 1)
        try:
            said = self._process.communicate(timeout=patience)[0].decode().splitlines()
        except subprocess.TimeoutExpired:
            said = ["MLflow is still being brought up to date, in the background."]
        if self._process.returncode and not said:
            said = ["MLflow did not get the whole run: `zoo sync` sends it, or says why not."]
        for line in dict.fromkeys(said):
            progress.tell(line)


def _keep_up_with(run: Run) -> int:
    ended = threading.Event()

    def listen() -> None:
        os.read(0, 1)
        ended.set()

    threading.Thread(target=listen, daemon=True).start()
    system, client = Journal(run.folder / SYSTEM_JOURNAL), None
    tries = 1 if address.is_server() else _LAST_TRIES
    psutil.cpu_percent()
    while True:
        is_last = ended.is_set()
        try:
            client = client or connect()
            second = int(time.time() - run.record.created)
            system.log(second, second, _system_figures())
            outcome = sync_run(client, run, _say)
            if is_last:
                if outcome in LEFT_OUT:
                    _say(f"{run.name} is {LEFT_OUT[outcome]}.")
                with contextlib.suppress(UserError):  # `zoo sync` says why
                    finish_deletions(client, _say)
                return 0
        except (OSError, UserError) as error:
            tries -= ended.is_set()
            if not tries:
                _say(f"{error}. Nothing is lost: `zoo sync` sends the run later.")
                return 1
        ended.wait(_SECONDS_BETWEEN)


def _system_figures() -> dict[str, float]:
    """Under the names that MLflow's own monitor uses, which its System metrics tab shows."""
    memory = psutil.virtual_memory()
    figures = {
        "cpu_utilization_percentage": psutil.cpu_percent(),
        "system_memory_usage_megabytes": memory.used / 1e6,
        "system_memory_usage_percentage": memory.percent,
    }
    with contextlib.suppress(ImportError):
        import pynvml

        with contextlib.suppress(pynvml.NVMLError):
            pynvml.nvmlInit()
            for i in range(pynvml.nvmlDeviceGetCount()):
                gpu = pynvml.nvmlDeviceGetHandleByIndex(i)
                used = pynvml.nvmlDeviceGetMemoryInfo(gpu).used
                busy = pynvml.nvmlDeviceGetUtilizationRates(gpu).gpu
                figures[f"gpu_{i}_memory_usage_megabytes"] = used / 1e6
                figures[f"gpu_{i}_utilization_percentage"] = busy
    return {f"system/{key}": value for key, value in figures.items()}


def _say(message: str) -> None:
    with contextlib.suppress(OSError):  # nobody may be left to hear
        os.write(1, f"{message}\n".encode(errors="backslashreplace"))


def _main() -> int:
    load_mlflow()
    if not (line := sys.stdin.readline()):
        return 0
    run_folder, store_folder = json.loads(line)
    os.chdir(store_folder)
    return _keep_up_with(Run(Path(run_folder)))


if __name__ == "__main__":
    os._exit(_main())  # TensorFlow takes seconds to shut down
