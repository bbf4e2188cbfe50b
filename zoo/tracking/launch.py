"""Starting the mirror: a process of its own, so that it can neither stall nor crash training."""

import os
import subprocess
import sys

from data_prep.progress import Progress
from zoo import backend
from zoo.store.run import RUNS, Run
from zoo.tracking import address

LONGEST_WAIT_SECONDS = 300


class Mirror:
    def __init__(self, run: Run, progress: Progress) -> None:
        self._progress = progress
        # A run that is resumed from elsewhere keeps to the store beside its own folder.
        is_beside = run.folder.parent.name == RUNS.name and not address.chosen_uri()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "zoo.tracking.follow", str(run.folder)],
            cwd=run.folder.parents[1] if is_beside else None,
            env={**os.environ, "CUDA_VISIBLE_DEVICES": "-1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # it outlives Ctrl-C and a kill, to record them
        )

    @classmethod
    def start(cls, run: Run, progress: Progress) -> "Mirror | None":
        if backend.is_installed("mlflow"):
            return cls(run, progress)
        progress.tell("MLflow is not installed: `zoo sync` sends this run where it is.")
        return None

    def finish(self, patience: float) -> None:
        """Tell it that training is over, and wait. Left behind, it finishes by itself."""
        self._progress.advance("logging to MLflow", 0, 1)
        try:
            said = self._process.communicate(timeout=patience)[0].decode().splitlines()
        except subprocess.TimeoutExpired:
            said = ["MLflow is still being brought up to date, in the background."]
        if self._process.returncode and not said:
            said = ["MLflow did not get the whole run: `zoo sync` sends it, or says why not."]
        for line in dict.fromkeys(said):
            self._progress.tell(line)
