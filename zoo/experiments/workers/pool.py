"""A pool of worker processes: starting them, giving them work, and stopping them."""

import contextlib
import math
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

from data_prep.progress import Progress
from zoo.experiments.workers.sending import packed
from zoo.machine import child_processes, timing
from zoo.machine.timing import OutOfTime


class Ended(NamedTuple):
    """A worker's piece of work has ended, with a result or with the death of its process."""

    slot: int
    result: Any
    has_died: bool = False


class Pool:
    """Has a numbered slot for each environment, whose process starts when it first gets work."""

    def __init__(self, environments: Sequence[dict[str, str]]) -> None:
        self._environments = environments
        self._processes: dict[int, subprocess.Popen[bytes]] = {}
        self._busy: dict[int, Progress] = {}
        self._messages: queue.SimpleQueue[tuple[int, str, Any]] = queue.SimpleQueue()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, traceback: object) -> None:
        """Wait while each worker saves its run and exits.

        After a second Ctrl-C or a cut-off, the workers are killed without waiting.
        """
        try:
            for slot, process in self._processes.items():
                self.dismiss(slot)
                if isinstance(error, OutOfTime):
                    process.kill()
            for process in self._processes.values():
                process.wait()
        finally:
            for process in self._processes.values():
                process.kill()

    @property
    def is_busy(self) -> bool:
        return bool(self._busy)

    def free_slots(self) -> list[int]:
        return [slot for slot in range(len(self._environments)) if slot not in self._busy]

    def submit(self, slot: int, work: Callable[[Progress], object], progress: Progress) -> None:
        pickled = pickle.dumps(packed(work))
        if slot not in self._processes:
            self._start(slot)
            pickled = pickle.dumps(sys.path) + pickled
        self._busy[slot] = progress
        pipe = self._processes[slot].stdin
        assert pipe
        progress.advance("starting", 0, 1)
        with contextlib.suppress(OSError):  # it has died, which `next_ended` will report
            pipe.write(pickled)
            pipe.flush()

    def dismiss(self, slot: int) -> None:
        """Close a worker's input, which tells it to save its run and exit."""
        process = self._processes.get(slot)
        if process and process.stdin:
            with contextlib.suppress(OSError):
                process.stdin.close()

    def next_ended(self, cut_off: float = math.inf) -> Ended:
        """Wait for any worker to end its work, and pass on all progress until then.

        An error in a worker is raised here.
        """
        while True:
            if timing.now() > cut_off and self._messages.empty():
                raise OutOfTime
            try:
                slot, kind, values = self._messages.get(timeout=0.25)  # or Windows hears no Ctrl-C
            except queue.Empty:
                continue
            if kind == "exit":
                self.dismiss(slot)
                self._processes.pop(slot).wait()
                if self._busy.pop(slot, None):
                    return Ended(slot, None, has_died=True)
            elif kind == "error":
                raise values[0]
            elif kind == "result":
                del self._busy[slot]
                return Ended(slot, values[0])
            elif progress := self._busy.get(slot):
                getattr(progress, kind)(*values)  # tell, note or advance

    def _start(self, slot: int) -> None:
        self._processes[slot] = process = child_processes.start(
            "zoo.experiments.workers.process",
            environment=self._environments[slot],
            stdin=subprocess.PIPE,  # which it moves aside before it imports anything more
            stdout=subprocess.PIPE,
        )

        def listen() -> None:
            assert process.stdout
            with process.stdout, contextlib.suppress(EOFError, pickle.UnpicklingError):
                while True:
                    kind, values = pickle.load(process.stdout)
                    self._messages.put((slot, kind, values))
            self._messages.put((slot, "exit", ()))

        threading.Thread(target=listen, daemon=True).start()
