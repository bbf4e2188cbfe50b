"""Fitting nothing: a model that was trained elsewhere is only fetched, to be scored."""

import time
from typing import cast

from data_prep.progress import Progress
from zoo import system
from zoo.formatting import duration
from zoo.settings.model import BorrowedSettings
from zoo.store.files import write_arrays
from zoo.store.run import Run
from zoo.training.devices import Hardware
from zoo.training.fitter import FitResult, Fitter

_SHARE_OF_PEAK = 0.55  # of the speed of a plain matrix product, as measured with GPT-2
_SAMPLING_COST = 3000  # tokens that could be scored while the samples are drawn


class Borrowing(Fitter):
    def start(self, hardware: Hardware) -> dict[str, str]:
        self.settings = cast(BorrowedSettings, self.recipe.model)
        self._download = self.settings.download_notice()
        return system.describe("torch", None)

    def build(self, weights: object) -> int:
        return self.settings.parameter_count()

    def expected_seconds(self) -> float:
        read = sum(count * self.settings.reads_of_a_token(count) for count in self._held_out())
        operations = 2 * self.settings.parameter_count() * (read + _SAMPLING_COST)
        return operations / (_SHARE_OF_PEAK * system.matrix_rate())

    def notices(self) -> list[str]:
        tokens, seconds = sum(self._held_out()), duration(self.expected_seconds())
        scoring = f"{self.settings.source} will take about {seconds} to score {tokens:,} tokens."
        return [self._download, scoring] if self._download else [scoring]

    def fit(self, run: Run, progress: Progress) -> FitResult:
        began, record = time.monotonic(), run.record
        progress.advance("fetching the model", 0, 1)
        predictor = self.settings.load_predictor({}, record.vocab_size, record.boundary_id)
        write_arrays(run.weights_path, {}, {})  # empty: the record's revision stands for them
        return FitResult(predictor, {}, 0, 0, time.monotonic() - began, {})

    def _held_out(self) -> list[int]:
        return [ids.tokens for split, ids in self.prepared.streams.items() if split != "train"]
