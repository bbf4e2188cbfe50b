"""How far training has come. With the variables, this is a checkpoint."""

from dataclasses import dataclass, field


@dataclass
class Position:
    step: int = 0
    logged_step: int = 0
    best_nats: float | None = None  # a token, on validation
    checks_since_best: int = 0
    plateaus: int = 0
    seconds: float = 0.0
    compile_seconds: float = 0.0  # those that went on a process's first step and first check
    check_seconds: float = 0.0  # of the longest check that compiled nothing
    checks: list[float] = field(default_factory=list)  # nats a token, until averaging begins
    checked_at: float = 0.0  # the share of the run that was done at the last
    latest: dict[str, float] = field(default_factory=dict)  # of the last logging interval

    @property
    def budget_seconds(self) -> float:
        """What counts against train.minutes, with time set aside for the last check.

        Compiling is left out, since it would cost each model a different share.
        """
        return self.seconds - self.compile_seconds + self.check_seconds

    def spend(self, seconds: float, on_compiling: bool) -> None:
        self.seconds += seconds
        if on_compiling:
            self.compile_seconds += seconds

    def count_check(self, nats: float, share_done: float) -> None:
        if self.best_nats is None or nats < self.best_nats:
            self.best_nats, self.checks_since_best = nats, 0
        else:
            self.checks_since_best += 1
            self.plateaus += 1
        self.checked_at = share_done
