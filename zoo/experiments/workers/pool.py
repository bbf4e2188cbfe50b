"""Starting workers, giving them work, hearing from them, and stopping them."""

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
    place: int
    result: Any
    has_died: bool = False


class Pool:
    """A place for each environment. Its process starts when it is first given work."""

    def __init__(self, environments: Sequence[dict[str, str]]) -> None:
        self._environments = environments
        self._processes: dict[int, subprocess.Popen[bytes]] = {}
        self._busy: dict[int, Progress] = {}
        self._heard: queue.SimpleQueue[tuple[int, str, Any]] = queue.SimpleQueue()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, traceback: object) -> None:
        """Each saves its run and exits. A second Ctrl-C does not wait for that, nor a cut-off."""
        try:
            for place, process in self._processes.items():
                self.dismiss(place)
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

    def free_places(self) -> list[int]:
        return [place for place in range(len(self._environments)) if place not in self._busy]

    def give(self, place: int, work: Callable[[Progress], object], progress: Progress) -> None:
        orders = pickle.dumps(packed(work))
        if place not in self._processes:
            self._start(place)
            orders = pickle.dumps(sys.path) + orders
        self._busy[place], pipe = progress, self._processes[place].stdin
        assert pipe
        progress.advance("starting", 0, 1)
        with contextlib.suppress(OSError):  # its death is on its way
            pipe.write(orders)
            pipe.flush()

    def dismiss(self, place: int) -> None:
        with contextlib.suppress(OSError):
            if (process := self._processes.get(place)) and process.stdin:
                process.stdin.close()

    def next_ended(self, cut_off: float = math.inf) -> Ended:
        """Passes on all that the workers report until then. An error in one is raised here."""
        while True:
            if timing.now() > cut_off and self._heard.empty():
                raise OutOfTime
            try:
                place, kind, values = self._heard.get(timeout=0.25)  # or Windows hears no Ctrl-C
            except queue.Empty:
                continue
            if kind == "exit":
                self.dismiss(place)
                self._processes.pop(place).wait()
                if self._busy.pop(place, None):
                    return Ended(place, None, has_died=True)
            elif kind == "error":
                raise values[0]
            elif kind == "result":
                del self._busy[place]
                return Ended(place, values[0])
            elif progress := self._busy.get(place):
                getattr(progress, kind)(*values)

    def _start(self, place: int) -> None:
        self._processes[place] = process = child_processes.start(
            "zoo.experiments.workers.process",
            environment=self._environments[place],
            stdin=subprocess.PIPE,  # which it moves aside before it imports anything more
            stdout=subprocess.PIPE,
        )

        def listen() -> None:
            assert process.stdout
            with process.stdout, contextlib.suppress(EOFError, pickle.UnpicklingError):
                while True:
                    kind, values = pickle.load(process.stdout)
                    self._heard.put((place, kind, values))
            self._heard.put((place, "exit", ()))

        threading.Thread(target=listen, daemon=True).start()
