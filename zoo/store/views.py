"""What can stand for a run without being one: a snapshot that it kept, or a model's file."""

import os
from pathlib import Path
from typing import Any

from data_prep import cache
from data_prep.errors import UserError, listed
from data_prep.reading import Reading
from zoo.settings import Data, Recipe
from zoo.settings.model import BorrowedSettings, model_in_file
from zoo.store.files import read_notes
from zoo.store.record import Record
from zoo.store.run import RUNS, NoSuchRun, Run, find_run


def find_model(reference: str) -> Run:
    """As `find_run`, and also RUN@STEP or the path of a model's file."""
    try:
        return find_run(reference)
    except NoSuchRun:
        name, _, step = reference.rpartition("@")
        if name and step.isdecimal():
            return Snapshot(find_run(name).folder, int(step[:30]))
        if model := model_in_file(reference):
            return ModelFile(reference, model)
        raise


def may_name_a_model(argument: str) -> bool:
    """For a place where either a model or a text may stand. What could be both is refused."""
    if is_run_folder(argument) or model_in_file(argument) or not os.path.exists(argument):
        return True
    if os.path.basename(argument) != argument or argument in (".", ".."):  # plainly a path
        return False
    try:
        run = find_model(argument)
    except NoSuchRun:
        return False
    step = "" if run.step is None else f"@{run.step}"
    raise UserError(
        f"{argument} is both a run and a {'folder' if os.path.isdir(argument) else 'file'} here: "
        f"write {RUNS / run.folder.name}{step} for the run, or ./{argument} for the text"
    )


def is_run_folder(path: str) -> bool:
    """An export's folder is one too. Other programs also write a run.json."""
    folder = Path(path).expanduser()
    return os.path.exists(folder / "run.json") and os.path.exists(folder / "tokenizer.json")


class Snapshot(Run):
    """A run as it was at one step. The run's results are not the snapshot's, so it has none."""

    def __init__(self, folder: Path, step: int) -> None:
        super().__init__(folder)
        self.weights_path = self.snapshot_path(step)
        if not self.weights_path.exists():
            names = (path.stem for path in self.weights_path.parent.glob("*.npz"))
            steps = sorted(int(name) for name in names if name.isdecimal())
            kept = f"it has {listed(steps, 12)}" if steps else "train.keep_at=STEP,… keeps some"
            raise UserError(f"{self.name} has no snapshot of step {step}: {kept}")
        self.step, self._handle = step, f"{self.handle}@{step}"
        self.name = f"{self.name}@{step}"
        unscored: dict[str, Any] = {
            "status": "finished",
            "metrics": {},
            "samples": [],
            "reproduced": None,
        }
        then = {"steps": step, "tokens_seen": read_notes(self.weights_path)["tokens_seen"]}
        self.record = self.record.model_copy(update={**unscored, **then, "target": None})


class ModelFile(Run):
    """It has no folder and no text of its own, and reads each line as a sentence."""

    def __init__(self, path: str, model: BorrowedSettings) -> None:
        self._model = model
        self.tokenizer = model.own_tokenizer()
        super().__init__(Path(path).expanduser())
        self._handle = path

    @property
    def is_export(self) -> bool:
        return True

    def weights(self, only: str = "") -> dict[str, Any]:
        return {}

    def _read_record(self) -> Record:
        model = self._model.changed(self._model.pinned())
        digest = cache.key_of(model.model_dump())
        return Record(
            id=digest.ljust(32, "0"),
            created=self.folder.stat().st_mtime,
            status="finished",
            recipe=self.name,
            family=model.family(),
            settings=Recipe(model=model, data=Data(documents="lines")).flat(),
            corpus="",
            experiment="",
            reading=Reading(documents="lines"),
            text_key="",
            splits={},
            tokenizer_kind=self.tokenizer.kind,
            tokenizer_digest=digest,
            vocab_size=self.tokenizer.vocab_size,
            boundary_id=self.tokenizer.end_id,
            parameters=model.parameter_count(),
        )
