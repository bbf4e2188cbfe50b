"""A sweep's picture: each setting's score and, beside it, its curve. A group has its own axes."""

from collections.abc import Callable, Mapping
from typing import Any

from zoo.comparison.comparability import DOUBT_MARK
from zoo.comparison.ranking import Contender, Ranking
from zoo.reports import plots
from zoo.reports.curves import training_curve, validation_curve
from zoo.store.results import Results

_MOST_CURVES = 10  # as many as there are colours
_MOST_GROUPS = 6
_CEILING = 12  # bits per byte; 8 is no better than chance


def sweep_plot(ranking: Ranking, rows: Mapping[Contender, str]) -> bytes:
    """`rows` are in the order to draw them, each with its label."""
    names = ranking.letters or {None: "A"}
    first = next(iter(names))  # which also lists the settings that have no score
    groups = {
        letter: [row for row in rows if (row.group if row.group in names else first) == group]
        for group, letter in list(names.items())[:_MOST_GROUPS]
    }
    labels = {row: label + f" {DOUBT_MARK}" * bool(row.doubts) for row, label in rows.items()}
    kind, curve_of = _curve_to_show(ranking.results)
    lowest = 3 if kind else 0  # inches, to hold the label beside the curves
    heights = [min(max(1.3 + 0.25 * len(own), lowest), 40) for own in groups.values()]
    with plots.canvas(1, [*labels.values()]) as (figure, _, shown):
        figure.clear()
        figure.set_size_inches(10.2 if kind else 7, max(sum(heights), 3.8 if kind else 2.4))
        grid = figure.subplots(len(groups), 2 if kind else 1, squeeze=False, height_ratios=heights)
        for axes, (letter, own) in zip(grid, groups.items(), strict=True):
            lossy = " *" * any(row.group and row.group.lossy_vocabulary for row in own)
            _draw_scores(axes[0], own, [shown[labels[row]] for row in own])
            axes[0].set_xlabel(f"best validation bits per byte{lossy}")
            if len(names) > 1:
                why = ": leaves out the spelling of unknown words" * bool(lossy)
                axes[0].set_title(f"group {letter}{why}", loc="left", fontsize="medium")
            if kind:
                curves = [curve_of(row.results[0]) if row.results else ([], []) for row in own]
                _draw_curves(axes[1], curves)
                axes[1].set_ylabel(f"{kind} bits per byte{lossy}")
        if len(names) > 1:
            more = f" The table has all {len(names)}." * (len(names) > len(groups))
            figure.suptitle(f"Scores compare only within a group.{more}", fontsize="medium")
        return plots.rendered(figure, "png")


def _curve_to_show(runs: list[Results]) -> tuple[str, Callable[[Results], plots.Curve]]:
    """Runs too short for several checks show their training. Counted models have no curve."""
    for kind, curve_of, fewest_points in (
        ("validation", validation_curve, 3),
        ("training", training_curve, 2),
        ("validation", validation_curve, 2),
    ):
        if any(len(curve_of(run)[0]) >= fewest_points for run in runs):
            return kind, curve_of
    return "", validation_curve


def _draw_scores(axes: Any, results: list[Contender], labels: list[str]) -> None:
    for row, result in enumerate(results):
        if (mean := result.mean) is None:
            ending = ", ".join(sorted({run.status for run in result.runs} - {"finished"}))
            on_row = axes.get_yaxis_transform()
            axes.text(0.98, row, ending, ha="right", va="center", transform=on_row)
        else:
            colour = f"C{row}" if row < _MOST_CURVES else "grey"
            axes.errorbar(mean, row, xerr=result.spread, fmt="o", capsize=3, color=colour)
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.locator_params(axis="x", nbins=4)
    axes.ticklabel_format(axis="x", useOffset=False)
    if all(result.mean is None for result in results):
        axes.set_xticks([])


def _draw_curves(axes: Any, curves: list[plots.Curve]) -> None:
    """A curve that blows up would flatten the rest, so it is only marked along the top."""
    curves = curves[:_MOST_CURVES]
    sane = [score for _, scores in curves for score in scores if score <= _CEILING]
    for row, (tokens, scores) in enumerate(curves):
        millions = [count / 1e6 for count in tokens]
        axes.plot(millions, scores, marker=".", color=f"C{row}")
        if sane and (above := [x for x, y in zip(millions, scores, strict=True) if y > _CEILING]):
            on_top = {"transform": axes.get_xaxis_transform(), "clip_on": False}
            axes.plot(above, [1] * len(above), "^", color=f"C{row}", **on_top)
            margin = max(0.07 * (max(sane) - min(sane)), 0.01)
            axes.set_ylim(min(sane) - margin, max(sane) + margin)
            axes.set_title(f"▲ is over {_CEILING}", loc="right", fontsize="small", color="gray")
    axes.set_xlabel("millions of tokens seen")
