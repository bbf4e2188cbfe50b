"""Finding the run or the model that a user means by a name, a path or an id."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

from data_prep.errors import UserError
from zoo.settings.model import model_in_file
from zoo.store.auto_status import best_of, runs_of_same_auto
from zoo.store.files import DamagedFile, read_head
from zoo.store.manifest import is_our_folder, own_files
from zoo.store.model_source import ModelSource
from zoo.store.record import read_record
from zoo.store.results import Results
from zoo.store.run import RUNS, Run, handle_of, may_be_a_run, open_all
from zoo.store.shipped import PREFIX, is_shipped, shipped_folder

SHORTEST_PREFIX = 4  # of an id; fewer characters would match some run by chance
_KINDS = {
    "snapshot": "a snapshot",
    "export": "an export",
    "shipped": "a model that comes with the package",
    "file": "a model's file",
}


class NoSuchRun(UserError):
    pass


@dataclass(frozen=True)
class Location:
    """Where a model is on disk, and what kind of thing holds it.

    Every kind gives a model. All but snapshots and files have results. Only a run changes.
    """

    kind: Literal["run", "snapshot", "export", "shipped", "file"]
    path: Path
    step: int = 0  # of a snapshot

    @classmethod
    def of_folder(cls, folder: Path) -> Self:
        folder = folder.absolute()
        if is_shipped(folder):
            return cls("shipped", folder)
        is_export = (folder / "export.json").exists() and not (folder / "held_out.npz").exists()
        return cls("export" if is_export else "run", folder)

    @property
    def name(self) -> str:
        if self.kind == "shipped":
            return PREFIX + self.path.name
        if self.kind == "snapshot":
            return f"{self.path.name}@{self.step}"
        return self.path.name

    def model(self) -> ModelSource:
        if self.kind == "run":
            return ModelSource.of_run(Run(self.path))
        if self.kind == "snapshot":
            return ModelSource.of_snapshot(Run(self.path), self.step)
        if self.kind == "file" and (settings := model_in_file(str(self.path))):
            return ModelSource.of_file(str(self.path), settings)
        return ModelSource.of_folder(self.path, self.name, self.handle)

    def results(self) -> Results:
        if self.kind in ("snapshot", "file"):
            raise UserError(
                f"{self.name} has no results of its own to compare: score it with `zoo eval`"
            )
        if self.kind == "run":
            return Run(self.path).results()
        record = read_record(self.path)
        return Results.read(self.path, self.name, self.handle, record, record.status)

    def run(self, way_out: str = "name a run") -> Run:
        """The run that is here. Any other kind is refused, with `way_out` as the advice."""
        if self.kind != "run":
            raise UserError(f"{self.name} is {_KINDS[self.kind]}, not a run: {way_out}")
        return Run(self.path)

    @property
    def handle(self) -> str:
        """What a user in the working folder types to name this model."""
        if self.kind in ("run", "snapshot"):
            return handle_of(self.path.with_name(self.name))
        return self.name if self.kind == "shipped" else str(self.path)


def locate(reference: str) -> Location:
    """Find a run or a model on disk.

    `reference` is a name, a folder, an id or its start, `latest`, `zoo:NAME`, RUN@STEP or a model's
    file.
    """
    try:
        return Location.of_folder(_folder_of(reference))
    except NoSuchRun:
        name, _, step = reference.rpartition("@")
        if name and step.isdecimal():
            run = Location.of_folder(_folder_of(name))
            run.run("only a run has snapshots")
            return replace(run, kind="snapshot", step=int(step[:30]))
        if model_in_file(reference):
            return Location("file", Path(reference))
        raise


def may_name_a_model(argument: str) -> bool:
    """Whether to take an argument for a model, where it could also be the path of a text.

    An argument that names both a run and a text is refused.
    """
    if is_run_folder(argument) or model_in_file(argument) or not os.path.exists(argument):
        return True
    if os.path.basename(argument) != argument or argument in (".", ".."):  # plainly a path
        return False
    try:
        found = locate(argument)
    except NoSuchRun:
        return False
    raise UserError(
        f"{argument} is both a run and a {'folder' if os.path.isdir(argument) else 'file'} here: "
        f"write {RUNS / found.name} for the run, or ./{argument} for the text"
    )


def is_run_folder(path: str) -> bool:
    """Whether `path` is the folder of a run or an export. Other programs write a run.json too."""
    folder = Path(path).expanduser()
    return os.path.exists(folder / "run.json") and os.path.exists(folder / "tokenizer.json")


def _folder_of(reference: str) -> Path:
    if reference.startswith(PREFIX):
        return shipped_folder(reference)
    for folder in (RUNS / reference, Path(reference).expanduser()):
        if reference and may_be_a_run(folder):
            return folder.resolve() if folder.name in ("", "..") else folder
    runs, unopened = open_all()
    if reference == "latest":
        for folder in unopened:
            if not is_our_folder("run", folder):
                continue
            if not runs or _creation_time(folder) >= runs[-1].record.created:
                raise DamagedFile(f"the latest run is {folder.name}, but {unopened[folder]}")
        if runs:
            return _folder_or_best_of_auto(runs[-1], runs)
    of_auto = [run for run in runs if run.record.auto and run.record.auto.name == reference]
    if of_auto:
        return _folder_or_best_of_auto(of_auto[-1], runs)
    matches = [run for run in runs if reference and _has_id_beginning(run, reference)]
    if matches and len(reference) < SHORTEST_PREFIX:
        raise NoSuchRun(
            f"no run is named {reference!r}, and the start of an id needs several characters: "
            f"give at least {SHORTEST_PREFIX}, or a name from `zoo runs`"
        )
    if len(matches) > 1:
        names = ", ".join(run.name for run in matches[:8])
        raise UserError(f"{reference!r} begins the ids of several runs ({names}): give more of it")
    if not matches:
        if runs:
            way_out = "`zoo runs` lists them"
        else:
            way_out = f"{RUNS.absolute()} has none yet; try `zoo run lstm`"
        raise NoSuchRun(f"no run {reference!r}: {way_out}")
    return matches[0].folder


def _has_id_beginning(run: Run, start: str) -> bool:
    """Whether the run's id in MLflow, or its own, begins with `start`."""
    return any(one.startswith(start) for one in (run.mlflow_link.get("run_id", ""), run.record.id))


def _folder_or_best_of_auto(run: Run, runs: list[Run]) -> Path:
    """The folder of `run` or, if an `auto` made it, of that `auto`'s best run so far."""
    if run.record.auto and (best := best_of(runs_of_same_auto(run, runs))):
        return best.folder
    return run.folder


def _creation_time(folder: Path) -> float:
    """When a run that does not open was made, as nearly as its files tell."""
    if stated := re.search(rb'"created": (\d+\.?\d*),', read_head(folder / "run.json")):
        return float(stated[1])
    return min(((folder / name).stat().st_mtime for name in own_files(folder)), default=0)
