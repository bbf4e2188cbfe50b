"""The learning curves of ranked runs. The seeds of a row are one line, with a band."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from zoo.comparison.comparability import DOUBT_MARK, Group, group_of, letters
from zoo.comparison.ranking import Contender, Ranking
from zoo.reports.plots import Curve, Panel
from zoo.store.results import Results

_MOST_PANELS = 4


def _minutes_per_token(run: Results) -> float:
    """Returns the run's mean pace, so that a pause before it was resumed does not count."""
    if run.record.tokens_seen:
        return run.record.seconds / 60 / run.record.tokens_seen
    return 1 / 60 / (run.metrics.get("train/tokens_per_second") or math.inf)


_AXES: dict[str, tuple[str, Callable[[Results], float]]] = {  # a label, and what a token adds
    "tokens": ("tokens seen", lambda run: 1),
    "passes": ("passes over the text", lambda run: 1 / run.record.splits["train"].tokens),
    "minutes": ("minutes", _minutes_per_token),
}


def curves(ranking: Ranking, tell: Callable[[str], None], against: str = "tokens") -> list[Panel]:
    """Returns a panel of validation curves for each group. A lone group also gets its training."""
    rows = [one for one in ranking.best_first if one.results]
    groups = letters(group_of(one.results[0].record) for one in rows)  # in the ranking's order
    if len(groups) > _MOST_PANELS:
        tell(
            f"The plot shows the first {_MOST_PANELS} of {len(groups)} groups: name other runs "
            "to `zoo compare --plot` to see theirs."
        )
    panels = []
    for group, letter in list(groups.items())[:_MOST_PANELS]:
        members = {}
        for one in rows:
            if group_of(one.results[0].record) == group:
                members[_legend_name(one, group)] = one.results
        label = "validation bits per byte"
        if len(groups) > 1:
            label += f", group {letter}"
        panels.append(panel_of(members, validation_curve, against, label))
        training = panel_of(members, training_curve, against, "training bits per byte")
        if len(groups) == 1 and any(xs for xs, _ in training.curves.values()):
            panels.append(training)
    drawn = [scores for panel in panels for _, scores in panel.curves.values() if scores]
    log_y = any(max(scores) > 5 * (min(scores) or 1) for scores in drawn)
    return [replace(panel, log_y=log_y) for panel in panels]


def _legend_name(one: Contender, group: Group) -> str:
    name = one.label if len(one.results) > 1 else one.results[0].handle
    if group.lossy_vocabulary:
        name += " *"
    if one.doubts:
        name += f" {DOUBT_MARK}"
    return name


def panel_of(
    rows: Mapping[str, Sequence[Results]],
    curve_of: Callable[[Results], Curve],
    against: str,
    y_label: str,
) -> Panel:
    """Returns a panel with a line for each row of seeds, against tokens, passes or minutes."""
    x_label, per_token = _AXES[against]
    lines = {}
    bands = {}
    for name, runs in rows.items():
        seeds = []
        for run in runs:
            unit = per_token(run)
            tokens, ys = curve_of(run)
            seeds.append(([unit * count for count in tokens], ys))
        line, band = mean_and_band(seeds)
        lines[name] = line
        if len(runs) > 1:
            bands[name] = band
    return Panel(x_label, y_label, lines, bands=bands)


def mean_and_band(seeds: Sequence[Curve]) -> tuple[Curve, Curve]:
    """Returns the mean curve, and the lowest and the highest seed along it.

    Timed seeds are checked at different steps, and end at different ones. So all are stretched
    to their mean length, and the line ends at the mean of their last scores.
    """
    seeds = [(xs, ys) for xs, ys in seeds if xs]
    if not seeds:
        return ([], []), ([], [])
    length = np.mean([xs[-1] for xs, _ in seeds])
    stretched = [np.array(xs) * (length / xs[-1] if xs[-1] else 1) for xs, _ in seeds]
    # The line has the points of the seed with the most, from where every seed has begun.
    latest_start = max(xs[0] for xs in stretched)
    grid = np.unique(np.maximum(max(stretched, key=len), latest_start))
    values = np.array([np.interp(grid, x, y) for x, (_, y) in zip(stretched, seeds, strict=True)])
    line = grid.tolist(), values.mean(0).tolist()
    band = values.min(0).tolist(), values.max(0).tolist()
    return line, band


def validation_curve(run: Results) -> Curve:
    """Returns the bits per byte at each check. A counted model has one point."""
    metric = group_of(run.record).metric
    latest = run.curve(f"valid/latest_{metric}")
    return latest if latest[0] else run.curve(f"valid/{metric}")


def training_curve(run: Results) -> Curve:
    """Returns the training loss in bits per byte, without the untrained model's first point."""
    tokens, losses = run.curve("train/loss")
    split = run.record.splits["train"]
    return tokens[1:], [loss * split.tokens / split.bytes / math.log(2) for loss in losses[1:]]
