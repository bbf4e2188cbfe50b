"""`zoo run auto`: training the best model that a budget of minutes allows."""

import math
from dataclasses import dataclass
from pathlib import Path

from zoo.api.comparing import Leaderboard
from zoo.api.opening import AnyRun, open_model
from zoo.api.requests import Machine, Overrides
from zoo.experiments.auto import again
from zoo.experiments.auto.plan import AutoPlan
from zoo.experiments.auto.remarks import remarks
from zoo.experiments.auto.running import Auto
from zoo.experiments.auto.runs import has_won
from zoo.machine import timing
from zoo.store.auto_status import auto_lock, is_too_large
from zoo.store.run import RACE_PAGE, REPORTS, Run, all_runs


@dataclass(frozen=True)
class AutoResult:
    name: str
    winner: Run
    leaderboard: Leaderboard
    too_large: list[str]  # the runs that could not win for their size
    commands: list[str]  # the commands that train the winner again
    page_link: str | None
    seconds: float

    @property
    def page(self) -> Path:
        return self.winner.folder / REPORTS / RACE_PAGE

    @property
    def is_latest(self) -> bool:
        """Whether the name `latest` now stands for the winner."""
        return all_runs()[-1].record.race == self.winner.record.race


def find_best(
    overrides: Overrides,
    machine: Machine,
    name: str | None = None,
    experiment: str | None = None,
    start_from: AnyRun | None = None,
    register: str | None = None,
) -> AutoResult:
    began = timing.now()
    parent = None if start_from is None else open_model(start_from)
    plan = AutoPlan.of(overrides, name, experiment, parent)
    with machine.training_context() as context:
        if register is not None:
            context.tracker.check_registry(register)
        auto = Auto(plan, context.options, context.progress, began)
        with auto_lock(auto.runs.name, auto.runs.id):
            winner = auto.run()
            runs = [*auto.runs.by_label().values()]
            leaderboard = Leaderboard([run.results() for run in runs])
            page = winner.folder / REPORTS / RACE_PAGE
            leaderboard.save(page=page, remarks=remarks(winner, runs, plan.minutes))
            # If it has won already, it ended in an earlier command, and this one has time to spare.
            waits_for_mlflow = register is not None or has_won(winner)
            with winner.claimed():
                assert winner.record.auto
                winner.update(auto=winner.record.auto.model_copy(update={"has_won": True}))
        patience = math.inf if waits_for_mlflow else auto.runs.budget.seconds_for_logging()
        link = context.tracker.send(winner, RACE_PAGE, patience)
        if register is not None:
            context.tracker.register(winner, register)
    too_large = [run.name for run in runs if is_too_large(run)]
    commands = again.commands(winner, runs, parent)
    seconds = timing.now() - began
    leaderboard = Leaderboard([run.results() for run in runs])  # now with their ids in MLflow
    return AutoResult(auto.runs.name, winner, leaderboard, too_large, commands, link, seconds)
