"""The training loop: take steps until something is due, do that, and go on."""

import enum
import math
import threading
import time
from dataclasses import asdict, replace

from keras import ops

from data_prep.progress import Progress
from data_prep.tokens import Stream
from zoo.machine.signals import deferred_stop
from zoo.machine.timing import NO_DEADLINE, Deadline
from zoo.store.journal import Journal
from zoo.store.run import Run
from zoo.training.failures import Stopped, check_finite
from zoo.training.fitters.base import Pruner
from zoo.training.neural.averaging import has_stalled
from zoo.training.neural.batches import Batches, Block
from zoo.training.neural.checkpoints import Checkpoints, Position
from zoo.training.neural.schedule import FEWEST_CHECKS, Schedule
from zoo.training.neural.train_metrics import TrainMetrics
from zoo.training.neural.trainer import Trainer, save_snapshot
from zoo.training.neural.validation import Validation

_SHARE_TO_WIND_DOWN = 0.08  # of the time so far: a run that ends at a high rate is much worse


class Due(enum.Enum):
    """What Python may have to do after a step."""

    LOG = enum.auto()
    SNAPSHOT = enum.auto()
    CHECK = enum.auto()  # a validation that may keep the weights, lower the rate or end the run
    CURVE = enum.auto()  # a validation that is only logged
    SAVE = enum.auto()


class TrainingLoop:
    """Trains a run to its end. Constructing one restores its newest checkpoint, if it has any."""

    def __init__(
        self,
        run: Run,
        trainer: Trainer,
        batches: Batches,
        valid: Stream,
        progress: Progress,
        pruner: Pruner | None = None,
        deadline: Deadline = NO_DEADLINE,
    ) -> None:
        self.run = run
        self.trainer = trainer
        self.batches = batches
        self.train = batches.train
        self.progress = progress
        self.pruner = pruner
        self.deadline = deadline
        self.is_pruned = False
        self.journal = Journal(run.journal_path)
        self.schedule = Schedule.of(batches)
        self.metrics = TrainMetrics(trainer, batches)
        self.validation = Validation(trainer, valid, self.train, run.weights_path)
        self._curve_steps = self.schedule.curve_steps(self.validation.text.tokens)
        self.checkpoints = Checkpoints(run.folder)
        notes = self.checkpoints.restore(trainer.all_variables(), progress.tell)
        self.position = Position(**(notes or {}))
        self.position.checked_at = min(self.position.checked_at, self.share_done)  # if extended
        self._saved_at = self._clock = time.monotonic()
        self._has_checked = False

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
            with deferred_stop() as stop_asked:
                self._train(stop_asked)
        if not self.validation.best:  # the best weights were lost: the checkpoint is all there is
            self._check()

    def _train(self, stop_asked: threading.Event) -> None:
        position = self.position
        if position.step == 0 and 0 in self.train.keep_at:
            save_snapshot(self.run, self.trainer, 0, 0)
        self._show("compiling")
        blocks = self.batches.feed(position.step)
        block = next(blocks)
        while not (self.is_over or stop_asked.is_set()):
            if position.step not in block.steps:
                block = next(blocks)
            self._take_steps(block)
            if self.deadline != NO_DEADLINE:
                self._follow_deadline()
            due = self._due_in(steps=0)
            if Due.LOG in due:
                self._journal(self.metrics.close_interval(position))
            if Due.SNAPSHOT in due:
                save_snapshot(self.run, self.trainer, position.step, self.tokens_seen)
            if Due.CHECK in due:
                self._check()
            elif Due.CURVE in due:
                score, _ = self.validation.measure(position.step)
                self._journal(score.figures("valid/latest_"))
            if Due.SAVE in due:
                self._save()
            self._show(self._detail())
        if stop_asked.is_set():
            if position.step > self.checkpoints.newest_step:
                self._save()
            raise Stopped

    def _take_steps(self, block: Block) -> None:
        """Take as many steps as fit in one call of the trainer, but none past anything due."""
        position = self.position
        rates: list[float] = []
        for ahead in range(min(self.trainer.steps_a_call, block.steps.stop - position.step)):
            seconds = position.budget_seconds + self._seconds_for(ahead)
            rates.append(
                self.schedule.learning_rate(position.step + ahead, position.plateaus, seconds)
            )
            if self._due_in(steps=ahead + 1):
                break
        self.trainer.take_steps(block, position.step, rates)
        position.step += len(rates)
        position.spend(self._lap(), on_compiling=self.trainer.step_seconds is None)
        self.metrics.count_call(rates)

    def _follow_deadline(self) -> None:
        """Move the schedule's end to the deadline, which itself moves with the machine's load."""
        position = self.position
        end = 60 * (self.schedule.train.minutes or math.inf)
        wanted = position.budget_seconds + self.deadline.seconds_left() - position.check_seconds
        soonest = min(end, (1 + _SHARE_TO_WIND_DOWN) * position.budget_seconds)
        minutes = max(wanted, soonest, 1e-3) / 60
        self.schedule = replace(self.schedule, train=self.train.changed({"minutes": minutes}))

    def _due_in(self, steps: int) -> set[Due]:
        """What will be due after so many more steps, if they are as quick as the last."""
        train, position = self.train, self.position
        seconds = self._seconds_for(steps)
        step = position.step + steps
        share = self.schedule.share_done(step, position.budget_seconds + seconds)
        is_last = share == 1
        is_late = bool(train.minutes) and share - position.checked_at >= 1 / FEWEST_CHECKS
        due = set()
        if is_last or is_late or step == 1 or step % train.log_every == 0:
            due.add(Due.LOG)
        if step in train.keep_at:
            due.add(Due.SNAPSHOT)
        if is_last or is_late or step % self.schedule.check_every == 0:
            due |= {Due.CHECK, Due.SAVE}
        if step in self._curve_steps:
            due.add(Due.CURVE)
        if time.monotonic() + seconds - self._saved_at >= train.checkpoint_seconds:
            due.add(Due.SAVE)
        return due

    def _seconds_for(self, steps: int) -> float:
        return steps * (self.trainer.step_seconds or 0)

    def _check(self) -> None:
        """Validate, and act on the score: keep the best weights, begin averaging, or prune."""
        position, average = self.position, self.trainer.average
        result, best = self.validation.check(position.step)
        nats = result.nats / result.tokens
        position.count_check(nats, self.share_done)
        seconds = self._lap()
        position.spend(seconds, on_compiling=not self._has_checked)
        if self._has_checked:
            position.check_seconds = max(position.check_seconds, seconds)
        self._has_checked = True
        if average and not average.has_begun:
            position.checks.append(nats)
            if has_stalled(position.checks, self.train.average_after or 0):
                average.begin()
                self.progress.note(
                    f"Validation has stalled: averaging from step {position.step:,}."
                )
        if self.pruner and not self.is_over:
            self.is_pruned = self.pruner(position.checked_at, result.bpb)
        # MLflow shows a key's last value, so valid/bpb follows the best checkpoint so far.
        # The last check's is left to the final, exact score.
        so_far = {} if self.is_over else best.figures("valid/")
        self._journal(result.figures("valid/latest_") | so_far)

    def _save(self) -> None:
        values = [ops.convert_to_numpy(variable) for variable in self.trainer.all_variables()]
        check_finite(values, self.position.step)
        self.checkpoints.save(self.position.step, values, asdict(self.position))
        self._saved_at = time.monotonic()

    def _lap(self) -> float:
        """The seconds since the last lap."""
        before, self._clock = self._clock, time.monotonic()
        return self._clock - before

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
