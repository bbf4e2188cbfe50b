"""One worker's whole part in a sweep: its trials, the summary, and telling MLflow."""

from typing import Any

from data_prep.errors import UserError
from data_prep.progress import Progress
from zoo.experiments.sweep.plan import SweepPlan
from zoo.experiments.sweep.study import Sweep
from zoo.experiments.sweep.summary import write_summary
from zoo.experiments.sweep.worker import Worker
from zoo.tracking import address
from zoo.tracking.connection import connect
from zoo.tracking.sweeps import sync_sweeps
from zoo.tracking.sync import sync_run
from zoo.training.job import Options


def run_sweep(
    plan: SweepPlan, name: str | None, storage: str | None, options: Options, progress: Progress
) -> tuple[Sweep, dict[str, Any], str | None]:
    """The sweep, its summary, and the address of its plot in MLflow."""
    sweep = Sweep(plan, name, storage, progress)
    try:
        Worker(sweep, options, progress).work()
    except KeyboardInterrupt:
        progress.tell("Stopped. The same command carries the sweep on.")
        raise
    finally:  # however it ended, so that MLflow does not show it as running for ever
        summary = write_summary(sweep)
        url = None if options.offline else _send(sweep, progress)
    return sweep, summary, url


def _send(sweep: Sweep, progress: Progress) -> str | None:
    if not (runs := sweep.runs()):
        return None
    try:
        client = connect()
        for run in runs:  # some may have been trained offline, or have only just been stopped
            sync_run(client, run, progress.tell)
        links = sync_sweeps(client, runs)
    except UserError as error:
        progress.tell(f"{error}. `zoo sync` sends the sweep later.")
        return None
    return address.run_url(links[0], "/artifacts/sweep.png") if links else None
