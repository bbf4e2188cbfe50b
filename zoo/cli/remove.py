"""zoo rm."""

import shutil

import click

from data_prep.errors import UserError
from zoo.cli.output import say, warn


@click.command()
@click.argument("references", nargs=-1, required=True, metavar="RUN...")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
def rm(references: tuple[str, ...], yes: bool) -> None:
    """Delete runs, here and in MLflow."""
    from zoo.store.run import find_run
    from zoo.tracking import address
    from zoo.tracking.connection import connect
    from zoo.tracking.sync import delete_run

    doomed = {run.folder: run for run in map(find_run, references)}
    for run in doomed.values():
        if run.is_export or run.folder.is_symlink():
            raise UserError(f"{run.folder} is an export or a link, not a run: delete it yourself")
        if run.is_claimed():
            raise UserError(f"another process is still training {run.name}: stop it first")
    if not yes:
        warn(f"This deletes {', '.join(run.name for run in doomed.values())}.")
        try:
            yes = click.confirm("Go on?", err=True)
        except click.Abort:
            warn("")
        if not yes:
            raise UserError("nothing was deleted; --yes deletes without asking")
    has_store = address.chosen_uri() or address.DATABASE.exists()
    for run in doomed.values():
        with run.claimed():
            if has_store and run.link:
                delete_run(connect(), run)
            # Out of sight first, so that a deletion cut short leaves no half of a run.
            hidden = run.folder.rename(run.folder.with_name(f".{run.record.id}.deleted"))
        shutil.rmtree(hidden)
        say(f"Deleted {run.name}.")
