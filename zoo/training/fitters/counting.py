"""Fitting a model by counting. The family's settings do the work."""

import time
from typing import cast

from data_prep.progress import Progress
from zoo.machine import system
from zoo.settings.model import CountedSettings
from zoo.store.files import write_arrays
from zoo.store.run import Run
from zoo.training.devices import Hardware
from zoo.training.fitters.base import FitResult, Fitter


class CountingFitter(Fitter):
    def start(self, hardware: Hardware) -> dict[str, str]:
        self.settings = cast(CountedSettings, self.recipe.model)
        self.settings.check_countable()
        return system.describe("numpy", None)

    def fit(self, run: Run, progress: Progress) -> FitResult:
        began = time.monotonic()
        record = run.record
        arrays, sizes, figures = self.settings.count(self.prepared, progress)
        write_arrays(run.weights_path, arrays, {})
        predictor = self.settings.load_predictor(arrays, record.vocab_size, record.boundary_id)
        changes = {"parameters": sum(sizes.values()), "parameters_by_layer": sizes}
        tokens = self.prepared.streams["train"].tokens
        seconds = time.monotonic() - began
        return FitResult(
            predictor, figures, steps=0, tokens=tokens, seconds=seconds, changes=changes
        )
