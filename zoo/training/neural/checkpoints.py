"""The last two states of training, each whole enough to carry on from exactly."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.errors import UserError
from zoo.store.files import DamagedFile, read_arrays, read_notes, write_arrays
from zoo.store.journal import read_journal, write_journal
from zoo.store.run import Run

KEPT = 2
_NAME = "[0-9]" * 12 + ".npz"  # exactly, so that a copy that the user keeps here is left alone


@dataclass
class Position:
    """How far training has come. With the variables, this makes a checkpoint."""

    step: int = 0
    logged_step: int = 0
    best_nats: float | None = None  # the best validation loss, in nats a token
    checks_since_best: int = 0
    plateaus: int = 0
    seconds: float = 0.0
    compile_seconds: float = 0.0  # spent on a process's first step and first check
    check_seconds: float = 0.0  # of the longest check that compiled nothing
    checks: list[float] = field(default_factory=list)  # nats a token, until averaging begins
    checked_at: float = 0.0  # the share of the run that was done at the last check
    latest: dict[str, float] = field(default_factory=dict)  # the figures that were logged last

    @property
    def budget_seconds(self) -> float:
        """The seconds that count against train.minutes, with time set aside for the last check.

        Compiling is left out, since it would cost each model a different share.
        """
        return self.seconds - self.compile_seconds + self.check_seconds

    def spend(self, seconds: float, on_compiling: bool) -> None:
        self.seconds += seconds
        if on_compiling:
            self.compile_seconds += seconds

    def count_check(self, nats: float, share_done: float) -> None:
        if self.best_nats is None or nats < self.best_nats:
            self.best_nats, self.checks_since_best = nats, 0
        else:
            self.checks_since_best += 1
            self.plateaus += 1
        self.checked_at = share_done


class Checkpoints:
    def __init__(self, run_folder: Path) -> None:
        self._folder = run_folder / "checkpoints"

    def save(self, step: int, values: Sequence[np.ndarray], notes: dict[str, Any]) -> None:
        self._folder.mkdir(exist_ok=True)
        arrays = {f"{index:03}": value for index, value in enumerate(values)}
        write_arrays(self._folder / f"{step:012}.npz", arrays, notes)
        for stale in [*self._paths()[KEPT:], *self._folder.glob(f".{_NAME}.*.partial")]:
            stale.unlink()

    def restore(
        self, variables: Sequence[Any], tell: Callable[[str], None]
    ) -> dict[str, Any] | None:
        """Fill `variables` from the newest checkpoint that is whole, and return its notes."""
        for path in self._paths():
            try:
                arrays, notes = read_arrays(path)
            except DamagedFile:
                tell(f"Checkpoint {path.name} is damaged: falling back to the one before, if any.")
                path.replace(self._folder / "damaged")
                continue
            if [tuple(v.shape) for v in variables] != [a.shape for a in arrays.values()]:
                raise UserError(
                    f"{path} does not fit this model: its settings or code have changed"
                )
            for variable, array in zip(variables, arrays.values(), strict=True):
                variable.assign(array.astype(variable.dtype))  # seeds differ in type by backend
            return notes
        return None

    @property
    def newest_step(self) -> int:
        return max((int(path.stem) for path in self._paths()), default=0)

    def newest_position(self) -> Position:
        """The position of the newest checkpoint that is whole, or the start if there is none."""
        for path in self._paths():
            with contextlib.suppress(DamagedFile):
                return Position(**read_notes(path))
        return Position()

    def _paths(self) -> list[Path]:
        return sorted(self._folder.glob(_NAME), reverse=True)


def rewind_journal(run: Run) -> None:
    """Drop the points past the newest checkpoint: with other settings, they will not come again."""
    entries = read_journal(run.journal_path)[0]
    step = Checkpoints(run.folder).newest_step
    if any(entry.step > step for entry in entries):
        run.update(rewinds=run.record.rewinds + 1)
        write_journal(run.journal_path, (entry for entry in entries if entry.step <= step))
