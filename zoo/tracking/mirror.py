"""Starting the mirror: a process of its own, so that it can neither stall nor crash training."""

import contextlib
import json
import os
import subprocess
import sys
import weakref

from data_prep.progress import Progress
from zoo import backend
from zoo.store.run import RUNS, Run
from zoo.tracking import address

LONGEST_WAIT_SECONDS = 300


class Mirror:
    """Until it is given a run it only loads MLflow, and it ends if it is dropped without one."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "zoo.tracking.mirror_process"],
            env={**os.environ, "CUDA_VISIBLE_DEVICES": "-1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # it outlives Ctrl-C and a kill, to record them
        )
        assert self._process.stdin
        self._input = self._process.stdin
        weakref.finalize(self, self._input.close)

    @classmethod
    def if_installed(cls) -> "Mirror | None":
        return cls() if backend.is_installed("mlflow") else None

    def follow(self, run: Run) -> None:
        # A run that is resumed from elsewhere keeps to the store beside its own folder.
        is_beside = run.folder.parent.name == RUNS.name and not address.chosen_uri()
        places = [str(run.folder), str(run.folder.parents[1]) if is_beside else os.getcwd()]
        with contextlib.suppress(BrokenPipeError):  # `finish` reports a mirror that has died
            os.write(self._input.fileno(), f"{json.dumps(places)}\n".encode())

    def finish(self, patience: float, progress: Progress) -> None:
        """Tell it that training is over, and wait. Left behind, it finishes by itself."""
        progress.advance("logging to MLflow", 0, 1)
        try:
            said = self._process.communicate(timeout=patience)[0].decode().splitlines()
        except subprocess.TimeoutExpired:
            said = ["MLflow is still being brought up to date, in the background."]
        if self._process.returncode and not said:
            said = ["MLflow did not get the whole run: `zoo sync` sends it, or says why not."]
        for line in dict.fromkeys(said):
            progress.tell(line)
