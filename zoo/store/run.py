"""`Run`: the folder of one training, under runs/. Also naming, locking and listing runs."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from data_prep.errors import UserError
from data_prep.progress import Progress
from data_prep.scratch import scratch_in
from zoo.store.files import DamagedFile, read_json
from zoo.store.manifest import is_our_folder, write_run_manifest
from zoo.store.record import Record, read_record, write_record
from zoo.store.results import Results

RUNS = Path("runs")
SWEEPS = Path("sweeps")
REPORTS = "reports"  # in a run's folder
RACE_PAGE = "race.html"  # among the reports of a race's best run
_NAME = re.compile(r"\w[\w.=+,@ -]{0,99}(?<![. ])")


class DamagedRun(DamagedFile):
    """A run of ours whose record does not open."""

    def __init__(self, message: str, folder: Path) -> None:
        super().__init__(message)
        self.folder = folder


class Run:
    """A training's folder, with its record as it was last read."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self.name = self.folder.name
        self.weights_path = self.folder / "weights.npz"
        self.held_out_path = self.folder / "held_out.npz"
        self.journal_path = self.folder / "journal.jsonl"
        self.evaluations_path = self.folder / "evaluations.jsonl"
        self.script_path = self.folder / "recipe.py"
        self.record = self._read_record()

    @classmethod
    def create(
        cls, record: Record, name: str | None, fill: Callable[[Path], None], root: Path = RUNS
    ) -> "Run":
        """Make a run's folder under `root`. It appears only once `fill` has written its files.

        Without a name, it gets its recipe's name and the next free number.
        """
        with scratch_in(root) as draft:
            fill(draft)
            write_record(draft, record)
            write_run_manifest(draft)
            with FileLock(root / ".lock"):
                name = name or _next_numbered_name(as_name(record.recipe), root)
                check_name(name, root)
                return cls(draft.rename(root / name))

    @property
    def handle(self) -> str:
        """What to type for this run in the working folder."""
        return handle_of(self.folder)

    @property
    def status(self) -> str:
        """The recorded status, but "interrupted" for a run whose process is gone."""
        if self.record.status == "running" and not self.is_claimed():
            self.record = self._read_record()  # it may have just ended
            if self.record.status == "running":
                return "interrupted"
        return self.record.status

    @property
    def mlflow_link(self) -> dict[str, Any]:
        """The run's mlflow.json: where MLflow has this run, as of the last sync."""
        return read_json(self.folder / "mlflow.json")

    def results(self) -> Results:
        """Read the run's results as they stand now."""
        status = self.status  # first, since it reads the record of a run that has just ended
        return Results.read(self.folder, self.name, self.handle, self.record, status)

    def snapshot_path(self, step: int) -> Path:
        return self.folder / "snapshots" / f"{step}.npz"

    def update(self, **changes: Any) -> None:
        record = self.record.model_copy(update=changes)
        write_record(self.folder, record)
        self.record = record

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Be the one process that changes this run. The claim ends with the process."""
        with claim(self.folder):
            self.record = self._read_record()
            for half_written in self.folder.glob(".weights.npz.*.partial"):  # by a killed process
                half_written.unlink()
            yield

    def is_claimed(self) -> bool:
        try:
            with FileLock(self.folder / ".lock", timeout=0.1):
                return False
        except Timeout:
            return True
        except OSError:  # a read-only copy
            return False

    def _read_record(self) -> Record:
        try:
            return read_record(self.folder)
        except DamagedFile as problem:
            if not is_our_folder("run", self.folder):
                raise DamagedFile(f"{problem}, if zoo made {self.name}") from None
            way_out = f"or delete the run with `zoo rm {self.handle}`"
            raise DamagedRun(f"{problem}, {way_out}", self.folder) from None


class RunObserver:
    """Watches a run's folder while it trains. This one does nothing; the tracker is another."""

    def warm_up(self) -> None:
        """Do beforehand whatever takes long."""

    def observing(self, run: Run, progress: Progress) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()


def as_name(text: str) -> str:
    """Turn any text into one that can be the name of a run, or a part of one."""
    return re.sub(r"[^\w.-]+", "-", text).strip(".-")[:80] or "run"


def _next_numbered_name(stem: str, root: Path) -> str:
    """The first name after the numbered ones in `root`, such as "lstm-3" after "lstm-2"."""
    matches = (re.fullmatch(rf"{re.escape(stem)}-(\d+)", path.name) for path in root.iterdir())
    highest = max((int(match[1]) for match in matches if match), default=0)
    return f"{stem}-{highest + 1}"


def handle_of(folder: Path) -> str:
    """What to type for a run's folder: its name if it is under runs/, and otherwise its path."""
    return folder.name if folder.parent == RUNS.absolute() else str(folder)


def claim(folder: Path) -> contextlib.AbstractContextManager[object]:
    """Take the lock on a run's folder, or refuse if another process holds it."""
    try:
        return FileLock(folder / ".lock").acquire(timeout=1)  # outlasts another's `is_claimed`
    except Timeout:
        raise UserError(f"another process is still training {folder.name}: stop it first") from None


def check_name(name: str, root: Path = RUNS) -> str:
    if not _NAME.fullmatch(name) or name == "latest":
        raise UserError(
            f"a run cannot be named {name!r}: use up to 100 letters, digits, '-', '_' and '.', "
            "and not 'latest'"
        )
    if (root / name / "run.json").exists():
        raise UserError(f"a run named {name} exists: choose another name, or `zoo resume {name}`")
    if os.path.lexists(root / name):
        raise UserError(f"{root / name} exists, and is not a run: choose another name")
    return name


def all_runs(tell: Callable[[str], None] = lambda _: None) -> list[Run]:
    """The working folder's runs, oldest first. `tell` hears of each one that does not open."""
    runs, unopened = open_all()
    for error in unopened.values():
        tell(str(error))
    return runs


def may_be_a_run(folder: Path) -> bool:
    return os.path.exists(folder / "run.json") or is_our_folder("run", folder)


def open_all() -> tuple[list[Run], dict[Path, UserError]]:
    """Return the runs, oldest first, and the error of each folder that does not open."""
    runs = []
    unopened = {}
    for folder in filter(may_be_a_run, sorted(RUNS.glob("[!.]*"))):
        try:
            runs.append(Run(folder))
        except UserError as error:
            unopened[folder] = error
    return sorted(runs, key=lambda run: run.record.created), unopened
