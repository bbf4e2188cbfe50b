"""zoo cache and doctor."""

import click

from data_prep.folders import in_brief
from zoo.cli.output import print_table, say, warn
from zoo.formatting import escape_controls, megabytes


@click.command()
@click.option("--clear", is_flag=True, help="Delete the entries that are not in use.")
def cache(clear: bool) -> None:
    """Show the size of the cache of downloads, texts and tokens."""
    from data_prep import cache as stored

    if clear:
        from zoo.store.deletion import clear_cache

        kept = clear_cache()
        for paths, reason in (
            (kept.in_use, "a running command uses them"),
            (kept.foreign, "zoo did not write them"),
        ):
            if names := [path.relative_to(stored.cache_root()) for path in dict.fromkeys(paths)]:
                warn(f"These stay, since {reason}: {in_brief(names)}.")
    say(str(stored.cache_root()))
    sizes = stored.section_sizes()
    rows = (
        [name, megabytes(size)] for name, size in {**sizes, "total": sum(sizes.values())}.items()
    )
    print_table([["part", "size"], *rows])


@click.command()
def doctor() -> None:
    """Report versions, devices, the store and the cache."""
    from zoo.workflows.doctor import findings

    for subject, finding in findings():
        print(f"{subject:<16} {escape_controls(finding)}", flush=True)
