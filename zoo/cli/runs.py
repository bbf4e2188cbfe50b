"""The commands `zoo runs` and `zoo compare`, which rank runs."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from zoo.cli import options
from zoo.cli.output import print_json, print_links, print_table, say, warn

if TYPE_CHECKING:
    from zoo.api.comparing import Leaderboard

_output = options.together(
    click.option("--json", "style", flag_value="json", help="Print JSON, an object a run."),
    click.option("--csv", "style", flag_value="csv", help="Print CSV."),
    click.option("--markdown", "style", flag_value="markdown", help="Print a Markdown table."),
    click.option("--latex", "style", flag_value="latex", help="Print a LaTeX table."),
    click.option("--plot", type=click.Path(path_type=Path), help="Draw the curves in this file."),
    click.option(
        "--against",
        type=click.Choice(["tokens", "passes", "minutes"]),
        default="tokens",
        help="What --plot draws them against.",
    ),
)


@click.command()
@click.option("--experiment", metavar="NAME", help="Only this experiment's runs.")
@_output
def runs(experiment: str | None, style: str | None, plot: Path | None, against: str) -> None:
    """List this folder's runs, best first among those whose scores compare."""
    from zoo.api.comparing import Leaderboard

    leaderboard = Leaderboard.of_folder(experiment)
    if not leaderboard.ranking.results:
        warn(f"No runs in {experiment}." if experiment else "No runs here yet: try `zoo run lstm`.")
        return
    leaderboard.save(plot, against=against)
    _print(leaderboard, style)
    _print_notes(leaderboard)


@click.command()
@click.argument("references", nargs=-1, required=True, metavar="RUN...")
@_output
@click.option(
    "--html",
    type=click.Path(path_type=Path),
    help="Write one page to hand to someone in this file.",
)
def compare(
    references: tuple[str, ...],
    style: str | None,
    plot: Path | None,
    against: str,
    html: Path | None,
) -> None:
    """Set runs side by side, and test each against the first.

    Runs that differ only in their seed share a column.
    """
    from zoo.api.comparing import Comparison

    comparison = Comparison(references)
    comparison.save(plot, html, against)
    _print(comparison, style)
    if style != "json":
        for verdict in comparison.verdicts():
            if style in ("csv", "latex"):  # which have no place for a sentence
                warn(verdict)
            else:
                say(f"\n{verdict}")
    _print_notes(comparison)
    if html and style:
        warn(f"Page: {html}")
    elif html:
        say(f"\nPage: {html}")
    if not style:
        links, is_ui_running = comparison.links()
        print_links(links, is_ui_running)


def _print(leaderboard: "Leaderboard", style: str | None) -> None:
    if style == "json":
        for summary in leaderboard.summaries():
            print_json(summary)
    elif style == "csv":
        print_table(leaderboard.spreadsheet(), "csv")
    else:
        print_table(leaderboard.table(), style or "text")


def _print_notes(leaderboard: "Leaderboard") -> None:
    for line in [*leaderboard.ranking.cautions(), *leaderboard.advice()]:
        warn(line)
