"""A ranking for programs: an object or a row for each run, however the leaderboard groups them."""

from collections.abc import Sequence
from typing import Any

from zoo.comparison.ablation import Step, steps_of
from zoo.comparison.comparability import doubts, group_of
from zoo.comparison.improvement import longer_command, was_still_improving
from zoo.comparison.leaderboard import differing_settings
from zoo.comparison.ranking import Contender, Ranking, RunScore, difference
from zoo.comparison.table import Table
from zoo.store.results import Results

Summary = dict[str, Any]  # a JSON object
_BEFORE_METRICS = ["name", "recipe", "experiment", "status", "parameters", "seconds"]
_AFTER_METRICS = ["group", "test_group", "passes", "still_improving", "longer", "rank", "tied_with"]
_AFTER_METRICS += ["seeds", "mean", "spread", "left_out_bytes", "doubts", "model_bytes"]
_OF_A_STEP = ["step", "step_number", "change", "gain", "gain_margin"]
_GAPS = {"difference": "bpb", "difference_low": "low", "difference_high": "high"}


def summary(run: Results) -> Summary:
    record = run.record
    is_improving = was_still_improving(run)

    def group_name(split: str) -> str | None:
        return None if record.final_score(split) is None else str(group_of(record, split))

    return {
        "name": run.name,
        "run_id": run.mlflow_id,
        "recipe": record.recipe,
        "experiment": record.experiment,
        "status": run.status,
        "parameters": record.parameters,
        "model_bytes": run.model_bytes or None,
        "seconds": record.seconds,
        "verdict": record.verdict,
        "metrics": run.metrics,
        "group": group_name("valid"),
        "test_group": group_name("test"),
        "passes": run.passes,
        "still_improving": is_improving,
        "longer": longer_command([run]) if is_improving and run.can_resume else None,
        "left_out_bytes": record.left_out.bytes if record.left_out else None,
        "doubts": doubts(record),
    }


def ranked_summaries(ranking: Ranking) -> dict[Results, Summary]:
    """Returns each run's summary, best first, with its row's rank and any ablation's step."""
    steps = {step.contender: step for step in steps_of(ranking)}
    found = {}
    for one in ranking.best_first:
        shared = rank_summary(one) | {"seeds": len(one.runs)}
        if steps:
            shared |= _step_summary(steps.get(one))
        for run in sorted(one.results, key=lambda run: run.record.final_score() or float("inf")):
            found[run] = summary(run) | shared | {"doubts": ranking.doubts(run)}
    return found


def _step_summary(step: Step | None) -> Summary:
    if step is None:
        return dict.fromkeys(_OF_A_STEP)
    values = step.name, step.number, step.change, step.gain, step.margin
    return dict(zip(_OF_A_STEP, values, strict=True))


def rank_summary(one: Contender) -> Summary:
    return {"rank": one.rank, "tied_with": one.tied_with, "mean": one.mean, "spread": one.spread}


def compared_summaries(ranking: Ranking, runs: Sequence[Results]) -> list[Summary]:
    """Returns each run's summary, with the settings that differ and its gap from the first."""
    ranked = ranked_summaries(ranking)
    settings = differing_settings([[run] for run in runs])
    alone = [Contender([RunScore.of(run)], run.name) for run in runs]
    first, *others = ranking.as_given
    mean_gaps = {run: difference(first, one) for one in others for run in one.results}
    found = []
    for number, run in enumerate(runs):
        own_settings = {}
        for key, cells in settings.items():
            if cell := cells[number]:
                own_settings[key] = cell.value
        gap = difference(alone[0], alone[number]) if number else None
        mean_gap = mean_gaps.get(run)
        compared: Summary = {
            "settings": own_settings,
            "difference": gap._asdict() if gap else None,
            "mean_difference": mean_gap._asdict() if mean_gap else None,
        }
        found.append(ranked[run] | compared)
    return found


def spreadsheet(summaries: Sequence[Summary]) -> Table:
    metrics = sorted({key for one in summaries for key in one["metrics"]})
    header = [*_BEFORE_METRICS, *metrics, *_AFTER_METRICS]
    if any("step" in one for one in summaries):
        header += _OF_A_STEP
    rows = []
    for one in summaries:
        joined = {key: " ".join(map(str, one[key])) for key in ("tied_with", "doubts")}
        cells = one | one["metrics"] | joined
        rows.append([cells.get(column) for column in header])
    return Table(header, rows)


def compared_spreadsheet(ranking: Ranking, runs: Sequence[Results]) -> Table:
    summaries = compared_summaries(ranking, runs)
    table = spreadsheet(summaries)
    settings = differing_settings([[run] for run in runs])
    rows = []
    for number, row in enumerate(table.rows):
        gap = summaries[number]["difference"] or {}
        gap_cells = [gap.get(key) for key in _GAPS.values()]
        setting_cells = [cells[number] for cells in settings.values()]
        rows.append([*row, *gap_cells, *setting_cells])
    return Table([*table.header, *_GAPS, *settings], rows)
