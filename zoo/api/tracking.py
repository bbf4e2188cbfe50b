"""Sending runs to MLflow, and showing its UI."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence

from data_prep.errors import UserError
from zoo.api.messages import Messages, tell
from zoo.api.references import open_run
from zoo.store.probe_folder import all_probes
from zoo.store.run import all_runs
from zoo.tracking import address
from zoo.tracking.connection import connect
from zoo.tracking.failures import Unreachable, explained
from zoo.tracking.mlflow_deletion import deferred_deletions, finish_deletions
from zoo.tracking.probe_runs import sync_probes
from zoo.tracking.sweeps import sync_sweeps
from zoo.tracking.sync import LEFT_OUT, sync_run
from zoo.tracking.tracker import Tracker
from zoo.tracking.ui import serving
from zoo.tracking.views import leaderboards, save_leaderboard


def sync(references: Sequence[str], register: str | None) -> Iterator[tuple[str, str]]:
    """Each run or probe, and how it went. One run's failure does not keep the others back."""
    if register is not None and not references:
        raise UserError("--register needs a run: name one, as in `zoo sync latest --register NAME`")
    chosen = [open_run(reference) for reference in references]
    # Of a folder and its copy, the older is the one that MLflow gets.
    chosen = chosen or sorted(
        all_runs(tell), key=lambda r: (r.record.created, (r.folder / "run.json").stat().st_ctime)
    )
    probes = [] if references else all_probes()
    if not chosen and not probes and not deferred_deletions():
        tell("No runs here yet: try `zoo run lstm`.")
        return
    client, tell_once = connect(), functools.cache(tell)
    failures: dict[str, list[str]] = {}
    for run in chosen:
        try:
            outcome = sync_run(client, run, tell_once)
            if register is not None:
                Tracker(Messages()).register(run, register)
            yield run.name, LEFT_OUT.get(outcome, outcome)
        except Unreachable:
            raise
        except UserError as error:
            failures.setdefault(str(error), []).append(run.name)
    sync_sweeps(client, {(r.record.sweep, r.record.sweep_id) for r in chosen if r.record.sweep})
    if probes:
        for folder, links in zip(probes, sync_probes(client, probes, tell), strict=True):
            yield str(folder), f"{'in' if links else 'deleted in'} MLflow"
    finish_deletions(client, tell)
    if failures:
        lines = (
            cause if cause.startswith(f"{names[0]} ") else f"{', '.join(names)}: {cause}"
            for cause, names in failures.items()
        )
        raise UserError("; ".join(lines))


def serve_ui(port: int, show: Callable[[dict[str, str]], None]) -> None:
    """Until Ctrl-C, unless a UI is running already. `show` gets the leaderboards' addresses."""
    if address.is_databricks():
        raise UserError("Databricks has a UI of its own: open Experiments in your workspace")
    client = connect()

    def show_leaderboards() -> None:
        with explained():
            experiments = leaderboards(client)
        for experiment in experiments:
            with contextlib.suppress(UserError), explained():  # it may be another user's
                save_leaderboard(client, experiment)
        urls = {e.name: address.leaderboard_url(e.experiment_id) for e in experiments}
        show(urls or {"MLflow": address.leaderboard_url(None)})
        if unsent := sum(run.link.get("store") != address.store_name() for run in all_runs()):
            tell(f"{unsent} run(s) of this folder are not in MLflow yet: `zoo sync` sends them.")

    if address.running_ui():
        show_leaderboards()
        return
    tell("Starting MLflow's server...")
    with contextlib.suppress(KeyboardInterrupt), serving(port) as (server, taken):
        if port and taken != port:
            tell(f"Port {port} is busy, so this is on {taken}.")
        show_leaderboards()
        tell("Ctrl-C stops the server.")
        if server.wait():
            raise UserError("MLflow's server ended: `mlflow ui` in this folder shows why")
