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
    """The time that an `auto` has. Its "work" is in processor seconds, whatever the load."""

    seconds: float
    began: float  # moved back, in an auto that carries on, by the time that it had already spent

    @property
    def spent(self) -> float:
        return timing.now() - self.began

    @property
    def end(self) -> float:
        return self.time_at(1)

    @property
    def deadline(self) -> Deadline:
        """The last model's deadline, which leaves a little time for the page and for MLflow."""
        due = self.end - min(_CLOSING_SHARE * self.seconds, _MOST_CLOSING_SECONDS)
        return Deadline(due, max(self.end, due + _SHARE_BEFORE_CUT_OFF * self.seconds))

    def time_at(self, share: float) -> float:
        """The time on the clock at which that share of the budget is spent."""
        return self.began + share * self.seconds

    def work_left(self) -> float:
        """The processor seconds that a thread gets until the last model is due, under this load."""
        return self.deadline.seconds_left() / timing.slowdown()

    def work_before_cut_off(self) -> float:
        """The processor seconds that a thread gets until the last model is given up."""
        return (self.deadline.cut_off - timing.now()) / timing.slowdown()

    def seconds_for_logging(self) -> float:
        """How long to wait for MLflow, which can also finish in the background."""
        return max(self.deadline.cut_off + _LATEST_LOGGING_SECONDS - timing.now(), 0.5)


class OverrunWarning(Forecast):
    """Warns when work that the first model cannot do without will outlast the budget."""

    def __init__(self, budget: Budget, progress: Progress) -> None:
        super().__init__(progress)
        self._budget = budget
        self._warn_above = budget.seconds

    def expect(self, task: str, end: float) -> None:
        needed = end - self._budget.began
        if needed > self._warn_above:
            self._warn_above = 1.5 * needed  # so that it warns again only of much worse
            self.tell(
                f"At this pace of {task}, the first model needs at least "
                f"{math.ceil(needed / 6) / 10:g} minutes, and the budget is "
                f"{self._budget.seconds / 60:g}. It goes on; or stop it, and give more "
                "train.minutes or a shorter text."
            )
