"""Dynamic evaluation (Krause et al. 2018): score a few tokens, then learn from them, and so on."""

from dataclasses import dataclass

import keras
import numpy as np
from keras import ops

from data_prep.progress import Progress
from zoo import backend
from zoo.backend import Tensor
from zoo.layers.language_model import LanguageModel

SEGMENT = 10  # tokens that are scored between two updates
_EPSILON = 2e-5
# How much of the training text is read to measure the usual size of each weight's gradient.
_STATISTICS_ROWS = 50
_STATISTICS_BATCHES = 100
_MOST_TRIES = 6  # in one direction, for one setting


@dataclass(frozen=True)
class Rates:
    learning_rate: float = 1e-4
    decay: float = 0.002  # how strongly the weights are drawn back to the trained ones


class DynamicEvaluator:
    """Scores a text while it learns from it. It adapts copies, so the model never changes."""

    def __init__(self, model: LanguageModel, train: np.ndarray, progress: Progress) -> None:
        self._model = model
        self._progress = progress
        self._trained = [ops.array(np.asarray(weight)) for weight in model.trainable_variables]
        self._scales = self._root_mean_squares(train)
        self._mean_scale = float(np.mean([np.mean(scale) for scale in self._scales]))
        self._step = backend.compiled(self._adapt, [])

    def fit(self, ids: np.ndarray) -> Rates:
        """Finds the best rates: each in turn is tripled, or cut to a third, while that helps."""
        totals: dict[Rates, float] = {}

        def total(rates: Rates) -> float:
            if rates not in totals:
                label = f"fitting the rates, try {len(totals) + 1}"
                found = self.nats(ids, rates, label).sum(dtype=np.float64)
                totals[rates] = float(np.nan_to_num(found, nan=np.inf))
            return totals[rates]

        def climb(best: Rates, rate_factor: float, decay_factor: float) -> Rates:
            for _ in range(_MOST_TRIES):
                other = Rates(best.learning_rate * rate_factor, min(best.decay * decay_factor, 1))
                if total(other) >= total(best) * (1 - 1e-4):
                    break
                best = other
            return best

        best = Rates()
        for rate_factor, decay_factor in ((3, 1), (1, 3)):
            start = best
            best = climb(start, rate_factor, decay_factor)
            if best == start:
                best = climb(start, 1 / rate_factor, 1 / decay_factor)
        return best

    def nats(self, ids: np.ndarray, rates: Rates, task: str = "adapting") -> np.ndarray:
        """Returns -ln p of each of ids[1:], starting from the trained weights."""
        weights = self._trained
        state = self._model.initial_state(1)
        parts = []
        settings = np.array([rates.learning_rate, rates.decay], np.float32)
        for start in range(0, len(ids) - 1, SEGMENT):
            self._progress.advance(task, start, len(ids))
            segment = np.resize(np.asarray(ids[start : start + SEGMENT + 1], np.int32), SEGMENT + 1)
            nats, state, weights = self._step(
                segment[None], state, settings, *weights, *self._trained, *self._scales
            )
            parts.append(np.asarray(nats)[0])
        return np.concatenate(parts)[: len(ids) - 1]

    def _adapt(
        self, ids: Tensor, state: Tensor, rates: Tensor, *arrays: Tensor
    ) -> tuple[Tensor, Tensor, list[Tensor]]:
        """Scores one segment, and returns its nats, the state after it and the updated weights."""
        count = len(self._trained)
        weights = arrays[:count]
        trained = arrays[count : 2 * count]
        scales = arrays[2 * count :]
        learning_rate, decay = rates[0], rates[1]
        gradients, (nats, state) = self._gradients(ids, state, *weights)  # scored before learning
        adapted = [
            w
            + ops.minimum(decay * r / self._mean_scale, 1) * (w0 - w)
            - learning_rate * g / (r + _EPSILON)
            for w, w0, r, g in zip(weights, trained, scales, gradients, strict=True)
        ]
        return nats, state, adapted

    def _gradients(
        self, ids: Tensor, state: Tensor, *weights: Tensor
    ) -> tuple[list[Tensor], tuple[Tensor, Tensor]]:
        def loss(weights: list[Tensor]) -> tuple[Tensor, tuple[Tensor, Tensor]]:
            mapping = list(zip(self._model.trainable_variables, weights, strict=True))
            with keras.StatelessScope(mapping):
                nats, after = self._model.nats(ids[:, :-1], ids[:, 1:], state)
            return ops.mean(nats), (nats, after)

        gradients, rest = backend.gradient_with_aux(loss, list(weights))
        return [backend.dense(gradient) for gradient in gradients], rest

    def _root_mean_squares(self, train: np.ndarray) -> list[Tensor]:
        """Returns the root mean square of each weight's gradient on the training text."""
        gradients_of = backend.compiled(self._gradients, [])
        starts = np.arange(_STATISTICS_ROWS)[:, None] * (len(train) // _STATISTICS_ROWS)
        squares = [0.0] * len(self._trained)
        state = self._model.initial_state(_STATISTICS_ROWS)
        for batch in range(_STATISTICS_BATCHES):
            self._progress.advance("measuring gradients", batch, _STATISTICS_BATCHES)
            ids = train[(starts + batch * SEGMENT + np.arange(SEGMENT + 1)) % len(train)]
            gradients, (_, state) = gradients_of(np.asarray(ids, np.int32), state, *self._trained)
            squares = [total + g * g for total, g in zip(squares, gradients, strict=True)]
        return [ops.sqrt(total / _STATISTICS_BATCHES) for total in squares]
