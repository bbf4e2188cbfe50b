"""The minutes of an `auto`, as times on the clock."""

import math
from dataclasses import dataclass

from data_prep.progress import Progress
from zoo.machine import timing
from zoo.machine.timing import Deadline, Forecast

_CLOSING_SHARE, _MOST_CLOSING_SECONDS = 0.1, 10  # for the page and the winner's logged model
_SHARE_BEFORE_CUT_OFF = 0.08  # losing a mixture that is nearly scored is worse than being late
_LATEST_LOGGING_SECONDS = 5  # after the cut-off


@dataclass(frozen=True)
class Budget:
    seconds: float
    began: float  # for one that carries on, as though it had never stopped

    @property
    def spent(self) -> float:
        return timing.now() - self.began

    @property
    def end(self) -> float:
        return self.after(1)

    @property
    def deadline(self) -> Deadline:
        """For the last model."""
        due = self.end - min(_CLOSING_SHARE * self.seconds, _MOST_CLOSING_SECONDS)
        return Deadline(due, max(self.end, due + _SHARE_BEFORE_CUT_OFF * self.seconds))

    def after(self, share: float) -> float:
        """The time at which that share is spent."""
        return self.began + share * self.seconds

    def work_left(self) -> float:
        """The processor seconds that a thread gets until the last model is due, under this load."""
        return self.deadline.seconds_left() / timing.slowdown()

    def work_before_cut_off(self) -> float:
        """The same, until it is given up."""
        return (self.deadline.cut_off - timing.now()) / timing.slowdown()

    def seconds_for_logging(self) -> float:
        """How long to wait for MLflow, which can also finish in the background."""
        return max(self.deadline.cut_off + _LATEST_LOGGING_SECONDS - timing.now(), 0.5)


class OverrunWarning(Forecast):
    """For the work that the first model cannot do without: says so, if its pace is too slow."""

    def __init__(self, budget: Budget, progress: Progress) -> None:
        super().__init__(progress)
        self._budget, self._warned_of = budget, budget.seconds

    def expect(self, task: str, end: float) -> None:
        if (needed := end - self._budget.began) > self._warned_of:
            self._warned_of = 1.5 * needed
            self.tell(
                f"At this pace of {task}, the first model needs at least "
                f"{math.ceil(needed / 6) / 10:g} minutes, and the budget is "
                f"{self._budget.seconds / 60:g}. It goes on; or stop it, and give more "
                "train.minutes or a shorter text."
            )
