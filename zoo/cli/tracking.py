"""The commands `zoo ui` and `zoo sync`, which deal with MLflow."""

import sys
import webbrowser

import click

from zoo.cli import options
from zoo.cli.output import say


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=5000, help="Or the next free one.")
@click.option("--browser/--no-browser", default=True, help="Open the leaderboard.")
def ui(port: int, browser: bool) -> None:
    """Show the runs in MLflow's UI."""
    from zoo.api import housekeeping

    def show(urls: dict[str, str]) -> None:
        for name, url in urls.items():
            say(f"{name}: {url}")
        sys.stdout.flush()
        if browser and sys.stdout.isatty():
            webbrowser.open(next(iter(urls.values())))

    housekeeping.serve_ui(port, show)


@click.command()
@click.argument("references", nargs=-1, metavar="[RUN]...")
@click.option(
    "--register",
    metavar="NAME",
    help="Also put each RUN's model in the registry. Implies --send-text.",
)
@options.send_text
def sync(references: tuple[str, ...], register: str | None, send_text: bool) -> None:
    """Send MLflow what it has not got: of the runs named, or of all."""
    from zoo.api import housekeeping

    for name, outcome in housekeeping.sync(references, register, send_text):
        say(f"{name}: {outcome}")
