"""An ablation: the `recipes` of one script in their order, and what each step gained."""

import statistics
from dataclasses import dataclass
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
    """In the order given. There are none unless they are of one race, or of no race."""
    rows = [one for one in ranking.as_given if one.results and _first(one).record.step]
    # A seed that was cut off is a row of its own, beside that of the seeds that finished.
    scored = {_first(one).record.recipe for one in rows if one.scores}
    unscored = {_first(one).record.recipe: one for one in rows if not one.scores}
    rows = [one for one in rows if one.scores or _stands_for_its_step(one, scored, unscored)]
    records = [_first(one).record for one in rows]
    is_each_once = len({record.recipe for record in records}) == len(records)
    if len(rows) < 2 or not is_each_once or len({record.race for record in records}) > 1:
        return []
    steps = []
    changes = changes_by_step([_settings(_first(one)) for one in rows])
    for place, (one, change) in enumerate(zip(rows, changes, strict=True)):
        gap = difference(rows[place - 1], one) if place else None
        gain, margin = (-gap.bpb, gap.high - gap.bpb) if gap else (None, None)
        steps.append(Step(str(records[place].step), place + 1, one, change, gain, margin))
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


def _stands_for_its_step(
    contender: Contender, scored: set[str], unscored: dict[str, Contender]
) -> bool:
    recipe = _first(contender).record.recipe
    return recipe not in scored and unscored[recipe] is contender


def _settings(run: Results) -> dict[str, object]:
    settings = {FAMILY: run.record.family, **run.record.settings}
    del settings["seed"]  # which of a step's seeds comes first is chance
    return settings


def _gain(step: Step) -> Cell | None:
    if step.gain is None:
        return None
    return Cell(step.gain, f"{step.gain:+.4f} ± {step.margin:.4f}")


def _training_perplexity(contender: Contender) -> Cell | None:
    """At the check whose weights were kept, so that it stands beside the validation score."""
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
