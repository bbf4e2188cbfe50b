"""Runs side by side: their figures, the settings that differ, and what cannot be compared."""

import json
import math
from collections.abc import Callable, Sequence
from typing import Any

from data_prep.errors import UserError
from zoo.comparison import comparability
from zoo.comparison.comparability import final_score, group_of
from zoo.comparison.improvement import longer_command, was_still_improving
from zoo.reports.plots import Curve, Panel
from zoo.store.journal import read_journal
from zoo.store.run import Run

_MOST_PANELS = 4


def require_results(runs: Sequence[Run]) -> None:
    for run in runs:
        if run.step is not None or not run.record.splits:
            raise UserError(
                f"{run.name} has no results of its own to compare: score it with `zoo eval`"
            )


def summary(run: Run, beside: Sequence[Run] = ()) -> dict[str, Any]:
    """A run as `--json` gives it."""
    status = run.status  # first, since it reads the record of a run that has just ended
    record = run.record
    groups = {
        split: str(group_of(record, split))
        for split in ("valid", "test")
        if final_score(record, split) is not None
    }
    metrics, is_improving = run.metrics(), was_still_improving(run)
    return {
        "name": run.name,
        "run_id": run.link.get("run_id"),
        "recipe": record.recipe,
        "experiment": record.experiment,
        "status": status,
        "parameters": record.parameters,
        "seconds": record.seconds,
        "reproduced": record.reproduced,
        "verdict": record.verdict,
        "metrics": metrics,
        "group": groups.get("valid"),
        "test_group": groups.get("test"),
        "passes": metrics.get("train/epoch", record.tokens_seen / record.splits["train"].tokens),
        "still_improving": is_improving,
        "longer": longer_command([run]) if is_improving else None,
        "left_out_bytes": record.left_out and record.left_out.bytes,
        "doubts": comparability.doubts(record, (other.record for other in beside)),
    }


def place(summary: dict[str, Any]) -> tuple[Any, ...]:
    """Sorts by experiment and group, and then best first. Lossy groups, then no group, go last."""
    experiment, group, metrics = summary["experiment"], summary["group"], summary["metrics"]
    if group is None:
        return experiment, 2
    is_lossy = "valid/bpb" not in metrics
    return experiment, is_lossy, group, metrics["valid/bpb_lossy" if is_lossy else "valid/bpb"]


def spreadsheet(summaries: Sequence[dict[str, Any]]) -> list[list[Any]]:
    """One row a run, in which figures stay numbers."""
    facts = ["name", "recipe", "experiment", "status", "parameters", "seconds"]
    keys = sorted({key for summary in summaries for key in summary["metrics"]})
    header = [*facts, *keys, "group", "test_group", "passes", "still_improving", "longer"]
    header += ["rank", "tied_with", "seeds", "mean", "spread", "left_out_bytes", "doubts"]
    rows = (
        s | s["metrics"] | {key: " ".join(map(str, s[key])) for key in ("tied_with", "doubts")}
        for s in summaries
    )
    return [header, *([*map(row.get, header)] for row in rows)]


def differing_settings(rows: Sequence[Sequence[Run]]) -> dict[str, list[Any]]:
    """Keys on which rows of runs disagree. A row holds seeds, and has "" for a key it lacks."""
    settings = [{"model.family": row[0].record.family, **row[0].record.settings} for row in rows]
    for values, row in zip(settings, rows, strict=True):
        if row[0].record.is_custom:
            values["model.code"] = row[0].record.code_digest or "unknown"
        if len(row) > 1:
            values["seed"] = sorted(run.record.settings["seed"] for run in row)
    keys = dict.fromkeys(key for values in settings for key in values)
    return {
        key: [values.get(key, "") for values in settings]
        for key in keys
        if len({repr(values[key]) for values in settings if key in values}) > 1
    }


def spelled(value: object) -> str:
    """A setting, for a table."""
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return value if isinstance(value, str) else json.dumps(value)


def cautions(runs: Sequence[Run]) -> list[str]:
    records = {run.handle: run.record for run in runs}
    return [*comparability.cautions([*records.values()]), *comparability.doubt_cautions(records)]


def curves(runs: Sequence[Run], tell: Callable[[str], None]) -> list[Panel]:
    """Against tokens seen: validation, in a panel for each group. One group adds its training."""
    # The table letters only the runs with a final score, and the plot's letters must agree.
    finished_first = sorted(runs, key=lambda run: final_score(run.record) is None)
    letters = comparability.letters(group_of(run.record) for run in finished_first)
    if len(letters) > _MOST_PANELS:
        tell(
            f"The plot shows the first {_MOST_PANELS} of {len(letters)} groups: name other runs "
            "to `zoo compare --plot` to see theirs."
        )
    panels: dict[str, dict[str, Curve]] = {}
    for group, letter in list(letters.items())[:_MOST_PANELS]:
        mark = " *" * bool(group.lossy_vocabulary)
        members = {
            run.handle + mark + f" {comparability.DOUBT_MARK}" * _is_doubted(run, runs): run
            for run in runs
            if group_of(run.record) == group
        }
        label = "validation bits per byte" + f", group {letter}" * (len(letters) > 1)
        panels[label] = {name: validation_curve(run) for name, run in members.items()}
        training = {name: training_curve(run) for name, run in members.items()}
        if len(letters) == 1 and any(tokens for tokens, _ in training.values()):
            panels["training bits per byte"] = training
    drawn = [scores for lines in panels.values() for _, scores in lines.values() if scores]
    log_y = any(max(scores) > 5 * (min(scores) or 1) for scores in drawn)
    return [Panel("tokens seen", label, lines, log_y=log_y) for label, lines in panels.items()]


def _is_doubted(run: Run, beside: Sequence[Run]) -> bool:
    return bool(comparability.doubts(run.record, (other.record for other in beside)))


def validation_curve(run: Run) -> Curve:
    """Bits per byte at each check. A counted model is one point."""
    metric = group_of(run.record).metric
    latest = curve(run, f"valid/latest_{metric}")
    return latest if latest[0] else curve(run, f"valid/{metric}")


def training_curve(run: Run) -> Curve:
    """In bits per byte, less the first point, which is of the untrained model."""
    tokens, losses = curve(run, "train/loss")
    split = run.record.splits["train"]
    return tokens[1:], [loss * split.tokens / split.bytes / math.log(2) for loss in losses[1:]]


def curve(run: Run, key: str) -> Curve:
    entries = [entry for entry in read_journal(run.journal_path)[0] if key in entry.metrics]
    return [entry.tokens for entry in entries], [entry.metrics[key] for entry in entries]
