"""Fitting nothing: a model that was trained elsewhere is only fetched, to be scored."""

import time
from typing import cast

from data_prep.progress import Progress
from zoo.machine import system
from zoo.settings import Recipe
from zoo.settings.model import YardstickSettings
from zoo.store.files import write_arrays
from zoo.store.run import Run
from zoo.terminal.formatting import duration
from zoo.training.costs import Speed, guessed_rate
from zoo.training.devices import Hardware
from zoo.training.fitters.base import FitResult, Fitter

_SAMPLED_TOKENS = 240
_SAMPLING_COST = 12  # drawing a token takes as long as scoring so many


class YardstickFitter(Fitter):
    @staticmethod
    def memory(recipe: Recipe, text_bytes: int) -> int:
        """The bytes of its weights, and as many again while they load."""
        return 8 * cast(YardstickSettings, recipe.model).parameter_count()

    def start(self, hardware: Hardware) -> dict[str, str]:
        self.settings = cast(YardstickSettings, self.recipe.model)
        self._download = self.settings.download_notice()
        self._gpu = self.settings.gpu_name(hardware.device)
        return system.describe(self.settings.library, self._gpu)

    def build(self, weights: object) -> int:
        return self.settings.parameter_count()

    def expected_seconds(self, speed: Speed | None = None) -> float | None:
        """Guess from its operations, since it cannot be timed before it is fetched."""
        if self._gpu:
            return None
        counts = [*self._held_out_tokens(), *[_SAMPLING_COST] * _SAMPLED_TOKENS]
        operations = sum(map(self.settings.scoring_operations, counts))
        return operations / (guessed_rate() * system.physical_cores())

    def notices(self) -> list[str]:
        tokens = sum(self._held_out_tokens())
        seconds = self.expected_seconds()
        source = self.settings.source
        lines = [self._download] if self._download else []
        if seconds:
            lines.append(
                f"{source} will take about {duration(seconds)} to score {tokens:,} tokens."
            )
        return lines

    def fit(self, run: Run, progress: Progress) -> FitResult:
        began = time.monotonic()
        progress.advance("fetching the model", 0, 1)
        predictor = self.settings.load_on(self._gpu is not None, run.record.boundary_id)
        write_arrays(run.weights_path, {}, {})  # empty: the record's revision stands for them
        seconds = time.monotonic() - began
        return FitResult(predictor, figures={}, steps=0, tokens=0, seconds=seconds, changes={})

    def _held_out_tokens(self) -> list[int]:
        return [ids.tokens for split, ids in self.prepared.streams.items() if split != "train"]
