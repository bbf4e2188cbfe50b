"""How long a run is, when it is checked, and its learning rate at each step."""

import math
from dataclasses import dataclass

from zoo.settings.train import Train, default_length
from zoo.training.neural.batches import Batches

UNBOUNDED = 2**31 - 1  # steps, of a run that only its time budget ends
FEWEST_CHECKS = 8
_FEWEST_STEPS_FOR_A_CURVE = 40


@dataclass(frozen=True)
class Schedule:
    train: Train
    steps_per_epoch: int
    total_steps: int
    check_every: int

    @classmethod
    def of(cls, batches: Batches) -> "Schedule":
        train = batches.train
        epoch = batches.steps_per_epoch
        check_every = epoch
        if train.max_steps:
            total = train.max_steps
        elif train.epochs:
            total = max(round(train.epochs * epoch), 1)
        elif train.minutes:
            total = UNBOUNDED
        else:
            budget = math.ceil(train.token_budget / batches.tokens_per_step)
            total = default_length(epoch, budget, train.max_epochs)
            check_every = min(epoch, math.ceil(total / FEWEST_CHECKS))
        return cls(train, epoch, total, train.validate_every or check_every)

    @property
    def falls_to_zero(self) -> bool:
        return self.train.schedule in ("cosine", "linear")

    def curve_steps(self, valid_tokens: int) -> set[int]:
        """The steps at which a run with few checks is also scored, only so that it has a curve."""
        train, total = self.train, self.total_steps
        if train.validate_every or train.minutes or total < _FEWEST_STEPS_FOR_A_CURVE:
            return set()
        is_cheap = total * train.batch_size * train.window >= 2 * FEWEST_CHECKS * valid_tokens
        points = FEWEST_CHECKS if is_cheap else FEWEST_CHECKS // 2
        # Each stretch between two checks is cut into equal parts.
        stretch = min(self.check_every, total)
        parts = math.ceil(points / math.ceil(total / stretch))
        starts = range(0, total, stretch) if parts > 1 else ()
        return {start + stretch * part // parts for start in starts for part in range(1, parts)}

    def share_done(self, step: int, seconds: float) -> float:
        """The share of the run that is done, by steps or by time, whichever is further along."""
        by_time = seconds / 60 / self.train.minutes if self.train.minutes else 0
        return min(max(step / self.total_steps, by_time), 1)

    def learning_rate(self, step: int, plateaus: int, seconds: float = 0) -> float:
        """The rate of the step after `step` steps, of whose checks `plateaus` set no new best."""
        if self.train.minutes and (self.falls_to_zero or self.total_steps < UNBOUNDED):
            step = int(self.share_done(step, seconds) * self.total_steps)
        train = self.train
        if train.schedule == "plateau":
            return train.learning_rate * train.decay_factor**plateaus
        if train.schedule == "step":
            epoch = step // self.steps_per_epoch + 1
            return train.learning_rate * train.decay_factor ** max(epoch - train.decay_after, 0)
        if self.falls_to_zero:
            warmup = int(train.warmup * self.total_steps)
            if step < warmup:
                return train.learning_rate * (step + 1) / warmup
            done = (step - warmup) / (self.total_steps - warmup)
            left = 1 - done if train.schedule == "linear" else (1 + math.cos(math.pi * done)) / 2
            return train.learning_rate * left
        return train.learning_rate
