"""The threads of this process: how many the libraries may have, and NumPy work on several."""

import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import TypeVar

from data_prep.machine import allowance, thread_limits
from data_prep.progress import Progress

Result = TypeVar("Result")


def limit_libraries() -> None:
    """Hold their pools to our share of the cores. Left alone, most of them count the host's."""
    cores = allowance().cores
    if cores >= (os.cpu_count() or 1):
        return
    for name, value in thread_limits(cores).items():
        os.environ.setdefault(name, value)
    if "numpy" in sys.modules:  # then BLAS has read the environment already
        from threadpoolctl import ThreadpoolController

        for pool in ThreadpoolController().lib_controllers:
            pool.set_num_threads(min(pool.num_threads, cores))


def at_once(
    works: Sequence[Callable[[Progress], Result]], threads: int, progress: Progress
) -> list[Result]:
    """Their results, in order. Each must call `advance` often, which is where Ctrl-C ends it."""
    if min(threads, len(works)) < 2:
        return [work(progress) for work in works]
    from threadpoolctl import threadpool_limits

    tally = _Tally(len(works), progress)
    # Or BLAS's idle threads would spin on the cores that ours need.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as pool:
        try:
            futures = [pool.submit(work, _Part(tally, at)) for at, work in enumerate(works)]
            return [future.result() for future in futures]
        finally:
            tally.is_over = True


class _Tally:
    def __init__(self, count: int, progress: Progress) -> None:
        self.is_over, self._shares = False, [0.0] * count
        self._progress, self._showing = progress, threading.Lock()

    def advance(self, part: int, task: str, share: float) -> None:
        if self.is_over:
            raise CancelledError
        with self._showing:
            self._shares[part] = share
            self._progress.advance(task, round(1000 * sum(self._shares)), 1000 * len(self._shares))


class _Part(Progress):
    def __init__(self, tally: _Tally, number: int) -> None:
        self._tally, self._number = tally, number

    def advance(self, task: str, done: int, total: int, detail: str = "") -> None:
        self._tally.advance(self._number, task, done / max(total, 1))
