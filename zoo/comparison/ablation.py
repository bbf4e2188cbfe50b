"""An ablation: the `recipes` of one script in their order, and what each step gained."""

import statistics
from dataclasses import dataclass, replace
from typing import Literal

from zoo.comparison.changes import FAMILY, changes_by_step
from zoo.comparison.leaderboard import leaderboard
from zoo.comparison.ranking import Contender, Ranking, difference
from zoo.comparison.table import Cell, Table
from zoo.store.results import Results
from zoo.terminal.formatting import perplexity_text


@dataclass(frozen=True)
class Step:
    name: str
    number: int  # from 1
    contender: Contender
    change: str  # from the step before
    gain: float | None = None  # validation bits per byte saved, if the two scores compare
    margin: float | None = None  # half of the gain's 95% interval

    @property
    def verdict(self) -> Literal["better", "worse", "tied"] | None:
        if self.gain is None or self.margin is None:
            return None
        if abs(self.gain) <= self.margin:
            return "tied"
        return "better" if self.gain > 0 else "worse"


def steps_of(ranking: Ranking) -> list[Step]:
    """The ablation among some runs, or no steps if they hold none.

    The runs of a race stand in their script's order, and single runs in the order given.
    """
    rows = _one_row_a_step(ranking.as_given)
    races = {_first(one).record.race for one in rows}
    if len(rows) < 2 or len(races) > 1:
        return []
    rows.sort(key=lambda one: min(run.record.trial or 0 for run in one.results))
    steps = []
    changes = changes_by_step([_settings(_first(one)) for one in rows])
    for place, (one, change) in enumerate(zip(rows, changes, strict=True)):
        gap = difference(rows[place - 1], one) if place else None
        step = Step(str(_first(one).record.step), place + 1, one, change)
        steps.append(replace(step, gain=-gap.bpb, margin=gap.high - gap.bpb) if gap else step)
    return steps


def steps_table(ranking: Ranking, steps: list[Step]) -> Table:
    board = leaderboard(ranking, [step.contender for step in steps])
    records = []
    for step, row in zip(steps, board.rows, strict=True):
        cells = dict(zip(board.header, row, strict=True))
        has_ended_well = all(run.status == "finished" for run in step.contender.runs)
        records.append(
            {
                "step": step.name,
                "what it changes": step.change,
                "parameters": cells.get("parameters"),
                "train ppl": _training_perplexity(step.contender),
                "valid ppl": cells.get("valid ppl"),
                "test ppl": cells.get("test ppl"),
                "group": cells.get("group"),
                "valid bpb": cells.get("valid bpb"),
                "gain": _gain(step),
                "verdict": step.verdict if has_ended_well else cells["status"],
            }
        )
    return Table.of_records(records)


def _first(contender: Contender) -> Results:
    return contender.results[0]


def _one_row_a_step(contenders: list[Contender]) -> list[Contender]:
    """The row that stands for each step. There are none if a step was scored in two ways."""
    by_recipe: dict[str, list[Contender]] = {}
    for one in contenders:
        if one.results and _first(one).record.step:
            by_recipe.setdefault(_first(one).record.recipe, []).append(one)
    rows = []
    for alike in by_recipe.values():
        # A seed that was cut off is a row of its own, beside that of the seeds that finished.
        scored = [one for one in alike if one.scores]
        if len(scored) > 1:
            return []
        rows.append(scored[0] if scored else alike[0])
    return rows


def _settings(run: Results) -> dict[str, object]:
    settings = {FAMILY: run.record.family, **run.record.settings}
    del settings["seed"]  # a step has several, and any of them may come first
    return settings


def _gain(step: Step) -> Cell | None:
    if step.gain is None:
        return None
    return Cell(step.gain, f"{step.gain:+.4f} ± {step.margin:.4f}")


def _training_perplexity(contender: Contender) -> Cell | None:
    """The mean training perplexity at the check whose weights were kept and scored."""
    values = []
    for run in contender.results:
        _, training = run.training_perplexities()
        _, validation = run.curve("valid/latest_perplexity")
        if training and run.status == "finished":
            values.append(training[validation.index(min(validation))])
    if not values:
        return None
    mean = statistics.fmean(values)
    return Cell(mean, perplexity_text(mean))
