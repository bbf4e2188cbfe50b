"""The loss, gradient norm and speed of the steps since they were last logged."""

import math
from collections.abc import Sequence

import numpy as np
from keras import ops

from zoo.evaluation.scorer import perplexity
from zoo.training.failures import HOPELESS_LOSS, Diverged
from zoo.training.neural.batches import Batches
from zoo.training.neural.checkpoints import Position
from zoo.training.neural.trainer import Trainer


class TrainMetrics:
    """Gathers the figures of training. The sums stay on the device, so no step waits for them."""

    def __init__(self, trainer: Trainer, batches: Batches) -> None:
        self._trainer, self._batches = trainer, batches
        self._learning_rate = 0.0
        self._timed_steps, self._timed_seconds = 0, 0.0

    def count_call(self, learning_rates: Sequence[float]) -> None:
        """Take in the trainer's last call, which took a step at each of these rates."""
        self._learning_rate = learning_rates[-1]
        if self._trainer.step_seconds is not None:
            self._timed_steps += len(learning_rates)
            self._timed_seconds += len(learning_rates) * self._trainer.step_seconds

    def close_interval(self, position: Position) -> dict[str, float]:
        """Return the means since the last logging, and start the next interval from zero."""
        trainer = self._trainer
        steps = position.step - position.logged_step
        loss = float(ops.convert_to_numpy(trainer.loss_sum)) / steps
        norm, clipped = (ops.convert_to_numpy(trainer.optimizer.tally) / steps).tolist()
        if not loss < HOPELESS_LOSS or not math.isfinite(norm):
            raise Diverged(position.step)
        trainer.loss_sum.assign(0.0)
        trainer.optimizer.tally.assign(np.zeros(2, np.float32))
        figures = {
            "train/loss": loss,
            "train/perplexity": perplexity(loss),
            "train/grad_norm": norm,
            "train/clipped": clipped,
            "train/learning_rate": self._learning_rate,
            "train/epoch": position.step / self._batches.steps_per_epoch,
        }
        if self._timed_seconds:
            tokens = self._timed_steps * self._batches.tokens_per_step
            figures["train/tokens_per_second"] = tokens / self._timed_seconds
        position.latest |= figures
        position.logged_step = position.step
        self._timed_steps, self._timed_seconds = 0, 0.0
        return figures
