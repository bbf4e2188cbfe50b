"""The learning curves of ranked runs."""

import math
from collections.abc import Callable

from zoo.comparison.comparability import DOUBT_MARK, group_of, letters
from zoo.comparison.ranking import Ranking
from zoo.reports.plots import Curve, Panel
from zoo.store.results import Results

_MOST_PANELS = 4


def curves(ranking: Ranking, tell: Callable[[str], None]) -> list[Panel]:
    """Against tokens seen: validation, in a panel for each group. One group adds its training."""
    runs = [run for one in ranking.best_first for run in one.results]
    groups = letters(group_of(run.record) for run in runs)  # which begin as the ranking's do
    if len(groups) > _MOST_PANELS:
        tell(
            f"The plot shows the first {_MOST_PANELS} of {len(groups)} groups: name other runs "
            "to `zoo compare --plot` to see theirs."
        )
    panels: dict[str, dict[str, Curve]] = {}
    for group, letter in list(groups.items())[:_MOST_PANELS]:
        mark = " *" * bool(group.lossy_vocabulary)
        members = {
            run.handle + mark + f" {DOUBT_MARK}" * bool(ranking.doubts(run)): run
            for run in runs
            if group_of(run.record) == group
        }
        label = "validation bits per byte" + f", group {letter}" * (len(groups) > 1)
        panels[label] = {name: validation_curve(run) for name, run in members.items()}
        training = {name: training_curve(run) for name, run in members.items()}
        if len(groups) == 1 and any(tokens for tokens, _ in training.values()):
            panels["training bits per byte"] = training
    drawn = [scores for lines in panels.values() for _, scores in lines.values() if scores]
    log_y = any(max(scores) > 5 * (min(scores) or 1) for scores in drawn)
    return [Panel("tokens seen", label, lines, log_y=log_y) for label, lines in panels.items()]


def validation_curve(run: Results) -> Curve:
    """Bits per byte at each check. A counted model is one point."""
    metric = group_of(run.record).metric
    latest = run.curve(f"valid/latest_{metric}")
    return latest if latest[0] else run.curve(f"valid/{metric}")


def training_curve(run: Results) -> Curve:
    """In bits per byte, less the first point, which is of the untrained model."""
    tokens, losses = run.curve("train/loss")
    split = run.record.splits["train"]
    return tokens[1:], [loss * split.tokens / split.bytes / math.log(2) for loss in losses[1:]]
