import threading

import pytest

from data_prep.progress import Progress
from zoo.threads import at_once


def test_works_run_at_once_and_their_results_keep_their_order():
    both = threading.Barrier(2, timeout=60)

    def work(value):
        return lambda _: (both.wait(), value)[1]

    assert at_once([work("a"), work("b")], 2, Progress()) == ["a", "b"]


def test_ctrl_c_ends_the_other_threads_too():
    def stopped(_):
        raise KeyboardInterrupt

    def endless(progress):
        while True:
            progress.advance("scoring", 0, 1)

    with pytest.raises(KeyboardInterrupt):
        at_once([stopped, endless], 2, Progress())
