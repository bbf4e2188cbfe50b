"""Scoring a model on validation text while it trains, and keeping its best weights."""

import math
from dataclasses import asdict
from pathlib import Path

import numpy as np

from data_prep.tokens import Stream
from zoo.evaluation.scorer import Score, quick_rows, score
from zoo.layers import quantization
from zoo.layers.language_model import NeuralPredictor, weights_of
from zoo.settings import Train
from zoo.store.files import DamagedFile, read_notes, write_arrays
from zoo.training.failures import HOPELESS_LOSS, Diverged, check_finite
from zoo.training.neural.trainer import Trainer


class Validation:
    def __init__(self, trainer: Trainer, valid: Stream, train: Train, weights_path: Path) -> None:
        self._trainer = trainer
        self._weights_path = weights_path
        self._quantizes = train.quantize
        self.text = _head_of(valid, train.valid_tokens)
        self.predictor = NeuralPredictor(trainer.model)
        self.best = self._stored_best()

    def measure(self, step: int) -> tuple[Score, dict[str, np.ndarray]]:
        """The score of the weights as they would be kept, and those weights."""
        with self._trainer.averaged():
            result = score(self.predictor, self.text, quick_rows(self.text.tokens))
            weights = weights_of(self._trainer.model)
        if not result.nats / result.tokens < HOPELESS_LOSS:
            raise Diverged(step)
        check_finite(weights.values(), step)
        return result, weights

    def check(self, step: int) -> tuple[Score, Score]:
        """Measure, and keep the weights if they are the best. Returns their score and the best."""
        result, weights = self.measure(step)
        # Judged against the file, which may be ahead of a checkpoint that was fallen back on.
        if self.best is None or result.nats / result.tokens < self.best.nats / self.best.tokens:
            if self._quantizes:
                weights = {name: quantization.rounded(array) for name, array in weights.items()}
            write_arrays(self._weights_path, weights, {"step": step, **asdict(result)})
            self.best = result
        return result, self.best

    def _stored_best(self) -> Score | None:
        try:
            notes = read_notes(self._weights_path)
        except DamagedFile:
            return None
        return Score(
            notes["nats"], notes["tokens"], notes["bytes"], notes["lost"], self.text.folded
        )


def _head_of(stream: Stream, tokens: int) -> Stream:
    """The first `tokens` tokens of a stream, with its bytes and lost tokens in proportion."""
    share = min(tokens / stream.tokens, 1)
    size = round(stream.bytes * share)
    lost = math.ceil(stream.lost * share)
    return Stream(stream.ids[: tokens + 1], size, lost, stream.folded)
