"""zoo rm, cache and doctor."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from data_prep.errors import UserError, listed
from zoo.cli.output import print_table, say, warn
from zoo.formatting import escape_controls, megabytes

if TYPE_CHECKING:
    from zoo.store.run import Run


@click.command()
@click.argument("references", nargs=-1, required=True, metavar="RUN...")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
def rm(references: tuple[str, ...], yes: bool) -> None:
    """Delete runs, here and in MLflow. Files that you have added to a run's folder stay."""
    from zoo.store.deletion import delete_run
    from zoo.store.run import claim
    from zoo.tracking.mlflow_deletion import delete_in_mlflow

    chosen = dict(map(_find, references))
    for folder in chosen:
        with claim(folder):  # refuses a run that is being trained
            pass
    if not yes:
        warn(f"This deletes {', '.join(folder.name for folder in chosen)}.")
        try:
            yes = click.confirm("Go on?", err=True)
        except click.Abort:
            warn("")
        if not yes:
            raise UserError("nothing was deleted; --yes deletes without asking")
    for folder, run in chosen.items():
        if run:
            with run.claimed():
                delete_in_mlflow(run, warn)
        elif (folder / "mlflow.json").exists():
            warn(f"{folder.name} is damaged, so its MLflow run stays: delete that in the UI.")
        others = delete_run(folder)
        say(f"Deleted {folder.name}.")
        if others:
            warn(f"{folder} stays, with what zoo did not write: {listed(others, 8)}.")


def _find(reference: str) -> tuple[Path, "Run | None"]:
    """The run's folder, and the run unless it is damaged."""
    from zoo.store.run import DamagedRun
    from zoo.tracking.lookup import resolve

    try:
        run = resolve(reference, fetch=False)
        folder = run.folder
    except DamagedRun as damaged:
        run, folder = None, damaged.folder
    if run and run.is_shipped:
        raise UserError(f"{run.name} comes with the package, and cannot be deleted")
    if (run and run.is_export) or folder.is_symlink():
        raise UserError(f"{folder} is an export or a link, not a run: delete it yourself")
    return folder.resolve(), run


@click.command()
@click.option("--clear", is_flag=True, help="Delete the entries that are not in use.")
def cache(clear: bool) -> None:
    """Show the size of the cache of downloads, texts, tokens and converted models."""
    from data_prep import cache as stored

    if clear:
        from zoo.store.deletion import clear_cache

        kept = clear_cache()
        for paths, reason in (
            (kept.in_use, "a running command uses them"),
            (kept.foreign, "zoo did not write them"),
        ):
            if names := [path.relative_to(stored.cache_root()) for path in dict.fromkeys(paths)]:
                warn(f"These stay, since {reason}: {listed(names, 8)}.")
    say(str(stored.cache_root()))
    sizes = stored.section_sizes()
    sizes["total"] = sum(sizes.values())
    print_table([["part", "size"], *([name, megabytes(size)] for name, size in sizes.items())])


@click.command()
def doctor() -> None:
    """Report versions, devices, the store and the cache."""
    from zoo.api.doctor import findings

    for subject, finding in findings():
        print(f"{subject:<16} {escape_controls(finding)}", flush=True)
