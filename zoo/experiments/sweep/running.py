"""One worker's part in a sweep: its trials, the summary, and telling MLflow."""

import contextlib

from filelock import FileLock

from data_prep.progress import Progress
from zoo.experiments.scheduler import schedule
from zoo.experiments.sweep.study import Sweep, text_of
from zoo.experiments.sweep.summary import SweepSummary
from zoo.experiments.sweep.worker import SweepWorker
from zoo.experiments.workers.pool_plan import PoolPlan, takes_long
from zoo.store.record import Record
from zoo.store.run import SWEEPS
from zoo.tracking.tracker import Tracker
from zoo.training.job import Options


def run_sweep(
    sweep: Sweep, options: Options, tracker: Tracker, progress: Progress
) -> tuple[SweepSummary, str | None]:
    """Train the trials that are left. Returns the summary, and its plot's address in MLflow."""
    plan = sweep.plan
    worker = SweepWorker(sweep, options)
    recipes = plan.extremes()
    text = text_of(plan, sweep.texts, progress)
    when_stopped = "The same command carries the sweep on."
    try:
        done = worker.review(progress)
        count = plan.size if takes_long(recipes[0]) and done < plan.size else 0
        pool_plan = PoolPlan.for_runs(recipes, count, text.splits["train"].bytes, options.hardware)
        with contextlib.closing(worker):
            for _ in schedule(worker.tasks(), plan.size, pool_plan, progress, when_stopped, done):
                pass
    finally:  # however it ended, so that MLflow does not show it as running for ever
        with sweep.lock:
            summary = SweepSummary.of(sweep)
            summary.write()
        url = tracker.send_sweep(sweep.name, sweep.id, sweep.runs())
    return summary, url


def follow_trial(trial: Record, name: str, tracker: Tracker) -> None:
    """Bring a sweep's summary and its parent up to date with a run that was resumed or deleted."""
    if trial.sweep and (SWEEPS / trial.sweep / "summary.json").exists():
        with FileLock(SWEEPS / trial.sweep / ".lock"):
            summary = SweepSummary.read(trial.sweep, trial.sweep_id)
            if not summary:
                return
            summary.refreshed(trial.trial, name).write()
        tracker.send_sweep(trial.sweep, trial.sweep_id, [])
