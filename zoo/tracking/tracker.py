"""All that the rest of zoo asks of MLflow.

Every use of a model finds it through a Tracker, so what only sending needs is imported late.
"""

import contextlib
import math
import reprlib
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from data_prep.errors import UserError
from data_prep.progress import Progress
from zoo.store.lookup import Location
from zoo.store.probe_folder import PLOT
from zoo.store.run import Run, RunObserver
from zoo.tracking import address, kept_back, lookup
from zoo.tracking.connection import connect, describe_store

if TYPE_CHECKING:
    from zoo.tracking.mirror import Mirror

_LONGEST_WAIT_SECONDS = 300
_WAIT_AFTER_STOP_SECONDS = 5


class Tracker(RunObserver):
    """Mirrors folders to MLflow. Where observing or sending fails, it only says so."""

    def __init__(self, progress: Progress, offline: bool = False, send_text: bool = False) -> None:
        """`send_text` means that the user agrees to send the text of these runs to the store."""
        if not isinstance(send_text, bool):  # "no" would count as a yes
            raise UserError(f"send_text cannot be {reprlib.repr(send_text)}: give True or False")
        if offline and send_text:
            raise UserError(
                "--send-text needs MLflow: drop --offline, or `zoo sync RUN --send-text` later"
            )
        self._progress = progress
        self._tell = progress.tell
        self._offline = offline
        self._send_text = send_text
        self._sent: list[Path] = []  # the runs of which the user has yet to hear what was kept back
        self._is_in_command = False
        self._mirror: Mirror | None = None
        self._is_awaited = False  # whether the mirror may have been given a run

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle as the mirror's inbox, so that a worker's runs go to this process's mirror."""
        observer = self._observer()
        return type(observer), tuple(vars(observer).values())

    @contextlib.contextmanager
    def for_a_command(self) -> Iterator[None]:
        """Wrap a command. At its end, wait for MLflow and say once what was kept back."""
        self._is_in_command = True
        try:
            yield
        finally:
            self._is_in_command = False
            self.wait_until_sent(was_stopped=isinstance(sys.exception(), KeyboardInterrupt))

    def warm_up(self) -> None:
        if not self._offline:
            from zoo.tracking.mirror import Mirror

            self._mirror = self._mirror or Mirror.if_installed(self._send_text)

    def observing(self, run: Run, progress: Progress) -> contextlib.AbstractContextManager[None]:
        """Have the mirror follow a run. This does not wait, so the next run can begin."""
        return self._observer().observing(run, progress)

    def await_link(self, run: Run) -> None:
        """Wait until a followed run has its id in MLflow, which is long before it is all sent."""
        if self._send_text:  # the run may be from an earlier command, and so not followed
            self._observer()
        if self._mirror and self._is_awaited:
            self._mirror.await_link(run, _LONGEST_WAIT_SECONDS)

    def wait_until_sent(self, was_stopped: bool = False, patience: float = math.inf) -> None:
        """Wait until MLflow has the runs that were followed, and say what went wrong.

        After `patience` seconds, the mirror is left to finish in the background.
        """
        mirror = self._mirror
        self._mirror = None
        if mirror and self._is_awaited:
            longest = _WAIT_AFTER_STOP_SECONDS if was_stopped else _LONGEST_WAIT_SECONDS
            self._sent += mirror.finish(min(patience, longest), self._progress)
        self._is_awaited = False
        self._tell_kept_back()

    def send(self, run: Run, artifact: str = "", patience: float = math.inf) -> str | None:
        """Sync a run, and return the address of one of its files if MLflow now shows it."""
        if self._offline:
            return None
        if self._mirror:  # which has loaded MLflow already
            self._mirror.inbox.post(run)
            self._is_awaited = True
            self.wait_until_sent(patience=patience)
            return _artifact_url(run, artifact)
        from zoo.tracking.sync import LEFT_OUT, sync_run

        with self._or_later("this"):
            outcome = sync_run(connect(), run, self._tell, self._send_text)
            if outcome in LEFT_OUT:
                self._tell(f"{run.name} is {LEFT_OUT[outcome]}.")
                return None
            if outcome == "sent":
                self._sent.append(run.folder)
                self._tell_kept_back()
            return _artifact_url(run, artifact)
        return None

    def send_sweep(self, name: str, sweep_id: str | None, runs: Sequence[Run]) -> str | None:
        """Sync these trials and the sweep's parent, and return the address of its plot."""
        self.wait_until_sent()
        if self._offline or not (runs or address.has_store()):
            return None
        from zoo.tracking.sweeps import sync_sweeps
        from zoo.tracking.sync import sync_run

        with self._or_later("the sweep"):
            client = connect()
            for run in runs:  # some may have been trained offline, or have only just been stopped
                if sync_run(client, run, self._tell, self._send_text) == "sent":
                    self._sent.append(run.folder)
            if links := sync_sweeps(client, [(name, sweep_id)], self._tell):
                return address.run_url(links[0], "/artifacts/sweep.png")
        return None

    def send_probe(self, folder: Path) -> str | None:
        if self._offline:
            return None
        from zoo.tracking.probes import sync_probes

        with self._or_later("the probe"):
            (links,) = sync_probes(connect(), [folder], self._tell)
            return address.run_url(links[-1], f"/artifacts/{PLOT}")
        return None

    def sync(self, runs: Sequence[Run], register: str | None) -> Iterator[tuple[str, str]]:
        """Send these runs or, given none, all that is here. Yields each name and how it went."""
        from zoo.tracking.sync import sync_all

        return sync_all(runs, register, self._tell, self._send_text)

    def delete(self, run: Run) -> None:
        """Delete a run in MLflow. Call this while its folder is still there."""
        from zoo.tracking.lifecycle import delete

        delete(run, self._tell)

    def check_registry(self, name: str) -> None:
        from zoo.tracking.logged_model import check_registry_name

        check_registry_name(name)
        if self._offline:
            raise UserError(
                "--register needs MLflow: drop --offline, or `zoo sync --register` later"
            )

    def send_text_if_asked(self, run: Run) -> None:
        """Honour --send-text for a run that needed no more training, and so was not followed."""
        if self._send_text:
            self.send(run)

    def register(self, run: Run, name: str) -> None:
        """Put a run's model in the registry. This counts as agreeing to send its text."""
        from zoo.tracking.logged_model import check_registrable, register
        from zoo.tracking.sync import sync_run

        self.wait_until_sent()
        check_registrable(run, name)
        client = connect()
        sync_run(client, run, self._tell, send_text=True)
        register(client, run, name, self._tell)

    def locate(self, reference: str, fetch: bool) -> Location:
        """Find a model, even by a name from MLflow's UI. With `fetch`, it may be downloaded."""
        return lookup.resolve(reference, fetch)

    def check_has_model(self, run: Run) -> None:
        """Refuse a run that was fetched from a store from which its model was kept back."""
        kept_back.check_has_model(run)

    def runs_in(self, experiment: str, runs: Sequence[Run]) -> list[Run]:
        """The runs that are in an experiment, which may have been renamed in MLflow's UI."""
        return lookup.runs_in(experiment, runs, self._tell)

    def status(self, runs: Sequence[Run]) -> tuple[str, int]:
        """A line about the store, and how many of these runs it has not got."""
        return describe_store(), sum(not address.was_sent(run) for run in runs)

    def links(self, run: Run, has_map: bool) -> dict[str, str]:
        """The addresses of the pages that show a run, keyed by what each shows."""
        if not address.is_shown(run):
            return {}
        urls = {"this run": address.run_url(run.mlflow_link)}
        if has_map and kept_back.VOCABULARY not in kept_back.at_last_sync(run):
            urls["embeddings"] = address.run_url(
                run.mlflow_link, "/artifacts/embeddings/explorer.html"
            )
        urls["leaderboard"] = address.leaderboard_url(run.mlflow_link["experiment_id"])
        return urls

    def comparison_links(self, runs: Sequence[Run]) -> dict[str, str]:
        urls = address.comparison_urls(runs) if all(map(address.is_shown, runs)) else {}
        if all(kept_back.SAMPLES in kept_back.at_last_sync(run) for run in runs):
            urls.pop("samples", None)
        return urls

    @property
    def is_ui_running(self) -> bool:
        return bool(address.running_ui())

    def serve_ui(self, port: int, show: Callable[[dict[str, str]], None]) -> None:
        """Serve the UI until Ctrl-C, unless one is running. `show` gets the leaderboards' URLs."""
        from zoo.tracking.ui import serve

        serve(port, show, self._tell)

    def _tell_kept_back(self) -> None:
        if self._is_in_command or not self._sent:
            return
        folders = dict.fromkeys(self._sent)
        self._sent = []
        with contextlib.suppress(UserError):  # a run may have been deleted meanwhile
            if line := kept_back.notice([Run(folder) for folder in folders]):
                self._tell(line)

    def _observer(self) -> RunObserver:
        self.warm_up()
        if not (self._mirror or self._offline or self._is_awaited):
            self._tell("MLflow is not installed: `zoo sync` sends this run where it is.")
        self._is_awaited = True
        return self._mirror.inbox if self._mirror else RunObserver()

    @contextlib.contextmanager
    def _or_later(self, what: str) -> Iterator[None]:
        """Turn a failure to send `what` into a line that says how to send it later."""
        try:
            yield
        except UserError as error:
            self._tell(f"{error}. `zoo sync` sends {what} later.")


def _artifact_url(run: Run, artifact: str) -> str | None:
    if not address.is_shown(run) or unquote(artifact) in kept_back.at_last_sync(run):
        return None
    return address.run_url(run.mlflow_link, f"/artifacts/{artifact}")
