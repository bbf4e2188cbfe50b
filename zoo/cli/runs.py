"""zoo runs and compare."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from zoo.cli import options
from zoo.cli.output import leaderboard, print_json, print_table, say, warn

if TYPE_CHECKING:
    from zoo.comparison.ranking import Contender
    from zoo.store.run import Run

_MOST_COMMANDS = 5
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
    from zoo.comparison import ranking
    from zoo.reports import curves
    from zoo.store.run import all_runs

    found = [run for run in all_runs(warn) if experiment in (None, run.record.experiment)]
    if not found:
        warn(f"No runs in {experiment}." if experiment else "No runs here yet: try `zoo run lstm`.")
        return
    rows = ranking.best_first(ranking.contenders(found, by_experiment=True))
    by_run = ranking.summaries(rows)
    in_order = sorted(found, key=lambda run: curves.place(by_run[run]))
    _draw(in_order, plot)
    summaries = [by_run[run] for run in in_order]
    if style == "json":
        for summary in summaries:
            print_json(summary)
    else:
        print_table(
            curves.spreadsheet(summaries) if style == "csv" else leaderboard(rows),
            style or "table",
        )
    for line in [*curves.cautions(found), *ranking.remarks(rows, _MOST_COMMANDS)]:
        warn(line)


@click.command()
@click.argument("references", nargs=-1, required=True, metavar="RUN...")
@_output
@click.option(
    "--html",
    type=click.Path(path_type=Path),
    help="Write one page to hand to someone in this file.",
)
def compare(
    references: tuple[str, ...], style: str | None, plot: Path | None, html: Path | None
) -> None:
    """Set runs side by side, and test each against the first.

    Runs that differ only in their seed share a column.
    """
    from zoo.comparison import ranking
    from zoo.reports import curves
    from zoo.reports.comparison_page import check_page_path, comparison_page
    from zoo.store.files import write_output
    from zoo.tracking import address

    chosen = [options.open_run(reference) for reference in references]
    curves.require_results(chosen)
    if html:
        check_page_path(html)
    _draw(chosen, plot)
    columns = ranking.contenders(chosen)
    if html:
        write_output(html, comparison_page(columns).encode())
    if style in ("json", "csv"):
        _print_each_run(chosen, columns, style)
    else:
        rows = [*zip(*leaderboard(columns), strict=True)]
        if any(column.spread is not None for column in columns):
            each = (", ".join(f"{score:.4f}" for score in column.scores) for column in columns)
            rows.append(("valid bpb of each", *each))
        settings = curves.differing_settings([column.runs for column in columns])
        rows += [(key, *map(curves.spelled, values)) for key, values in settings.items()]
        print_table(rows, style or "table")
    if style != "json":
        for verdict in filter(None, (ranking.verdict(columns[0], other) for other in columns[1:])):
            warn(verdict) if style == "csv" else say(f"\n{verdict}")
    for line in [*curves.cautions(chosen), *ranking.remarks(columns)]:
        warn(line)
    if html:
        warn(f"Page: {html}") if style else say(f"\nPage: {html}")
    if not style and all(map(address.is_shown, chosen)):
        say("\nIn MLflow" + ("" if address.running_ui() else ", once `zoo ui` is running") + ":")
        for what, url in address.comparison_urls(chosen).items():
            say(f"  {what:<8} {url}")


def _print_each_run(chosen: Sequence["Run"], columns: Sequence["Contender"], style: str) -> None:
    from zoo.comparison import ranking
    from zoo.comparison.ranking import Contender, difference
    from zoo.reports.curves import differing_settings, spelled, spreadsheet

    summaries, settings = ranking.summaries(columns), differing_settings([[run] for run in chosen])
    if style == "csv":
        rows = [*zip(*spreadsheet([summaries[run] for run in chosen]), strict=True)]
        rows += [(key, *map(spelled, values)) for key, values in settings.items()]
        print_table([*zip(*rows, strict=True)], style)
        return
    alone = [Contender([run], run.name) for run in chosen]
    of_means = {
        run: difference(columns[0], column) for column in columns[1:] for run in column.runs
    }
    for i, run in enumerate(chosen):
        own = {key: values[i] for key, values in settings.items() if values[i] != ""}
        gap = difference(alone[0], alone[i]) if i else None
        gaps = {"difference": gap, "mean_difference": of_means.get(run)}
        print_json(summaries[run] | {"settings": own} | gaps)


def _draw(chosen: Sequence["Run"], path: Path | None) -> None:
    if path:
        from zoo.reports import curves, plots
        from zoo.store.files import write_output

        plots.check_picture_path(path)
        write_output(path, plots.draw(curves.curves(chosen, warn), path.suffix[1:].lower()))
