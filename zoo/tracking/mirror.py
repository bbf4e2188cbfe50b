"""The process that mirrors a command's runs, and so can neither stall nor crash their training.

The command and its workers name runs in notes, which they leave in a scratch folder. The process
learns that the command is over from a last note, or else because the command's process is gone.
What the user should hear goes to its standard output, as do the folders of the runs that it sent.
"""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil

from data_prep.errors import UserError
from data_prep.progress import Progress
from zoo import backend
from zoo.machine import child_processes
from zoo.store.files import read_json, write_json
from zoo.store.full_disk import full_disk_advice, is_full_disk
from zoo.store.journal import Journal
from zoo.store.run import RUNS, Run, RunObserver
from zoo.tracking import address
from zoo.tracking.connection import Client, connect, explained, load_mlflow
from zoo.tracking.lifecycle import finish_deletions
from zoo.tracking.logged_model import has_a_model_to_log
from zoo.tracking.metrics import SYSTEM_JOURNAL
from zoo.tracking.parents import update_auto_parent
from zoo.tracking.sync import LEFT_OUT, sync_run

_SECONDS_BETWEEN_SYNCS = 10.0
_POLL_SECONDS = 0.1
_CLOSED = "closed"  # an empty file in the inbox: the command is over
_TROUBLE = "trouble"  # another: a sync has failed
_SEND_TEXT = "--send-text"
_SENT = "\0"  # begins a line of output that names a folder, and is not for the user
_LAST_TRIES = 3  # on a database, which other runs may be keeping busy


@dataclass(frozen=True)
class Inbox(RunObserver):
    """The folder in which the mirror is told of runs. Unlike a `Mirror`, it pickles."""

    folder: Path

    @contextlib.contextmanager
    def observing(self, run: Run, progress: Progress) -> Iterator[None]:
        self.post(run)
        try:
            yield
        finally:
            self.post(run)

    def post(self, run: Run) -> None:
        """Leave a note, so that the mirror syncs this run soon, and again while it trains."""
        # A run that is resumed from elsewhere keeps to the store beside its own folder.
        is_beside = run.folder.parent.name == RUNS.name and not address.chosen_uri()
        store = str(run.folder.parents[1]) if is_beside else ""
        note = {"run": str(run.folder), "store": store}
        with contextlib.suppress(OSError):  # `finish` reports a mirror that has died
            write_json(self.folder / f"{time.time_ns()}-{uuid.uuid4().hex}.json", note)


