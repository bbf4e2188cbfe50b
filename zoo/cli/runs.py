"""zoo runs and compare."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from zoo.cli import options
from zoo.cli.output import leaderboard, print_json, print_table, say, warn

if TYPE_CHECKING:
    from zoo.store.run import Run

_output = options.together(
    click.option("--json", "style", flag_value="json", help="Print JSON, an object a run."),
    click.option("--csv", "style", flag_value="csv", help="Print CSV."),
    click.option("--markdown", "style", flag_value="markdown", help="Print a Markdown table."),
    click.option("--plot", type=click.Path(path_type=Path), help="Draw the curves in this file."),
)


@click.command()
@click.option("--experiment", metavar="NAME", help="Only this experiment's runs.")
@_output
def runs(experiment: str | None, style: str | None, plot: Path | None) -> None:
    """List this folder's runs, best first among those whose scores compare."""
    from zoo.insight import comparison
    from zoo.store.run import all_runs

    found = [run for run in all_runs(warn) if experiment in (None, run.record.experiment)]
    if not found:
        warn(f"No runs in {experiment}." if experiment else "No runs here yet: try `zoo run lstm`.")
        return
    summaries = comparison.ranked([comparison.summary(run) for run in found])
    by_name = {run.name: run for run in found}
    _draw([by_name[summary["name"]] for summary in summaries], plot)
    if style == "json":
        for summary in summaries:
            print_json(summary)
    else:
        print_table(leaderboard(summaries, raw=style == "csv"), style or "table")
    for caution in comparison.cautions(found):
        warn(caution)


@click.command()
@click.argument("references", nargs=-1, required=True, metavar="RUN...")
@_output
def compare(references: tuple[str, ...], style: str | None, plot: Path | None) -> None:
    """Set runs side by side, and test each against the first."""
    from zoo.insight import comparison
    from zoo.tracking import address

    chosen = [options.open_run(reference) for reference in references]
    _draw(chosen, plot)
    summaries = [comparison.summary(run) for run in chosen]
    settings = comparison.differing_settings(chosen)
    gaps = [None, *(comparison.difference(chosen[0], run) for run in chosen[1:])]
    if style == "json":
        for i, summary in enumerate(summaries):
            own = {key: values[i] for key, values in settings.items() if values[i] != ""}
            print_json(summary | {"settings": own, "difference": gaps[i]})
    else:
        rows = [*zip(*leaderboard(summaries, raw=style == "csv"), strict=True)]
        rows += [(key, *map(_spelled, values)) for key, values in settings.items()]
        print_table([*zip(*rows, strict=True)] if style == "csv" else rows, style or "table")
        for gap in filter(None, gaps):
            (warn if style == "csv" else say)("\n" * (style != "csv") + _verdict(gap))
    for caution in comparison.cautions(chosen):
        warn(caution)
    if not style and all(map(address.is_shown, chosen)):
        say("\nIn MLflow" + ("" if address.running_ui() else ", once `zoo ui` is running") + ":")
        for what, url in address.comparison_urls(chosen).items():
            say(f"  {what:<8} {url}")


def _draw(chosen: Sequence["Run"], path: Path | None) -> None:
    if path:
        from zoo.insight import comparison, plots
        from zoo.store.files import write_output

        plots.check_picture_path(path)
        write_output(path, plots.draw(comparison.curves(chosen, warn), path.suffix[1:].lower()))


def _spelled(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return value if isinstance(value, str) else json.dumps(value)


def _verdict(gap: dict[str, Any]) -> str:
    meaning = "which could be the luck of the validation text"
    if gap["low"] > 0 or gap["high"] < 0:
        meaning = f"so {gap['run'] if gap['high'] < 0 else gap['against']} is better on this text"
    return (
        f"{gap['run']} less {gap['against']}: {gap['bpb']:+.4f} bits per byte "
        f"(95% interval {gap['low']:+.4f} to {gap['high']:+.4f}), {meaning}."
    )
