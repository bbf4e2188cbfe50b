"""zoo ui and sync."""

import contextlib
import functools
import itertools
import sys
import webbrowser
from collections.abc import Callable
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

    if address.is_databricks():
        raise UserError("Databricks has a UI of its own: open Experiments in your workspace")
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
    from zoo.store.probe_folder import all_probes
    from zoo.store.run import all_runs
    from zoo.tracking.connection import connect
    from zoo.tracking.lookup import resolve
    from zoo.tracking.mlflow_deletion import deferred_deletions, finish_deletions
    from zoo.tracking.probe_runs import sync_probes
    from zoo.tracking.sweeps import sync_sweeps

    if register is not None and not references:
        raise UserError("--register needs a run: name one, as in `zoo sync latest --register NAME`")
    chosen = [resolve(reference, fetch=False) for reference in references]
    # Of a folder and its copy, the older is the one that MLflow gets.
    chosen = chosen or sorted(
        all_runs(warn), key=lambda r: (r.record.created, (r.folder / "run.json").stat().st_ctime)
    )
    probes = [] if references else all_probes()
    if not chosen and not probes and not deferred_deletions():
        warn("No runs here yet: try `zoo run lstm`.")
        return
    if exports := [run for run in chosen if run.is_export]:
        raise UserError(f"{exports[0].handle} is an export, which has no journal: name a run")
    client = connect()
    failures = _send_each(client, chosen, register)
    sync_sweeps(client, chosen)
    if probes:
        for folder, links in zip(probes, sync_probes(client, probes, warn), strict=True):
            say(f"{folder}: {'in' if links else 'deleted in'} MLflow")
    finish_deletions(client, warn)
    if failures:
        raise UserError("; ".join(itertools.starmap(_failure_line, failures.items())))


def _failure_line(cause: str, names: list[str]) -> str:
    return cause if cause.startswith(f"{names[0]} ") else f"{', '.join(names)}: {cause}"


def _send_each(client: Any, runs: list["Run"], register: str | None) -> dict[str, list[str]]:
    """One run's failure does not keep the others back. Returns the names for each cause."""
    from zoo.tracking.failures import Unreachable
    from zoo.tracking.sync import LEFT_OUT, sync_run

    tell = functools.cache(warn)  # each remark once, however many runs it is about
    failures: dict[str, list[str]] = {}
    for run in runs:
        try:
            outcome = sync_run(client, run, tell)
            if register is not None:
                register_model(run, register, tell)
            say(f"{run.name}: {LEFT_OUT.get(outcome, outcome)}")
        except Unreachable:
            raise
        except UserError as error:
            failures.setdefault(str(error), []).append(run.name)
    return failures


def send(run: "Run") -> bool:
    """Whether MLflow now shows the run. If not, the user is told, and nothing else fails."""
    from zoo.tracking import address
    from zoo.tracking.connection import connect
    from zoo.tracking.sync import LEFT_OUT, sync_run

    try:
        outcome = sync_run(connect(), run, warn)
    except UserError as error:
        warn(f"{error}. `zoo sync` sends this later.")
        return False
    if outcome in LEFT_OUT:
        warn(f"{run.name} is {LEFT_OUT[outcome]}.")
    return outcome not in LEFT_OUT and address.is_shown(run)


def register_model(run: "Run", name: str, tell: Callable[[str], None] = warn) -> None:
    from zoo.tracking.connection import connect
    from zoo.tracking.registry import register

    warn(f"Registered {run.name} as {register(connect(), run, name, tell)}")


def _show_leaderboards(client: Any, browser: bool) -> None:
    from zoo.store.run import all_runs
    from zoo.tracking import address
    from zoo.tracking.failures import explained
    from zoo.tracking.views import leaderboards, save_leaderboard

    with explained():
        experiments = leaderboards(client)
    for experiment in experiments:
        with contextlib.suppress(UserError), explained():  # it may be another user's
            save_leaderboard(client, experiment)
    urls = {e.name: address.leaderboard_url(e.experiment_id) for e in experiments}
    urls = urls or {"MLflow": address.leaderboard_url(None)}
    for name, url in urls.items():
        say(f"{name}: {url}")
    sys.stdout.flush()
    if unsent := sum(run.link.get("store") != address.store_name() for run in all_runs()):
        warn(f"{unsent} run(s) of this folder are not in MLflow yet: `zoo sync` sends them.")
    if browser and sys.stdout.isatty():
        webbrowser.open(next(iter(urls.values())))
