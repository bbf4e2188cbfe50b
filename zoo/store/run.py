"""One run's folder."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from data_prep.errors import UserError
from data_prep.scratch import scratch_in
from data_prep.tokenizers import Tokenizer, load_tokenizer
from data_prep.tokens import Stream
from zoo.store.files import DamagedFile, read_arrays, read_json, write_json
from zoo.store.journal import read_journal
from zoo.store.own_files import creation_time, holds_a_run
from zoo.store.record import ENDED, FORMAT, Record
from zoo.store.shipped import PREFIX, is_shipped, shipped_folder

RUNS = Path("runs")
SWEEPS = Path("sweeps")
SHORTEST_PREFIX = 4  # of an id; fewer characters would match some run by chance
_NAME = re.compile(r"\w[\w.=+,@ -]{0,99}(?<![. ])")


class NoSuchRun(UserError):
    pass


class DamagedRun(DamagedFile):
    """A run of ours whose record does not open."""

    def __init__(self, message: str, folder: Path) -> None:
        super().__init__(message)
        self.folder = folder


class Run:
    step: int | None = None  # of the snapshot that this stands for, if it does
    _handle: str | None = None

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self.is_shipped = is_shipped(self.folder)
        self.name = PREFIX * self.is_shipped + self.folder.name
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
        """A new folder under `root`, which appears complete. Unnamed, it is numbered."""
        with scratch_in(root) as draft:
            fill(draft)
            write_json(draft / "run.json", record.model_dump(mode="json"))
            with FileLock(root / ".lock"):
                stem = re.sub(r"[^\w.-]+", "-", record.recipe).strip(".-")[:80] or "run"
                taken = (re.fullmatch(rf"{re.escape(stem)}-(\d+)", p.name) for p in root.iterdir())
                number = max((int(match[1]) for match in taken if match), default=0) + 1
                return cls(draft.rename(root / check_name(name or f"{stem}-{number}", root)))

    @property
    def handle(self) -> str:
        """What to type for this run in the working folder."""
        is_at_hand = self.is_shipped or self.folder.parent == RUNS.absolute()
        return self._handle or (self.name if is_at_hand else str(self.folder))

    @property
    def reference(self) -> str:
        """What opens this run from any folder."""
        return str(self.folder) + ("" if self.step is None else f"@{self.step}")

    @property
    def is_export(self) -> bool:
        return (self.folder / "export.json").exists() and not self.held_out_path.exists()

    @property
    def status(self) -> str:
        """The recorded status, but "interrupted" for a run whose process is gone."""
        if self.record.status == "running" and not self.is_claimed():
            self.record = self._read_record()  # it may have just ended
            if self.record.status == "running":
                return "interrupted"
        return self.record.status

    @property
    def link(self) -> dict[str, Any]:
        """Where MLflow has this run, as of the last sync."""
        return read_json(self.folder / "mlflow.json")

    @cached_property
    def tokenizer(self) -> Tokenizer:
        try:
            return load_tokenizer(self.folder)
        except (KeyError, OSError, ValueError):
            raise DamagedFile(f"the tokenizer in {self.folder} is damaged or missing") from None

    def require_weights(self) -> None:
        if not self.weights_path.exists():
            raise UserError(
                f"{self.name} has no weights yet (it is {self.status}): they are saved at its "
                f"first validation; `zoo resume {self.handle}` carries a stopped run on"
            )

    def snapshot_path(self, step: int) -> Path:
        return self.folder / "snapshots" / f"{step}.npz"

    def require_own_weights(self, purpose: str) -> None:
        if self.record.is_borrowed:
            raise UserError(
                f"{self.name} was trained elsewhere, and its run holds no weights {purpose}: "
                "it works in `zoo eval`, `score` and `generate`"
            )
        self.require_weights()

    def weights(self, only: str = "") -> dict[str, np.ndarray]:
        self.require_weights()
        arrays = read_arrays(self.weights_path, only)[0]
        # The models that ship with the package are stored in half the space.
        return {k: a.astype(np.float32) if a.dtype == np.float16 else a for k, a in arrays.items()}

    @property
    def final_split(self) -> str:
        return "test" if "test" in self.record.splits else "valid"

    def held_out(self, split: str) -> Stream:
        path = self.held_out_path
        if split not in self.record.splits or not path.exists():
            raise UserError(f"{self.name} holds no {split} text: name a file to use in its place")
        ids, facts = read_arrays(path, split)[0][split], self.record.splits[split]
        if ids.max() >= self.record.vocab_size:
            raise DamagedFile(f"{path} holds ids outside the vocabulary: restore it from a copy")
        return Stream(ids, facts.bytes, facts.lost, facts.folded)

    def metrics(self) -> dict[str, float]:
        """The final figures or, until there are any, the latest in the journal."""
        if self.record.status in ENDED:
            return self.record.metrics
        entries = read_journal(self.journal_path)[0]
        return {key: value for entry in entries for key, value in entry.metrics.items()}

    def update(self, **changes: Any) -> None:
        record = self.record.model_copy(update=changes)
        write_json(self.folder / "run.json", record.model_dump(mode="json"))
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
        path = self.folder / "run.json"
        try:
            stored = read_json(path)
            if stored["format"] > FORMAT:
                raise UserError(
                    f"{self.name} has run format {stored['format']}, and this version reads up "
                    f"to {FORMAT}: upgrade keras-lm-zoo"
                )
            return Record.model_validate(stored)
        except (KeyError, TypeError, ValueError):
            problem = f"{path} is damaged or missing: restore it from a copy"
            if self.is_export or not holds_a_run(self.folder):
                raise DamagedFile(f"{problem}, if zoo made {self.name}") from None
            way_out = f"or delete the run with `zoo rm {self.handle}`"
            raise DamagedRun(f"{problem}, {way_out}", self.folder) from None


def claim(folder: Path) -> contextlib.AbstractContextManager[object]:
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
    """The working folder's runs, oldest first. One that does not open is told and left out."""
    runs, unopened = _open_all()
    for error in unopened.values():
        tell(str(error))
    return runs


