"""`zoo probe`: testing what each model can remember, on generated sequences."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from data_prep.errors import UserError
from zoo.api.requests import AnyRecipe, Machine, Overrides, scripts_with_overrides
from zoo.comparison.table import Cell, Table, figure
from zoo.experiments.probe import suite
from zoo.experiments.probe.plan import ProbePlan
from zoo.experiments.probe.tasks import TASKS, MemoryTask
from zoo.store.probe_folder import PLOT, read_results


@dataclass(frozen=True)
class ProbeResult:
    task: MemoryTask
    results: list[dict[str, Any]]  # as JSON
    plot: Path
    link: str | None

    def table(self) -> Table:
        task = self.task
        lengths = [f"{n}*" if n > task.trained_length else str(n) for n in task.lengths]
        rows: list[list[object]] = []
        for result in self.results:
            accuracies = [figure(share, ".1%") for share in result["accuracy"].values()]
            rate = result["learning_rate"]
            has_diverged = all(trial["diverged"] for trial in result["tried"])
            rate_cell = Cell(rate, "diverged" if has_diverged else f"{rate:g}")
            sizes = [figure(result[key], ",") for key in ("parameters", "state")]
            rows.append([result["label"], *accuracies, rate_cell, *sizes])
        chance = [figure(task.chance, ".1%")] * len(lengths)
        rows.append(["chance", *chance, None, None, None])
        return Table([task.unit, *lengths, "learning rate", "parameters", "state"], rows)


def probe(
    recipes: Sequence[AnyRecipe], overrides: Overrides, task: str, machine: Machine
) -> ProbeResult:
    scripts = scripts_with_overrides(recipes, overrides)
    plans = [ProbePlan.of(script, changes, TASKS[task]) for script, changes in scripts]
    for plan in plans:
        if sum(plan.label == other.label for other in plans) > 1:
            raise UserError(f"two of these recipes are named {plan.recipe}: drop or rename one")
    with machine.training_context() as context:
        folder = suite.probe(plans, context.options.hardware, context.progress)
        link = context.tracker.send_probe(folder)
    return ProbeResult(TASKS[task], read_results(folder), folder / PLOT, link)
