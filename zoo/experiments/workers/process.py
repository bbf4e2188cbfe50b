"""A worker: it does each piece of work that comes on its standard input, and reports on its output.

When that input closes, however the command ended, it saves the run under way and exits.
"""

import _thread
import contextlib
import os
import pickle
import queue
import signal
import sys
import threading
import time
import traceback
from typing import BinaryIO

from data_prep.errors import UserError
from data_prep.progress import Progress
from zoo.machine.signals import stopping_signals

_SECONDS_BETWEEN_REPORTS = 0.25  # of the same task


class PipeProgress(Progress):
    """Sends progress and results down a pipe, to the `Pool` that started this process."""

    def __init__(self, output: BinaryIO) -> None:
        self._output = output
        self._task = ""
        self._sent_at = 0.0

    def send(self, kind: str, *values: object) -> None:
        with contextlib.suppress(OSError):  # a run goes on to be saved, though nobody hears
            self._output.write(pickle.dumps((kind, values)))
            self._output.flush()

    def tell(self, message: str) -> None:
        self.send("tell", message)

    def note(self, message: str) -> None:
        self.send("note", message)

    def advance(self, task: str, done: int, total: int, detail: str = "") -> None:
        if task != self._task or time.monotonic() - self._sent_at >= _SECONDS_BETWEEN_REPORTS:
            self._task, self._sent_at = task, time.monotonic()
            self.send("advance", task, done, total, detail)


def _listen(requests: BinaryIO, waiting: "queue.SimpleQueue[bytes]") -> None:
    """Queue each piece of work. When the input closes, interrupt the main thread as Ctrl-C does."""
    with contextlib.suppress(EOFError, pickle.UnpicklingError):
        while True:
            waiting.put(pickle.load(requests))
    _thread.interrupt_main()
    waiting.put(b"")


def _serve(requests: BinaryIO, reports: PipeProgress) -> None:
    sys.path[:] = pickle.load(requests)
    waiting: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, waiting), daemon=True).start()
    while work := waiting.get():
        try:
            reports.send("result", pickle.loads(work)(reports))
        except UserError as error:
            reports.send("error", UserError(str(error)))
        except (MemoryError, OSError) as error:
            reports.send("error", error)
        except Exception:  # which might not pickle
            reports.send("error", RuntimeError(f"in a worker:\n{traceback.format_exc()}"))


def _main() -> None:
    # A signal to all our processes must count once, as a second one would not wait to save.
    for number in stopping_signals():
        signal.signal(number, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # What a user's model prints or reads must not get into the pipes.
    requests = os.fdopen(os.dup(0), "rb")
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    with contextlib.suppress(EOFError, KeyboardInterrupt):
        _serve(requests, PipeProgress(output))


if __name__ == "__main__":
    try:
        _main()
        sys.stdout.flush()
    finally:
        os._exit(0)  # TensorFlow takes seconds to shut down
