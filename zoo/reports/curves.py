"""The learning curves of ranked runs. The seeds of a row are one line, with a band."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from zoo.comparison.comparability import DOUBT_MARK, group_of, letters
from zoo.comparison.ranking import Ranking
from zoo.reports.plots import Curve, Panel
from zoo.store.results import Results

_MOST_PANELS = 4


def _minutes_a_token(run: Results) -> float:
    """At the run's mean pace, so that a pause before it was resumed does not count."""
    if run.record.tokens_seen:
        return run.record.seconds / 60 / run.record.tokens_seen
    return 1 / 60 / (run.metrics.get("train/tokens_per_second") or math.inf)


_AXES: dict[str, tuple[str, Callable[[Results], float]]] = {  # a label, and what a token adds
    "tokens": ("tokens seen", lambda run: 1),
    "passes": ("passes over the text", lambda run: 1 / run.record.splits["train"].tokens),
    "minutes": ("minutes", _minutes_a_token),
}


def curves(ranking: Ranking, tell: Callable[[str], None], against: str = "tokens") -> list[Panel]:
    """Validation, in a panel for each group. One group adds its training."""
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
        for one in (one for one in rows if group_of(one.results[0].record) == group):
            marks = " *" * bool(group.lossy_vocabulary) + f" {DOUBT_MARK}" * bool(one.doubts)
            members[(one.label if one.results[1:] else one.results[0].handle) + marks] = one.results
        label = "validation bits per byte" + f", group {letter}" * (len(groups) > 1)
        panels.append(panel_of(members, validation_curve, against, label))
        training = panel_of(members, training_curve, against, "training bits per byte")
        panels += [training] * (len(groups) == 1 and any(x for x, _ in training.curves.values()))
    drawn = [scores for panel in panels for _, scores in panel.curves.values() if scores]
    log_y = any(max(scores) > 5 * (min(scores) or 1) for scores in drawn)
    return [replace(panel, log_y=log_y) for panel in panels]


def panel_of(
    rows: Mapping[str, Sequence[Results]],
    curve_of: Callable[[Results], Curve],
    against: str,
    y_label: str,
) -> Panel:
    x_label, per_token = _AXES[against]
    lines, bands = {}, dict[str, Curve]()
    for name, runs in rows.items():
        each = zip(map(per_token, runs), map(curve_of, runs), strict=True)
        scaled = [([unit * count for count in tokens], ys) for unit, (tokens, ys) in each]
        lines[name], band = mean_and_band(scaled)
        bands |= {name: band} if len(runs) > 1 else {}
    return Panel(x_label, y_label, lines, bands=bands)


def mean_and_band(seeds: Sequence[Curve]) -> tuple[Curve, Curve]:
    """The mean curve, and the lowest and the highest seed along it.

    Timed seeds are checked at different steps, and end at different ones. So all are stretched
    to their mean length, and the line ends at the mean of their last scores.
    """
    if not (seeds := [(xs, ys) for xs, ys in seeds if xs]):
        return ([], []), ([], [])
    length = np.mean([xs[-1] for xs, _ in seeds])
    stretched = [np.array(xs) * (length / xs[-1] if xs[-1] else 1) for xs, _ in seeds]
    grid = np.unique(np.maximum(max(stretched, key=len), max(xs[0] for xs in stretched)))
    values = np.array([np.interp(grid, x, y) for x, (_, y) in zip(stretched, seeds, strict=True)])
    return (grid.tolist(), values.mean(0).tolist()), (
        values.min(0).tolist(),
        values.max(0).tolist(),
    )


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