def find_run(reference: str) -> Run:
    """By name, by its folder's path, by id or a unique prefix of an id, `latest` or `zoo:NAME`."""
    if reference.startswith(PREFIX):
        return Run(shipped_folder(reference))
    for folder in (RUNS / reference, Path(reference).expanduser()):
        if reference and _may_be_a_run(folder):
            return Run(folder.resolve() if folder.name in ("", "..") else folder)
    runs, unopened = _open_all()
    if reference == "latest":
        for folder in filter(holds_a_run, unopened):
            if not runs or creation_time(folder) >= runs[-1].record.created:
                raise DamagedFile(f"the latest run is {folder.name}, but {unopened[folder]}")
        if runs:
            return runs[-1]
    ids = {run: (run.link.get("run_id", ""), run.record.id) for run in runs}
    matches = [run for run in runs if reference and any(i.startswith(reference) for i in ids[run])]
    if matches and len(reference) < SHORTEST_PREFIX:
        raise NoSuchRun(
            f"no run is named {reference!r}, and the start of an id needs several characters: "
            f"give at least {SHORTEST_PREFIX}, or a name from `zoo runs`"
        )
    if len(matches) > 1:
        names = ", ".join(run.name for run in matches[:8])
        raise UserError(f"{reference!r} begins the ids of several runs ({names}): give more of it")
    if not matches:
        empty = f"{RUNS.absolute()} has none yet; try `zoo run lstm`"
        raise NoSuchRun(f"no run {reference!r}: {'`zoo runs` lists them' if runs else empty}")
    return matches[0]


def _may_be_a_run(folder: Path) -> bool:
    return os.path.exists(folder / "run.json") or holds_a_run(folder)


def _open_all() -> tuple[list[Run], dict[Path, UserError]]:
    runs, unopened = [], {}
    for folder in filter(_may_be_a_run, sorted(RUNS.glob("[!.]*"))):
        try:
            runs.append(Run(folder))
        except UserError as error:
            unopened[folder] = error
    return sorted(runs, key=lambda run: run.record.created), unopened