class Mirror:
    """Starts the mirror process, and waits for it.

    Until the process is given a run it only loads MLflow, and it ends if this object is dropped
    without one.
    """

    def __init__(self, send_text: bool = False) -> None:
        self._send_text = send_text
        self.inbox = Inbox(Path(tempfile.mkdtemp(prefix="zoo-mirror-")))
        arguments = [str(self.inbox.folder)]
        if send_text:
            arguments.append(_SEND_TEXT)
        self._process = child_processes.start(  # it outlives Ctrl-C and a kill, to record them
            "zoo.tracking.mirror",
            *arguments,
            environment={"CUDA_VISIBLE_DEVICES": "-1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self._close = weakref.finalize(self, _close, self.inbox.folder)

    @classmethod
    def if_installed(cls, send_text: bool) -> "Mirror | None":
        return cls(send_text) if backend.is_installed("mlflow") else None

    def await_link(self, run: Run, patience: float) -> None:
        """Wait until the run has its id in MLflow, or the store has proved to be out of reach."""
        deadline = time.monotonic() + patience
        trouble = self.inbox.folder / _TROUBLE
        if (
            self._send_text or not run.mlflow_link
        ):  # an earlier command may have sent a part, or none
            self.inbox.post(run)
        while time.monotonic() < deadline and self._process.poll() is None:
            if run.mlflow_link or trouble.exists():
                return
            time.sleep(_POLL_SECONDS)

    def finish(self, patience: float, progress: Progress) -> list[Path]:
        """Tell the process that training is over, and return the folders of the runs it sent.

        This waits for at most `patience` seconds. After that, the process finishes by itself.
        """
        progress.advance("logging to MLflow", 0, 1)
        self._close()
        try:
            said = self._process.communicate(timeout=patience)[0].decode().splitlines()
        except subprocess.TimeoutExpired as expired:
            said = (expired.output or b"").decode(errors="replace").split("\n")[:-1]  # whole lines
            said.append("MLflow is still being brought up to date, in the background.")
        sent = [Path(json.loads(line[1:])) for line in said if line.startswith(_SENT)]
        said = [line for line in said if not line.startswith(_SENT)]
        if self._process.returncode and not said:
            said = ["MLflow did not get the whole run: `zoo sync` sends it, or says why not."]
        for line in dict.fromkeys(said):
            progress.tell(line)
        progress.clear()
        return sent


def _close(inbox: Path) -> None:
    with contextlib.suppress(OSError):  # the mirror has ended already
        (inbox / _CLOSED).touch()


class _SyncLoop:
    """The loop inside the mirror process, which syncs each run when it is due."""

    def __init__(self, inbox: Path, send_text: bool) -> None:
        self._inbox = inbox
        self._send_text = send_text
        self.sent: list[Path] = []
        self._client: Client | None = None
        self._due: dict[Path, float] = {}  # when to look at each run again
        self._failures: dict[Path, int] = {}  # of each run's syncs, since the run ended
        self._expects_a_model = False
        self._autos: set[str | None] = set()  # the ids of the `auto`s that the runs belong to

    def keep_up(self, parent: child_processes.Parent) -> None:
        """Sync runs until the command is over, and each has been sent or given up on."""
        psutil.cpu_percent()  # the first call only starts the measurement
        was_closed = False
        while True:
            if not was_closed and (parent.is_gone or (self._inbox / _CLOSED).exists()):
                was_closed = True
                self._due = dict.fromkeys(self._due, 0)
            self._read_notes()
            if was_closed and not self._due:
                break
            due = [folder for folder, at in self._due.items() if at <= time.monotonic()]
            if due:
                self._look_at(min(due, key=self._due.__getitem__), was_closed)
            elif self._expects_a_model and "keras" not in sys.modules:
                self._expects_a_model = False
                with contextlib.suppress(UserError):  # logging the model says why
                    backend.start("tensorflow")  # now, and not while the user waits
            else:
                time.sleep(_POLL_SECONDS)
        if self._client and not self._failures:
            with contextlib.suppress(UserError), explained():  # `zoo sync` says why
                for race in self._autos:  # it may have been stopped between two runs
                    update_auto_parent(self._client, race)
                finish_deletions(self._client, _say)

    def _read_notes(self) -> None:
        for path in sorted(self._inbox.glob("[!.]*.json")):
            note = read_json(path)
            path.unlink()
            os.chdir(note["store"] or ".")
            self._due[Path(note["run"])] = 0

    def _look_at(self, folder: Path, is_closed: bool) -> None:
        """Sync one run, and decide whether and when to do so again."""
        is_over = True
        try:
            run = Run(folder)
            is_over = run.status != "running"
            if has_a_model_to_log(run.record) or run.record.auto:
                self._expects_a_model = True
            if run.record.auto:
                self._autos.add(run.record.race)
            outcome = self._send(run)
            self._failures.pop(folder, None)
            if is_over and outcome in LEFT_OUT:
                _say(f"{run.name} is {LEFT_OUT[outcome]}.")
            elif is_over and folder not in self.sent:
                self.sent.append(folder)
        except (OSError, UserError) as error:
            (self._inbox / _TROUBLE).touch()
            self._failures.setdefault(folder, 0)
            if is_over:
                self._failures[folder] += 1
                tries = 1 if address.is_server() else _LAST_TRIES
                if self._failures[folder] < tries:
                    is_over = False
                else:
                    _say_why_not_sent(error)
        if is_over:
            del self._due[folder]
        else:
            # Once the command is over, a run that is still running is being saved by a worker.
            pause = 1 if is_closed else _SECONDS_BETWEEN_SYNCS
            self._due[folder] = time.monotonic() + pause

    def _send(self, run: Run) -> str:
        self._client = self._client or connect(_say)
        second = int(time.time() - run.record.created)
        Journal(run.folder / SYSTEM_JOURNAL).log(second, second, _system_figures())
        return sync_run(self._client, run, _say, self._send_text)


def _system_figures() -> dict[str, float]:
    """The use of processor, memory and GPUs, under the names that MLflow's own monitor has.

    With those names, they show in its System metrics tab.
    """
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


def _say_why_not_sent(error: OSError | UserError) -> None:
    cause = str(error)
    if isinstance(error, OSError) and is_full_disk(error):
        cause += f": {full_disk_advice(error)}"
    _say(f"{cause}. Nothing is lost: `zoo sync` sends the run later.")


def _say(message: str) -> None:
    with contextlib.suppress(OSError):  # nobody may be left to hear
        os.write(1, f"{message}\n".encode(errors="backslashreplace"))


def _main(inbox: Path, send_text: bool) -> None:
    parent = child_processes.Parent()
    try:
        load_mlflow()
        loop = _SyncLoop(inbox, send_text)
        loop.keep_up(parent)
        for folder in loop.sent:
            _say(_SENT + json.dumps(str(folder)))
    finally:
        shutil.rmtree(inbox, ignore_errors=True)


if __name__ == "__main__":
    _main(Path(sys.argv[1]), _SEND_TEXT in sys.argv[2:])
    os._exit(0)  # TensorFlow takes seconds to shut down
