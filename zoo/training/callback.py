"""Training a neural model: Keras's `fit`, and one callback that logs, validates and saves."""

import contextlib
import math
import threading
import time
from dataclasses import asdict, dataclass, field
from typing import Any

import keras
import numpy as np
from keras import ops

from data_prep.progress import Progress
from data_prep.tokens import Stream
from zoo.evaluation.scorer import Score, perplexity, quick_rows, score
from zoo.layers.language_model import NeuralPredictor, weights_of
from zoo.signals import deferred_stop
from zoo.store.files import DamagedFile, read_notes, write_arrays
from zoo.store.journal import Journal
from zoo.store.run import Run
from zoo.training.averaging import has_stalled
from zoo.training.batches import Batches
from zoo.training.checkpoints import Checkpoints
from zoo.training.failures import Diverged, Stopped
from zoo.training.fitter import Pruner
from zoo.training.schedule import FEWEST_CHECKS, Schedule
from zoo.training.trainer import Trainer

_HOPELESS_LOSS = 700  # nats a token, past which perplexity is no longer a number


@dataclass
class Position:
    """How far training has come. With the variables, this is a checkpoint."""

    step: int = 0
    logged_step: int = 0
    best_nats: float | None = None  # a token, on validation
    checks_since_best: int = 0
    plateaus: int = 0
    seconds: float = 0.0
    compile_seconds: float = 0.0  # those that went on a process's first step and first check
    checks: list[float] = field(default_factory=list)  # nats a token, until averaging begins
    checked_at: float = 0.0  # the share of the run that was done at the last
    latest: dict[str, float] = field(default_factory=dict)  # of the last logging interval

    @property
    def budget_seconds(self) -> float:
        """What counts against train.minutes. Compiling would cost each model a different share."""
        return self.seconds - self.compile_seconds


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
        self.valid = _head_of(valid, self.train.valid_tokens)
        self._curve_steps = self.schedule.curve_steps(self.valid.tokens)
        self.trainer = trainer
        self.predictor = NeuralPredictor(trainer.model)
        self.checkpoints = Checkpoints(run.folder)
        notes = self.checkpoints.restore(self.trainer.all_variables(), progress.tell)
        self.position = Position(**(notes or {}))
        self.position.checked_at = min(self.position.checked_at, self.share_done)  # if extended
        self.best = self._stored_best()
        self._stop_asked = threading.Event()
        self._saved_at = self._step_began = self._clock = time.monotonic()
        self._durations: list[float] = []
        self._compiled = self._check_compiled = False

    @property
    def is_over(self) -> bool:
        impatient = self.position.checks_since_best >= (self.train.patience or math.inf)
        return impatient or self.is_pruned or self.share_done == 1

    @property
    def share_done(self) -> float:
        return self.schedule.share_done(self.position.step, self.position.budget_seconds)

    def train_to_end(self) -> None:
        """Train to the end, or raise Stopped or Diverged."""
        if not self.is_over:
            if not self.position.step and 0 in self.train.keep_at:
                self._keep()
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
        if self.best is None:  # the best weights were lost, and the checkpoint is all there is
            self._validate()

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self._step_began = time.monotonic()
        self.trainer.learning_rate = self.schedule.learning_rate(
            self.position.step, self.position.plateaus, self.position.budget_seconds
        )

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        position, now = self.position, time.monotonic()
        position.step += 1
        position.seconds += now - self._clock
        if not self._compiled:
            position.compile_seconds += now - self._clock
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
            self._durations.append(now - self._step_began)
        self._compiled = True
        if log:
            self._log()
        if keep:
            self._keep()
        if check:
            self._validate()
        elif is_on_curve:
            self._journal(self._scored()[0].figures("valid/latest_"))
        if check and not self._check_compiled:
            self._check_compiled, spent = True, time.monotonic() - now
            self._clock += spent
            position.seconds += spent
            position.compile_seconds += spent
        if save:
            self._save()
        if stop or self.is_over:
            self.trainer.stop_training = True
        self._show(self._detail())

    def _is_check_due(self) -> bool:
        by_time = self.train.minutes and not self.train.validate_every
        is_late = self.share_done - self.position.checked_at >= 1 / FEWEST_CHECKS
        return self.position.step % self.schedule.check_every == 0 or bool(by_time and is_late)

    def _show(self, detail: str) -> None:
        total = self.schedule.total_steps
        self.progress.advance("training", round(self.share_done * total), total, detail)

    def _log(self) -> None:
        position, trainer = self.position, self.trainer
        steps = position.step - position.logged_step
        loss = float(ops.convert_to_numpy(trainer.loss_sum)) / steps
        norm, clipped = (ops.convert_to_numpy(trainer.optimizer.tally) / steps).tolist()
        if not loss < _HOPELESS_LOSS or not math.isfinite(norm):
            raise Diverged(position.step)
        trainer.loss_sum.assign(0.0)
        trainer.optimizer.tally.assign(np.zeros(2, np.float32))
        figures = {
            "train/loss": loss,
            "train/perplexity": perplexity(loss),
            "train/grad_norm": norm,
            "train/clipped": clipped,
            "train/learning_rate": trainer.learning_rate,
            "train/epoch": position.step / self.schedule.steps_per_epoch,
        }
        if self._durations:
            speed = self.batches.tokens_per_step / float(np.mean(self._durations))
            figures["train/tokens_per_second"] = speed
        self._journal(figures)
        position.latest |= figures
        position.logged_step, self._durations = position.step, []

    def _scored(self) -> tuple[Score, dict[str, np.ndarray]]:
        """The validation score of the weights as they would be kept, and those weights."""
        trainer = self.trainer
        with trainer.average.in_place() if trainer.average else contextlib.nullcontext():
            result = score(self.predictor, self.valid, quick_rows(self.valid.tokens))
            weights = weights_of(trainer.model)
        if not result.nats / result.tokens < _HOPELESS_LOSS or not _finite(list(weights.values())):
            raise Diverged(self.position.step)
        return result, weights

    def _validate(self) -> None:
        position, trainer = self.position, self.trainer
        result, weights = self._scored()
        nats = result.nats / result.tokens
        if position.best_nats is None or nats < position.best_nats:
            position.best_nats, position.checks_since_best = nats, 0
        else:
            position.checks_since_best += 1
            position.plateaus += 1
        position.checked_at = self.share_done
        if trainer.average and not trainer.average.has_begun:
            position.checks.append(nats)
            if has_stalled(position.checks, self.train.average_after or 0):
                trainer.average.begin()
                self.progress.note(
                    f"Validation has stalled: averaging from step {position.step:,}."
                )
        # Judged against the file, which may be ahead of a checkpoint that was fallen back on.
        if self.best is None or nats < self.best.nats / self.best.tokens:
            write_arrays(self.run.weights_path, weights, {"step": position.step, **asdict(result)})
            self.best = result
        if self.pruner and not self.is_over:
            self.is_pruned = self.pruner(self.share_done, result.bpb)
        # MLflow shows a key's last value, so valid/bpb follows the best checkpoint so far.
        # The last check's is left to the final, exact score.
        best = {} if self.is_over else self.best.figures("valid/")
        self._journal({**result.figures("valid/latest_"), **best})

    def _keep(self) -> None:
        step, average = self.position.step, self.trainer.average
        with average.in_place() if average else contextlib.nullcontext():
            weights = weights_of(self.trainer.model)
        (path := self.run.snapshot_path(step)).parent.mkdir(exist_ok=True)
        write_arrays(
            path, weights, {"step": step, "tokens_seen": step * self.batches.tokens_per_step}
        )

    def _save(self) -> None:
        values = [ops.convert_to_numpy(variable) for variable in self.trainer.all_variables()]
        if not _finite(values):
            raise Diverged(self.position.step)
        self.checkpoints.save(self.position.step, values, asdict(self.position))
        self._saved_at = time.monotonic()

    def _journal(self, figures: dict[str, float]) -> None:
        step = self.position.step
        self.journal.log(step, step * self.batches.tokens_per_step, figures)

    def _stored_best(self) -> Score | None:
        try:
            notes = read_notes(self.run.weights_path)
        except DamagedFile:
            return None
        return Score(
            notes["nats"], notes["tokens"], notes["bytes"], notes["lost"], self.valid.folded
        )

    def _detail(self) -> str:
        latest = self.position.latest
        about = "about " if self.batches.candidates else ""
        parts = [f"perplexity {about}{latest['train/perplexity']:,.1f}"]
        if self.best:
            parts.append(f"valid {self.best.perplexity:,.1f}")
        if speed := latest.get("train/tokens_per_second"):
            parts.append(f"{speed:,.0f} tokens/s")
        return "  ".join(parts)


def _head_of(stream: Stream, tokens: int) -> Stream:
    """At most `tokens` tokens, with bytes and losses in proportion."""
    share = min(tokens / stream.tokens, 1)
    size, lost = round(stream.bytes * share), math.ceil(stream.lost * share)
    return Stream(stream.ids[: tokens + 1], size, lost, stream.folded)


def _finite(arrays: list[np.ndarray]) -> bool:
    return all(np.isfinite(array).all() for array in arrays)
