"""Keras's `fit`, and the one callback that decides after each step to log, validate or save."""

import math
import threading
import time
from dataclasses import asdict
from typing import Any

import keras
from keras import ops

from data_prep.progress import Progress
from data_prep.tokens import Stream
from zoo.signals import deferred_stop
from zoo.store.journal import Journal
from zoo.store.run import Run
from zoo.training.averaging import has_stalled
from zoo.training.batches import Batches
from zoo.training.checkpoints import Checkpoints
from zoo.training.failures import Diverged, Stopped, check_finite
from zoo.training.fitter import Pruner
from zoo.training.position import Position
from zoo.training.schedule import FEWEST_CHECKS, Schedule
from zoo.training.snapshots import save_snapshot
from zoo.training.train_metrics import TrainMetrics
from zoo.training.trainer import Trainer
from zoo.training.validation import Validation


class TrainingCallback(keras.callbacks.Callback):
    """One Keras epoch spans the whole run: this callback keeps the real epochs."""

    def __init__(
        self,
        run: Run,
        trainer: Trainer,
        batches: Batches,
        valid: Stream,
        progress: Progress,
        pruner: Pruner | None = None,
    ) -> None:
        super().__init__()
        self.pruner, self.is_pruned = pruner, False
        self.run, self.train = run, batches.train
        self.batches, self.journal, self.progress = batches, Journal(run.journal_path), progress
        self.schedule = Schedule.of(batches)
        self.trainer, self.metrics = trainer, TrainMetrics(trainer, batches)
        self.validation = Validation(trainer, valid, self.train, run.weights_path)
        self._curve_steps = self.schedule.curve_steps(self.validation.text.tokens)
        self.checkpoints = Checkpoints(run.folder)
        notes = self.checkpoints.restore(self.trainer.all_variables(), progress.tell)
        self.position = Position(**(notes or {}))
        self.position.checked_at = min(self.position.checked_at, self.share_done)  # if extended
        self._stop_asked = threading.Event()
        self._saved_at = self._step_began = self._clock = time.monotonic()
        self._compiled = self._check_compiled = False

    @property
    def is_over(self) -> bool:
        impatient = self.position.checks_since_best >= (self.train.patience or math.inf)
        return impatient or self.is_pruned or self.share_done == 1

    @property
    def share_done(self) -> float:
        return self.schedule.share_done(self.position.step, self.position.budget_seconds)

    @property
    def tokens_seen(self) -> int:
        return self.position.step * self.batches.tokens_per_step

    def train_to_end(self) -> None:
        """Train to the end, or raise Stopped or Diverged."""
        if not self.is_over:
            if not self.position.step and 0 in self.train.keep_at:
                save_snapshot(self.run, self.trainer, 0, 0)
            self._show("compiling")
            with deferred_stop() as self._stop_asked:
                self.trainer.fit(
                    self.batches.feed(self.position.step, self.schedule.total_steps),
                    steps_per_epoch=self.schedule.total_steps - self.position.step,
                    callbacks=[self],
                    shuffle=False,
                    verbose=0,
                )
        if self._stop_asked.is_set():
            raise Stopped
        if not self.validation.best:  # the best weights were lost: the checkpoint is all there is
            self._validate()

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self._step_began = time.monotonic()
        self.trainer.learning_rate = self.schedule.learning_rate(
            self.position.step, self.position.plateaus, self.position.budget_seconds
        )

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        position, now = self.position, time.monotonic()
        position.step += 1
        position.spend(now - self._clock, on_compiling=not self._compiled)
        self._clock = now
        if not math.isfinite(logs["loss"]):
            raise Diverged(position.step)
        stop = self._stop_asked.is_set()
        check = self.is_over or self._is_check_due()
        log = self.is_over or position.step == 1 or position.step % self.train.log_every == 0
        save = check or stop or now - self._saved_at >= self.train.checkpoint_seconds
        is_on_curve = not check and position.step in self._curve_steps
        keep = position.step in self.train.keep_at
        if log or save or keep or is_on_curve or not self._compiled:
            # Only now is the device waited for. On JAX, `self.model` also fetches the variables.
            ops.convert_to_numpy(self.model.loss_sum)
            now = time.monotonic()
        if self._compiled:  # the first step's time is the compiler's
            self.metrics.step_seconds.append(now - self._step_began)
        self._compiled = True
        if log:
            self._journal(self.metrics.close_interval(position))
        if keep:
            save_snapshot(self.run, self.trainer, position.step, self.tokens_seen)
        if check:
            self._validate()
        elif is_on_curve:
            self._journal(self.validation.measure(position.step)[0].figures("valid/latest_"))
        if check and not self._check_compiled:
            self._check_compiled, spent = True, time.monotonic() - now
            self._clock += spent
            position.spend(spent, on_compiling=True)
        if save:
            self._save()
        if stop or self.is_over:
            self.trainer.stop_training = True
        self._show(self._detail())

    def _is_check_due(self) -> bool:
        is_late = self.share_done - self.position.checked_at >= 1 / FEWEST_CHECKS
        return self.position.step % self.schedule.check_every == 0 or bool(
            self.train.minutes and is_late
        )

    def _validate(self) -> None:
        position, average = self.position, self.trainer.average
        result, best = self.validation.check(position.step)
        position.count_check(nats := result.nats / result.tokens, self.share_done)
        if average and not average.has_begun:
            position.checks.append(nats)
            if has_stalled(position.checks, self.train.average_after or 0):
                average.begin()
                self.progress.note(
                    f"Validation has stalled: averaging from step {position.step:,}."
                )
        if self.pruner and not self.is_over:
            self.is_pruned = self.pruner(self.share_done, result.bpb)
        # MLflow shows a key's last value, so valid/bpb follows the best checkpoint so far.
        # The last check's is left to the final, exact score.
        so_far = {} if self.is_over else best.figures("valid/")
        self._journal(result.figures("valid/latest_") | so_far)

    def _save(self) -> None:
        values = [ops.convert_to_numpy(variable) for variable in self.trainer.all_variables()]
        check_finite(values, self.position.step)
        self.checkpoints.save(self.position.step, values, asdict(self.position))
        self._saved_at = time.monotonic()

    def _journal(self, figures: dict[str, float]) -> None:
        self.journal.log(self.position.step, self.tokens_seen, figures)

    def _show(self, detail: str) -> None:
        total = self.schedule.total_steps
        self.progress.advance("training", round(self.share_done * total), total, detail)

    def _detail(self) -> str:
        latest = self.position.latest
        about = "about " if self.batches.candidates else ""
        parts = [f"perplexity {about}{latest['train/perplexity']:,.1f}"]
        if best := self.validation.best:
            parts.append(f"valid {best.perplexity:,.1f}")
        if speed := latest.get("train/tokens_per_second"):
            parts.append(f"{speed:,.0f} tokens/s")
        return "  ".join(parts)
