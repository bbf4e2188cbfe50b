"""`zoo sweep`: training a recipe over a grid or a range of its settings."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from zoo.api.messages import tell
from zoo.api.requests import AnyRecipe, Machine, Overrides, script_of
from zoo.api.texts import AnyText, text_overrides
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
    """Sweeps as `zoo sweep` does, and returns a row for each setting that was tried.

    A key of `settings` is varied if its value is a list, or a range such as "LOW..HIGH".
    """
    texts = text_overrides(text=text, valid=valid, test=test)
    plan = plan_sweep(recipe, settings or {}, texts, seeds, trials, experiment)
    machine = Machine(
        backend, device, offline=offline, quiet=quiet, workers=workers, send_text=send_text
    )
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
    request = Request(script_of(recipe), texts, experiment=experiment)
    return SweepPlan.of(request, settings, seeds, trials)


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
        header = list(rows[0])
        return Table(header, [[row.get(key) for key in header] for row in rows])

    def advice(self) -> list[str]:
        return advice(self.summary.ranking)


def run_plan(
    plan: SweepPlan, name: str | None, storage: str | None, machine: Machine
) -> SweepResult:
    with machine.training_context() as context:
        sweep = Sweep(plan, name, storage, context.progress)
        summary, link = run_sweep(sweep, context.options, context.tracker, context.progress)
        return SweepResult(sweep.plan, summary, link)
