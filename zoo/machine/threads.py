"""The threads of this process: how many the libraries may have, and NumPy work on several."""

import contextlib
import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import TypeVar

from data_prep.machine import resource_limits, thread_limits
from data_prep.progress import Progress

Result = TypeVar("Result")


def limit_libraries() -> None:
    """Limit the libraries' thread pools to our share of the cores.

    Left alone, most of them start a thread for each of the host's cores.
    """
    cores = resource_limits().cores
    if cores >= (os.cpu_count() or 1):
        return
    for name, value in thread_limits(cores).items():
        os.environ.setdefault(name, value)
    if "numpy" in sys.modules:  # then BLAS has read the environment already
        from threadpoolctl import ThreadpoolController

        for pool in ThreadpoolController().lib_controllers:
            pool.set_num_threads(min(pool.num_threads, cores))


def run_in_threads(
    works: Sequence[Callable[[Progress], Result]],
    sizes: Sequence[int],
    threads: int,
    progress: Progress,
) -> list[Result]:
    """Run the `works` on several threads, and return their results in order.

    Each must call `advance` often, which is where Ctrl-C ends it. `progress` sees them as one task,
    whose size is the sum of their `sizes`.
    """
    overall = _TotalProgress(sizes, progress)
    parts = [_PartProgress(overall, number) for number in range(len(works))]
    if min(threads, len(works)) < 2:
        return [work(part) for work, part in zip(works, parts, strict=True)]
    with one_blas_thread(), ThreadPoolExecutor(threads) as pool:
        try:
            futures = [pool.submit(work, part) for work, part in zip(works, parts, strict=True)]
            return [future.result() for future in futures]
        finally:
            overall.is_over = True


def one_blas_thread() -> contextlib.AbstractContextManager[object]:
    """Keep BLAS to one thread, for small products.

    Its other threads would only spin, on cores that other work needs.
    """
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1, "blas")


class _TotalProgress:
    """Adds up the progress of works on several threads, and cancels them once it is over."""

    def __init__(self, sizes: Sequence[int], progress: Progress) -> None:
        self.is_over = False
        self._sizes = sizes
        self._done = [0] * len(sizes)
        self._progress = progress
        self._lock = threading.Lock()

    def advance(self, part: int, task: str, share: float) -> None:
        if self.is_over:
            raise CancelledError
        with self._lock:
            self._done[part] = round(share * self._sizes[part])
            self._progress.advance(task, sum(self._done), sum(self._sizes))


class _PartProgress(Progress):
    """Reports one work's progress to the total."""

    def __init__(self, overall: _TotalProgress, number: int) -> None:
        self._overall = overall
        self._number = number

    def advance(self, task: str, done: int, total: int, detail: str = "") -> None:
        self._overall.advance(self._number, task, done / max(total, 1))
