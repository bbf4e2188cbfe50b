"""Probes of what each model can remember."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from data_prep.errors import UserError
from zoo.api.requests import AnyRecipe, Machine, Overrides, with_their_keys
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
        task, rows = self.task, []
        lengths = [f"{length}{'*' * (length > task.trained_length)}" for length in task.lengths]
        for result in self.results:
            rate, has_diverged = (
                result["learning_rate"],
                all(t["diverged"] for t in result["tried"]),
            )
            shares = (figure(share, ".1%") for share in result["accuracy"].values())
            sizes = (figure(result[key], ",") for key in ("parameters", "state"))
            rows.append(
                [
                    result["label"],
                    *shares,
                    Cell(rate, "diverged" if has_diverged else f"{rate:g}"),
                    *sizes,
                ]
            )
        rows.append(["chance", *[figure(task.chance, ".1%")] * len(lengths), None, None, None])
        return Table([task.unit, *lengths, "learning rate", "parameters", "state"], rows)


def probe(
    recipes: Sequence[AnyRecipe], overrides: Overrides, task: str, machine: Machine
) -> ProbeResult:
    plans = [ProbePlan.of(*pair, TASKS[task]) for pair in with_their_keys(recipes, overrides)]
    for plan in plans:
        if sum(plan.label == other.label for other in plans) > 1:
            raise UserError(f"two of these recipes are named {plan.recipe}: drop or rename one")
    with machine.at_work() as here:
        folder = suite.probe(plans, here.options.hardware, here.progress)
        link = here.tracker.send_probe(folder)
    return ProbeResult(TASKS[task], read_results(folder), folder / PLOT, link)
