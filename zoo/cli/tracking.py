"""zoo ui and sync."""

import contextlib
import sys
import webbrowser
from typing import TYPE_CHECKING, Any

import click

from data_prep.errors import UserError
from zoo.cli.output import say, warn

if TYPE_CHECKING:
    from zoo.store.run import Run


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=5000, help="Or the next free one.")
@click.option("--browser/--no-browser", default=True, help="Open the leaderboard.")
def ui(port: int, browser: bool) -> None:
    """Show the runs in MLflow's UI."""
    from zoo.tracking import address
    from zoo.tracking.connection import connect
    from zoo.tracking.ui import serving

    client = connect()
    if address.running_ui():
        _show_leaderboards(client, browser)
        return
    warn("Starting MLflow's server...")
    with contextlib.suppress(KeyboardInterrupt), serving(port) as (server, taken):
        if port and taken != port:
            warn(f"Port {port} is busy, so this is on {taken}.")
        _show_leaderboards(client, browser)
        warn("Ctrl-C stops the server.")
        if server.wait():
            raise UserError("MLflow's server ended: `mlflow ui` in this folder shows why")


@click.command()
@click.argument("references", nargs=-1, metavar="[RUN]...")
@click.option("--register", metavar="NAME", help="Also put each RUN's model in the registry.")
def sync(references: tuple[str, ...], register: str | None) -> None:
    """Send MLflow what it has not got: of the runs named, or of all."""
    from zoo.store.run import SWEEPS, all_runs, find_run
    from zoo.tracking.connection import connect
    from zoo.tracking.sweeps import sync_sweep
    from zoo.tracking.sync import sync_run

    if register is not None and not references:
        raise UserError("--register needs a run: name one, as in `zoo sync latest --register NAME`")
    chosen = [find_run(reference) for reference in references] or all_runs(warn)
    if not chosen:
        warn("No runs here yet: try `zoo run lstm`.")
        return
    if exports := [run for run in chosen if run.is_export]:
        raise UserError(f"{exports[0].folder} is an export, which has no journal: name its run")
    client = connect()
    for run in chosen:
        outcome = sync_run(client, run, warn)
        say(f"{run.name}: {'deleted in MLflow, and left so' if outcome == 'deleted' else outcome}")
        if register is not None:
            register_model(run, register)
    for sweep in dict.fromkeys(run.record.sweep for run in chosen):
        if sweep and (SWEEPS / sweep / "summary.json").exists():
            sync_sweep(client, sweep)


def send(run: "Run") -> bool:
    """Whether MLflow now has the run. If not, the user is told, and nothing else fails."""
    from zoo.tracking.connection import connect
    from zoo.tracking.sync import sync_run

    try:
        return sync_run(connect(), run, warn) != "deleted"
    except UserError as error:
        warn(f"{error}. `zoo sync` sends this later.")
        return False


def register_model(run: "Run", name: str) -> None:
    from zoo.tracking.connection import connect
    from zoo.tracking.logged_model import register

    warn(f"Registered {run.name} as {register(connect(), run, name, warn)}")


def _show_leaderboards(client: Any, browser: bool) -> None:
    from zoo.store.run import all_runs
    from zoo.tracking import address
    from zoo.tracking.connection import explained
    from zoo.tracking.experiments import leaderboards

    with explained():
        experiments = leaderboards(client)
    urls = {e.name: address.leaderboard_url(e.experiment_id) for e in experiments}
    urls = urls or {"MLflow": address.leaderboard_url(None)}
    for name, url in urls.items():
        say(f"{name}: {url}")
    sys.stdout.flush()
    if unsent := sum(run.link.get("store") != address.store_name() for run in all_runs()):
        warn(f"{unsent} run(s) of this folder are not in MLflow yet: `zoo sync` sends them.")
    if browser and sys.stdout.isatty():
        webbrowser.open(next(iter(urls.values())))
