"""zoo cache and doctor."""

import click

from zoo.cli.output import print_table, say
from zoo.legible import legible, megabytes


@click.command()
@click.option("--clear", is_flag=True, help="Empty it. Runs keep their own tokenizers.")
def cache(clear: bool) -> None:
    """Show the size of the cache of downloads, texts and tokens."""
    from data_prep import cache as stored

    if clear:
        stored.clear()
    say(str(stored.cache_root()))
    sizes = stored.section_sizes()
    rows = (
        [name, megabytes(size)] for name, size in {**sizes, "total": sum(sizes.values())}.items()
    )
    print_table([["part", "size"], *rows])


@click.command()
def doctor() -> None:
    """Report versions, devices, the store and the cache."""
    from zoo.running.doctor import findings

    for subject, finding in findings():
        print(f"{subject:<16} {legible(finding)}", flush=True)
