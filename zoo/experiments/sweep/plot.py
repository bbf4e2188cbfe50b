"""A sweep's picture: each setting's score and, beside it, its curve. A group has its own axes."""

from collections.abc import Callable
from typing import Any

from zoo.comparison.comparability import letters
from zoo.experiments.sweep.plan import describe
from zoo.experiments.sweep.study import Sweep
from zoo.reports import curves, plots
from zoo.store.run import Run

_MOST_CURVES = 10  # as many as there are colours
_MOST_GROUPS = 6
_CEILING = 12  # bits per byte; 8 is no better than chance

Result = dict[str, Any]


def draw(ranked: list[Result], as_tried: list[Result], sweep: Sweep) -> bytes:
    """A search is drawn best first, and a grid in the order of its values."""
    results = ranked if sweep.plan.search_trials else as_tried
    names = letters(result["group"] for result in ranked if result["group"]) or {None: "A"}
    first = next(iter(names))  # which also lists the settings that have no score
    groups = {
        letter: [result for result in results if (result["group"] or first) == group]
        for group, letter in list(names.items())[:_MOST_GROUPS]
    }
    runs = {run.name: run for run in sweep.runs()}
    kind, curve_of = _curve_to_show(list(runs.values()))
    lowest = 3 if kind else 0  # inches, to hold the label beside the curves
    heights = [min(max(1.3 + 0.25 * len(rows), lowest), 40) for rows in groups.values()]
    with plots.canvas(1, [_label(result) for result in results]) as (figure, _, shown):
        figure.clear()
        figure.set_size_inches(10.2 if kind else 7, max(sum(heights), 3.8 if kind else 2.4))
        grid = figure.subplots(len(groups), 2 if kind else 1, squeeze=False, height_ratios=heights)
        for axes, (letter, rows) in zip(grid, groups.items(), strict=True):
            lossy = " *" * any(result["lossy"] for result in rows)
            _draw_scores(axes[0], rows, [shown[_label(result)] for result in rows])
            axes[0].set_xlabel(f"best validation bits per byte{lossy}")
            if len(names) > 1:
                why = ": leaves out the spelling of unknown words" * bool(lossy)
                axes[0].set_title(f"group {letter}{why}", loc="left", fontsize="medium")
            if kind:
                here = (next((runs[n] for n in row["runs"] if n in runs), None) for row in rows)
                _draw_curves(axes[1], [curve_of(run) if run else ([], []) for run in here])
                axes[1].set_ylabel(f"{kind} bits per byte{lossy}")
        if len(names) > 1:
            more = f" The table has all {len(names)}." * (len(names) > len(groups))
            figure.suptitle(f"Scores compare only within a group.{more}", fontsize="medium")
        return plots.rendered(figure, "png")


def _label(result: Result) -> str:
    return describe({key.rpartition(".")[2]: value for key, value in result["settings"].items()})


def _curve_to_show(runs: list[Run]) -> tuple[str, Callable[[Run], plots.Curve]]:
    """Runs too short for several checks show their training. Counted models have no curve."""
    for kind, curve_of, fewest_points in (
        ("validation", curves.validation_curve, 3),
        ("training", curves.training_curve, 2),
        ("validation", curves.validation_curve, 2),
    ):
        if any(len(curve_of(run)[0]) >= fewest_points for run in runs):
            return kind, curve_of
    return "", curves.validation_curve


def _draw_scores(axes: Any, results: list[Result], labels: list[str]) -> None:
    for row, result in enumerate(results):
        if (mean := result["mean"]) is None:
            ending = ", ".join(sorted(set(result["runs"].values()) - {"finished"}))
            on_row = axes.get_yaxis_transform()
            axes.text(0.98, row, ending, ha="right", va="center", transform=on_row)
        else:
            colour = f"C{row}" if row < _MOST_CURVES else "grey"
            axes.errorbar(mean, row, xerr=result["spread"], fmt="o", capsize=3, color=colour)
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.locator_params(axis="x", nbins=4)
    axes.ticklabel_format(axis="x", useOffset=False)
    if all(result["mean"] is None for result in results):
        axes.set_xticks([])


def _draw_curves(axes: Any, curves: list[plots.Curve]) -> None:
    for row, (tokens, scores) in enumerate(curves[:_MOST_CURVES]):
        axes.plot([count / 1e6 for count in tokens], scores, marker=".", color=f"C{row}")
    axes.set_xlabel("millions of tokens seen")
    low, high = axes.get_ylim()
    if high > _CEILING > low:  # a curve that blows up would flatten the rest
        axes.set_ylim(0, _CEILING)
