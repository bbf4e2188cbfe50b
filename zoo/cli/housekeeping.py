"""The commands `zoo rm`, `zoo cache` and `zoo doctor`."""

import click

from data_prep.errors import UserError
from zoo.cli.output import print_table, say, warn
from zoo.comparison.table import Cell, Table
from zoo.terminal.formatting import escape_controls, megabytes


@click.command()
@click.argument("references", nargs=-1, required=True, metavar="RUN...")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
def rm(references: tuple[str, ...], yes: bool) -> None:
    """Delete runs, here and in MLflow. Files that you have added to a run's folder stay."""
    from zoo.api.housekeeping import Deletion

    deletion = Deletion.of(references)
    if not yes:
        warn(f"This deletes {', '.join(deletion.names)}.")
        try:
            yes = click.confirm("Go on?", err=True)
        except click.Abort:
            warn("")
        if not yes:
            raise UserError("nothing was deleted; --yes deletes without asking")
    for name in deletion.carry_out():
        say(f"Deleted {name}.")


@click.command()
@click.option("--clear", is_flag=True, help="Delete the entries that are not in use.")
def cache(clear: bool) -> None:
    """Show the size of the cache of downloads, texts, tokens and converted models."""
    from zoo.api import housekeeping

    if clear:
        housekeeping.clear_cache()
    root, sizes = housekeeping.cache_sizes()
    say(str(root))
    parts = [*sizes.items(), ("total", sum(sizes.values()))]
    print_table(Table(["part", "size"], [[name, Cell(n, megabytes(n))] for name, n in parts]))


@click.command()
def doctor() -> None:
    """Report versions, devices, the store and the cache."""
    from zoo.api.doctor import findings

    for subject, finding in findings():
        print(f"{subject:<16} {escape_controls(finding)}", flush=True)
