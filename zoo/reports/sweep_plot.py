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
    """Returns the picture as a PNG. `rows` are in the order to draw them, each with its label."""
    letters = ranking.letters or {None: "A"}
    first = next(iter(letters))  # this group also lists the settings that have no score
    groups = {
        letter: [row for row in rows if (row.group if row.group in letters else first) == group]
        for group, letter in list(letters.items())[:_MOST_GROUPS]
    }
    labels = {row: f"{label} {DOUBT_MARK}" if row.doubts else label for row, label in rows.items()}
    curve_name, curve_of = _curve_to_show(ranking.results)
    lowest = 3 if curve_name else 0  # inches, to hold the label beside the curves
    heights = [min(max(1.3 + 0.25 * len(own), lowest), 40) for own in groups.values()]
    with plots.canvas(1, [*labels.values()]) as (figure, _, shown):
        figure.clear()
        if curve_name:
            columns = 2
            figure.set_size_inches(10.2, max(sum(heights), 3.8))
        else:
            columns = 1
            figure.set_size_inches(7, max(sum(heights), 2.4))
        grid = figure.subplots(len(groups), columns, squeeze=False, height_ratios=heights)
        for axes, (letter, own) in zip(grid, groups.items(), strict=True):
            is_lossy = any(row.group and row.group.lossy_vocabulary for row in own)
            mark = " *" if is_lossy else ""
            _draw_scores(axes[0], own, [shown[labels[row]] for row in own])
            axes[0].set_xlabel(f"best validation bits per byte{mark}")
            if len(letters) > 1:
                title = f"group {letter}"
                if is_lossy:
                    title += ": leaves out the spelling of unknown words"
                axes[0].set_title(title, loc="left", fontsize="medium")
            if curve_name:
                curves = [curve_of(row.results[0]) if row.results else ([], []) for row in own]
                _draw_curves(axes[1], curves)
                axes[1].set_ylabel(f"{curve_name} bits per byte{mark}")
        if len(letters) > 1:
            note = "Scores compare only within a group."
            if len(letters) > len(groups):
                note += f" The table has all {len(letters)}."
            figure.suptitle(note, fontsize="medium")
        return plots.rendered(figure, "png")


def _curve_to_show(runs: list[Results]) -> tuple[str, Callable[[Results], plots.Curve]]:
    """Returns the name of the curve to draw, and the function that gives a run's.

    Runs too short for several checks show their training. Counted models have no curve: no name.
    """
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
        mean = result.mean
        if mean is None:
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
    """Draws the curves. One that blows up would flatten the rest, so it is marked along the top."""
    curves = curves[:_MOST_CURVES]
    sane = [score for _, scores in curves for score in scores if score <= _CEILING]
    for row, (tokens, scores) in enumerate(curves):
        millions = [count / 1e6 for count in tokens]
        axes.plot(millions, scores, marker=".", color=f"C{row}")
        above = [x for x, y in zip(millions, scores, strict=True) if y > _CEILING]
        if sane and above:
            on_top = {"transform": axes.get_xaxis_transform(), "clip_on": False}
            axes.plot(above, [1] * len(above), "^", color=f"C{row}", **on_top)
            margin = max(0.07 * (max(sane) - min(sane)), 0.01)
            axes.set_ylim(min(sane) - margin, max(sane) + margin)
            axes.set_title(f"▲ is over {_CEILING}", loc="right", fontsize="small", color="gray")
    axes.set_xlabel("millions of tokens seen")
