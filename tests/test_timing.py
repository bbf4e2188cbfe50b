import pytest

from data_prep.progress import Progress
from tests.fake_clock import FakeClock
from zoo.machine import timing
from zoo.machine.timing import Deadline, OutOfTime, StopAt, StopIfLate, Stopwatch


def test_a_deadline_comes_nearer_when_the_machine_gets_busy_and_goes_back_after(monkeypatch):
    clock = FakeClock(monkeypatch, lambda now: 3 if 30 < now < 60 else 1)
    deadline, ends = Deadline(due=200, work_after=20), {}
    while clock.now < 90:
        clock.work(0.1)
        ends[int(clock.now)] = deadline.seconds_left() + clock.now
    assert [ends[25], ends[45], ends[75]] == pytest.approx([180, 140, 180], abs=2)


def test_watching_the_load_takes_a_small_share_of_the_time(monkeypatch):
    clock = FakeClock(monkeypatch)
    for _ in range(10_000):
        clock.work(0.01)
        timing.slowdown()
    assert clock.now < 103


def test_a_stopwatch_prices_each_task_whatever_the_load(monkeypatch):
    clock = FakeClock(monkeypatch, lambda now: 1 + now % 3)
    watch = Stopwatch(Progress())
    for task, seconds in [("reading", 0.5), ("sorting", 2), ("reading", 0.5)]:
        clock.work(7)
        watch.advance(task, 0, 100)
        for done in range(10, 101, 10):
            clock.work(seconds)
            watch.advance(task, done, 100)
    assert [*map(watch.seconds_a_unit, ["reading", "sorting", "other"])] == [0.05, 0.2, 0]
    assert watch.seconds_besides("reading") == 3 * 7 + 20


def test_work_is_cut_off_at_its_first_report_past_the_end(monkeypatch):
    clock, progress = FakeClock(monkeypatch), StopAt(10, Progress())
    with pytest.raises(OutOfTime):
        for done in range(100):
            clock.work(3)
            progress.advance("counting", done, 100)
    assert clock.now == 12


def test_work_that_cannot_end_in_time_is_given_up_early(monkeypatch):
    def work(steps):
        progress = StopIfLate(clock.now + 50, Progress())
        for done in range(steps):
            progress.advance("scoring", done, steps)
            clock.work(1)

    clock = FakeClock(monkeypatch)
    work(49)
    with pytest.raises(OutOfTime):
        work(51)
    assert clock.now == 49 + 2
