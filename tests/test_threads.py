import os
import threading

import pytest

from data_prep.machine import THREAD_VARIABLES
from data_prep.progress import Progress
from tests.helpers import python
from zoo.machine.threads import run_in_threads


def test_works_run_at_once_and_their_results_keep_their_order():
    both = threading.Barrier(2, timeout=60)

    def work(value):
        def wait_for_the_other(_):
            both.wait()
            return value

        return wait_for_the_other

    assert run_in_threads([work("a"), work("b")], [1, 1], 2, Progress()) == ["a", "b"]


def test_ctrl_c_ends_the_other_threads_too():
    def stopped(_):
        raise KeyboardInterrupt

    def endless(progress):
        while True:
            progress.advance("scoring", 0, 1)

    with pytest.raises(KeyboardInterrupt):
        run_in_threads([stopped, endless], [1, 1], 2, Progress())


@pytest.mark.parametrize("first", ["numpy", "os"])
def test_blas_keeps_to_a_jobs_cores_whenever_it_is_loaded(first):
    code = f"""
import {first}, zoo.api, numpy, threadpoolctl
print(*{{pool["num_threads"] for pool in threadpoolctl.threadpool_info()}})
"""
    free = {name: value for name, value in os.environ.items() if name not in THREAD_VARIABLES}
    assert python(code, env=free | {"SLURM_CPUS_PER_TASK": "1"}).strip() == "1"
