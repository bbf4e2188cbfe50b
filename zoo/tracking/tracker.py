"""All that the rest of zoo asks of MLflow."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from data_prep.errors import UserError
from data_prep.progress import Progress
from zoo.store.lookup import Location
from zoo.store.probe_folder import PLOT
from zoo.store.run import Run
from zoo.tracking import address
from zoo.tracking.connection import connect
from zoo.tracking.logged_model import check_registry_name
from zoo.tracking.lookup import resolve
from zoo.tracking.mirror import LONGEST_WAIT_SECONDS, Mirror
from zoo.tracking.mlflow_deletion import delete_in_mlflow
from zoo.tracking.probe_runs import sync_probes
from zoo.tracking.registry import register
from zoo.tracking.sweeps import sync_sweeps
from zoo.tracking.sync import LEFT_OUT, sync_run
from zoo.training.job import Follower

_WAIT_AFTER_STOP_SECONDS = 5
_LOGGING_SECONDS = 10


class Tracker(Follower):
    """Mirrors folders to MLflow. Where that fails, it says so, and nothing else fails."""

    def __init__(self, progress: Progress, offline: bool = False) -> None:
        self._tell, self._offline = progress.tell, offline
        self._spare: Mirror | None = None
        self.seconds_a_run = 0 if offline else _LOGGING_SECONDS

    def warm_up(self) -> None:
        if not self._offline:
            self._spare = self._spare or Mirror.if_installed()

    @contextlib.contextmanager
    def following(self, run: Run, progress: Progress) -> Iterator[None]:
        self.warm_up()
        mirror, self._spare, patience = self._spare, None, LONGEST_WAIT_SECONDS
        if mirror:
            mirror.follow(run)
        elif not self._offline:
            progress.tell("MLflow is not installed: `zoo sync` sends this run where it is.")
        try:
            yield
        except KeyboardInterrupt:
            patience = _WAIT_AFTER_STOP_SECONDS
            raise
        finally:
            if mirror:
                mirror.finish(patience, progress)

    def send(self, run: Run, artifact: str = "") -> str | None:
        """The address of one of the run's files, if MLflow now shows the run."""
        if self._offline:
            return None
        try:
            outcome = sync_run(connect(), run, self._tell)
        except UserError as error:
            self._tell(f"{error}. `zoo sync` sends this later.")
            return None
        if outcome in LEFT_OUT:
            self._tell(f"{run.name} is {LEFT_OUT[outcome]}.")
        is_shown = outcome not in LEFT_OUT and address.is_shown(run)
        return address.run_url(run.link, f"/artifacts/{artifact}") if is_shown else None

    def send_sweep(self, name: str, sweep_id: str | None, runs: Sequence[Run]) -> str | None:
        """These trials, and the sweep's parent if it has one. Returns the address of its plot."""
        if self._offline or not (runs or address.has_store()):
            return None
        try:
            client = connect()
            for run in runs:  # some may have been trained offline, or have only just been stopped
                sync_run(client, run, self._tell)
            links = sync_sweeps(client, [(name, sweep_id)])
        except UserError as error:
            self._tell(f"{error}. `zoo sync` sends the sweep later.")
            return None
        return address.run_url(links[0], "/artifacts/sweep.png") if links else None

    def send_probe(self, folder: Path) -> str | None:
        if self._offline:
            return None
        try:
            (links,) = sync_probes(connect(), [folder], self._tell)
        except UserError as error:
            self._tell(f"{error}. `zoo sync` sends the probe later.")
            return None
        return address.run_url(links[-1], f"/artifacts/{PLOT}")

    def delete(self, run: Run) -> None:
        delete_in_mlflow(run, self._tell)

    def check_registry(self, name: str) -> None:
        check_registry_name(name)
        if self._offline:
            raise UserError(
                "--register needs MLflow: drop --offline, or `zoo sync --register` later"
            )

    def register(self, run: Run, name: str) -> None:
        self._tell(f"Registered {run.name} as {register(connect(), run, name, self._tell)}")

    def locate(self, reference: str, fetch: bool) -> Location:
        """Also by a name that was given in MLflow's UI. With `fetch`, also in another's store."""
        return resolve(reference, fetch)

    def runs_in(self, experiment: str, runs: Sequence[Run]) -> list[Run]:
        return [run for run in runs if run.record.experiment == experiment]

    def links(self, run: Run, has_map: bool) -> dict[str, str]:
        """The pages that show a run, by what each shows."""
        if not address.is_shown(run):
            return {}
        explorer = address.run_url(run.link, "/artifacts/embeddings/explorer.html")
        return {
            "this run": address.run_url(run.link),
            **({"embeddings": explorer} if has_map else {}),
            "leaderboard": address.leaderboard_url(run.link["experiment_id"]),
        }

    def comparison_links(self, runs: Sequence[Run]) -> dict[str, str]:
        return address.comparison_urls(runs) if all(map(address.is_shown, runs)) else {}

    @property
    def is_ui_running(self) -> bool:
        return bool(address.running_ui())
