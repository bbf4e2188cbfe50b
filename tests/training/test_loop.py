"""Many steps a call: how they are grouped, and that the grouping changes nothing."""

import itertools
import random
import signal
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import zoo
from tests.helpers import find_run, tiny
from tests.training.test_resume import outcome
from tests.training.test_training import curve, trainer_of
from zoo import backend
from zoo.machine import timing
from zoo.training.failures import Diverged
from zoo.training.neural.batches import Batches
from zoo.training.start import NewRun

TIMED = {"train.max_steps": None, "train.minutes": 1, "train.patience": None}


@pytest.fixture
def machine(monkeypatch):
    """A clock that only steps and checks move, each by what the test says that it costs."""
    backend.start()
    from zoo.training.neural import loop, trainer, validation

    fake = SimpleNamespace(now=0.0, calls=[], step_cost=lambda: 0.01, check_cost=lambda: 0.0)
    clock = SimpleNamespace(monotonic=lambda: fake.now, perf_counter=lambda: fake.now)
    real_steps, real_check = backend.compiled_steps, validation.Validation.check

    def compiled_steps(*arguments):
        steps = real_steps(*arguments)

        def timed(batches, rates, start, stop):
            began = fake.now
            for _ in range(start, stop):
                fake.now += fake.step_cost()
            fake.calls.append(SimpleNamespace(steps=stop - start, seconds=fake.now - began))
            return steps(batches, rates, start, stop)

        return timed

    def check(self, step):
        fake.now += fake.check_cost()
        return real_check(self, step)

    monkeypatch.setattr(backend, "compiled_steps", compiled_steps)
    monkeypatch.setattr(validation.Validation, "check", check)
    monkeypatch.setattr(loop, "time", clock)
    monkeypatch.setattr(trainer, "time", clock)
    return fake


@pytest.mark.both_backends
def test_each_step_of_a_call_has_its_own_rate_and_the_call_ends_where_it_diverges():
    train = {"batch_size": 1, "window": 4, "optimizer": "sgd", "clipnorm": None}
    trainer = trainer_of(zoo.RNN(hidden_size=3), **train)
    block = Batches(np.arange(60) % 7, zoo.Train(**train), 0).block(100)
    before = trainer.model.get_weights()[0]
    trainer.take_steps(block, 100, [0, 0])
    np.testing.assert_array_equal(trainer.model.get_weights()[0], before)
    trainer.take_steps(block, 102, [0, 1, 0])
    assert (trainer.model.get_weights()[0] != before).any()
    with pytest.raises(Diverged, match="108"):
        trainer.take_steps(block, 105, [0, np.nan, 0, 0, 0, 0])
    assert trainer.optimizer.iterations.numpy() == 8


@pytest.mark.both_backends
def test_the_grouping_of_steps_changes_nothing(machine):
    settings = {"train.max_steps": 130, "train.validate_every": 40, "train.log_every": 25}
    settings |= {"model.dropout": 0.3, "train.average_after": 0, "train.keep_at": 33}
    machine.step_cost = lambda: 1
    tiny(overrides=settings | {"train.checkpoint_seconds": 1000}, name="singly")
    assert [call.steps for call in machine.calls] == [1] * 130
    machine.calls, draw = [], random.Random(0).uniform
    machine.step_cost = lambda: draw(0, 0.04)
    tiny(overrides=settings, name="grouped")
    assert len(machine.calls) < 25
    assert outcome("grouped") == outcome("singly")
    snapshots = [np.load(find_run(name).snapshot_path(33)) for name in ("grouped", "singly")]
    np.testing.assert_equal(*map(dict, snapshots))


def test_a_deadline_is_kept_when_the_machine_slows_down_and_compiling_is_not_counted(machine):
    def slowed(seconds):
        return seconds * (4 if machine.now > 830 else 1)

    first_step, first_check = iter([500]), iter([300])
    machine.step_cost = lambda: next(first_step, slowed(0.02))
    machine.check_cost = lambda: next(first_check, slowed(0.3))
    run = tiny(overrides=TIMED | {"train.validate_every": 10**6})
    assert machine.now - 800 == pytest.approx(60, abs=0.1)
    assert find_run("latest").record.seconds >= machine.now - 1e-6
    assert max(call.seconds for call in machine.calls[1:]) <= 1
    assert max(call.steps for call in machine.calls) == 12
    assert run.metrics["train/learning_rate"] < 1e-4
    assert len(curve(run, "valid/latest_bpb")) == 8


def test_ctrl_c_is_heard_after_the_call_and_every_step_is_saved(machine):
    def step_cost():
        if next(taken) == 30:
            signal.raise_signal(signal.SIGINT)
        return 0.024

    machine.step_cost, taken = step_cost, itertools.count(1)
    with pytest.raises(KeyboardInterrupt):
        tiny(overrides={"train.max_steps": 1000})
    assert [call.steps for call in machine.calls] == [1, 1, 10, 10, 10]
    assert [path.name for path in find_run("latest").folder.glob("checkpoints/*")] == [
        "000000000032.npz"
    ]


@pytest.mark.parametrize("busy_from", [20, 68])
def test_a_run_leaves_the_work_after_it_its_time_and_winds_down(machine, monkeypatch, busy_from):
    def load():
        return 3 if machine.now > busy_from else 1

    monkeypatch.setattr(timing, "now", lambda: machine.now)
    monkeypatch.setattr(timing, "slowdown", load)
    machine.step_cost = lambda: 0.6 * load()
    deadline = timing.Deadline(due=100, work_after=15)
    monkeypatch.setattr("zoo.api.training.NewRun", partial(NewRun, deadline=deadline))
    tiny(overrides=TIMED | {"train.schedule": "linear", "train.log_every": 1})
    expected = {20: 100 - 45, 68: 1.08 * 69}[busy_from]
    assert machine.now == pytest.approx(expected, abs=2)
    rates = [*curve(find_run("latest"), "train/learning_rate").values()]
    assert rates[-1] < 0.05 * max(rates)
