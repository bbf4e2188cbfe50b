"""Fitting a model that combines other runs, which the family's settings do."""

import time
from collections.abc import Mapping
from typing import cast

import numpy as np

from data_prep.progress import Progress
from zoo import backend, system
from zoo.inference.quick import quick_predictor
from zoo.settings.model import CombinedSettings
from zoo.store.files import write_arrays
from zoo.store.model_source import ModelSource
from zoo.store.run import Run
from zoo.training.devices import Hardware
from zoo.training.fitter import FitResult, Fitter

_SECONDS, _SECONDS_A_TOKEN = 4, 2e-4  # the latter of held-out text, for each member and for none


class Combining(Fitter):
    def start(self, hardware: Hardware) -> dict[str, str]:
        self.settings = cast(CombinedSettings, self.recipe.model)
        if hardware.backend and self.settings.members:
            backend.start(hardware.backend)
        return system.describe("numpy", None)

    def build(self, weights: Mapping[str, np.ndarray] | None) -> int:
        self._weights = dict(weights or {})
        return 0

    def expected_seconds(self) -> float | None:
        tokens = sum(s.tokens for split, s in self.prepared.streams.items() if split != "train")
        return _SECONDS + _SECONDS_A_TOKEN * tokens * (1 + len(self.settings.members))

    def fit(self, run: Run, progress: Progress) -> FitResult:
        began, record = time.monotonic(), run.record
        sources = ModelSource.of_run(run).members(self._weights)
        members = [quick_predictor(source, progress.note) for source in sources]
        arrays, sizes = self.settings.fit(self.prepared, members, self.recipe.seed, progress)
        write_arrays(run.weights_path, arrays | self._weights, {})
        predictor = self.settings.combine(arrays, members, record.boundary_id)
        sizes |= {f"member {one.name}": one.parameters for one in record.members}
        changes = {"parameters": sum(sizes.values()), "parameters_by_layer": sizes}
        tokens = self.prepared.streams["train"].tokens
        return FitResult(predictor, {}, 0, tokens, time.monotonic() - began, changes)
