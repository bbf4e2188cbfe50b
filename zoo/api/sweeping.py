"""Sweeps over a recipe's settings."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from zoo.api.messages import tell
from zoo.api.requests import AnyRecipe, Machine, Overrides, script_of
from zoo.api.texts import AnyText, text_keys
from zoo.comparison.advice import advice
from zoo.comparison.leaderboard import leaderboard
from zoo.comparison.table import Table
from zoo.experiments.sweep.plan import SweepPlan
from zoo.experiments.sweep.running import run_sweep
from zoo.experiments.sweep.study import Sweep
from zoo.experiments.sweep.summary import SweepSummary
from zoo.training.start import Request

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = ["settings", "group", "valid bpb", "spread", "rank", "copies left out", "status"]


def sweep(
    recipe: AnyRecipe,
    settings: Mapping[str, object] | None = None,
    *,
    seeds: int | None = None,
    trials: int | None = None,
    text: AnyText | None = None,
    valid: AnyText | None = None,
    test: AnyText | None = None,
    name: str | None = None,
    experiment: str | None = None,
    backend: str | None = None,
    device: str = "auto",
    workers: int | None = None,
    offline: bool = False,
    send_text: bool = False,
    quiet: bool = False,
) -> "pd.DataFrame":
    """As `zoo sweep`, with a row for each setting. A list varies a key, as does "LOW..HIGH"."""
    texts = text_keys(text=text, valid=valid, test=test)
    plan = plan_sweep(recipe, settings or {}, texts, seeds, trials, experiment)
    machine = Machine(backend, device, 1, offline, quiet, workers, send_text)
    swept = run_plan(plan, name, None, machine)
    for caution in swept.summary.ranking.cautions():
        tell(caution)
    return swept.spreadsheet().frame()


def plan_sweep(
    recipe: AnyRecipe,
    settings: Mapping[str, object],
    texts: Overrides,
    seeds: int | None,
    trials: int | None,
    experiment: str | None,
) -> SweepPlan:
    return SweepPlan.of(
        Request(script_of(recipe), texts, None, experiment), settings, seeds, trials
    )


@dataclass(frozen=True)
class SweepResult:
    plan: SweepPlan
    summary: SweepSummary
    link: str | None  # to its plot in MLflow

    def table(self) -> Table:
        ranking = self.summary.ranking
        return leaderboard(ranking, ranking.best_first, "settings").only(_COLUMNS)

    def spreadsheet(self) -> Table:
        rows = []
        for result in map(self.summary.result, self.summary.ranking.best_first):
            used = self.plan.first_recipe(result["settings"]).flat()  # as the recipe types them
            row = {key: used.get(key, value) for key, value in result.pop("settings").items()}
            runs = {"runs": [*result["runs"]], "outcomes": [*result["runs"].values()]}
            rows.append(row | result | runs | {"doubts": " ".join(result["doubts"])})
        return Table([*rows[0]], [[*map(row.get, rows[0])] for row in rows])

    def advice(self) -> list[str]:
        return advice(self.summary.ranking)


def run_plan(
    plan: SweepPlan, name: str | None, storage: str | None, machine: Machine
) -> SweepResult:
    with machine.at_work() as here:
        sweep = Sweep(plan, name, storage, here.progress)
        return SweepResult(sweep.plan, *run_sweep(sweep, here.options, here.tracker, here.progress))
