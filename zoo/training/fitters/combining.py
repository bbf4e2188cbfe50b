"""Fitting a model that combines other runs. The family's settings do the work."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import cast

import numpy as np

from data_prep.progress import Progress
from zoo import backend
from zoo.inference.quick import quick_predictor
from zoo.machine import system
from zoo.settings.model import CombinedSettings
from zoo.store.files import DamagedFile, read_arrays, write_arrays
from zoo.store.model_source import ModelSource
from zoo.store.run import Run
from zoo.training.costs import Speed
from zoo.training.devices import Hardware
from zoo.training.fitters.base import FitResult, Fitter

_CHECKPOINT = "checkpoints/000000000000.npz"  # what was made before Ctrl-C


class CombiningFitter(Fitter):
    def start(self, hardware: Hardware) -> dict[str, str]:
        self.settings = cast(CombinedSettings, self.recipe.model)
        if self.settings.members and hardware.backend not in (None, backend.default_name()):
            backend.start(hardware.backend)
        return system.describe("numpy", None)

    def build(self, weights: Mapping[str, np.ndarray] | None) -> int:
        self._weights = dict(weights or {})
        return 0

    def expected_seconds(self, speed: Speed) -> None:
        return None  # only reading with its members would tell

    def fit(self, run: Run, progress: Progress) -> FitResult:
        began = time.monotonic()
        record = run.record
        sources = ModelSource.of_run(run).members(self._weights)
        members = [quick_predictor(source, progress.note) for source in sources]
        unfinished = run.folder / _CHECKPOINT
        arrays = self._weights | _arrays_in(unfinished) | _arrays_in(run.weights_path)
        try:
            lowered = self.settings.fit(
                self.prepared, members, self.recipe.seed, arrays, self.deadline, progress
            )
        except KeyboardInterrupt:
            unfinished.parent.mkdir(exist_ok=True)
            write_arrays(unfinished, arrays, {})
            raise
        chosen = {f"model.{name}": value for name, value in lowered.items()}
        run.update(settings=record.settings | chosen, fitted=record.fitted | chosen)
        write_arrays(run.weights_path, arrays, {})
        unfinished.unlink(missing_ok=True)
        predictor = self.settings.combine(arrays, members, record.boundary_id)
        sizes = self.settings.parameters_by_part(arrays)
        sizes |= {f"member {one.name}": one.parameters for one in record.members}
        changes = {"parameters": sum(sizes.values()), "parameters_by_layer": sizes}
        tokens = self.prepared.streams["train"].tokens
        seconds = time.monotonic() - began
        return FitResult(
            predictor, figures={}, steps=0, tokens=tokens, seconds=seconds, changes=changes
        )


def _arrays_in(path: Path) -> dict[str, np.ndarray]:
    """The arrays in a file. A missing or damaged file gives none, and so they are made again."""
    try:
        return read_arrays(path)[0]
    except DamagedFile:
        return {}
