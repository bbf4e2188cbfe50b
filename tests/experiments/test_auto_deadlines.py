"""`auto` on a fake clock, with real counts and mixtures and with networks that only take time."""

import pytest

import zoo
from data_prep.progress import Progress
from tests.fake_clock import FakeClock
from zoo.experiments.auto import network_task
from zoo.experiments.auto.budget import Budget, OverrunWarning
from zoo.experiments.auto.mixing import affordable_members
from zoo.experiments.auto.network_task import NetworkSizing
from zoo.experiments.auto.plan import AutoPlan
from zoo.families.mixture import fitting
from zoo.store.run import all_runs
from zoo.training.costs import MixtureCosts, Speed

LOADS = {
    "busy": lambda now: 1.6,
    "busy from a third on": lambda now: 1 if now < 30 else 1.6,
    "swamped from a third on": lambda now: 1 if now < 30 else 6,
}


@pytest.mark.parametrize("load", LOADS)
def test_it_ends_on_time_with_the_best_that_it_has(monkeypatch, load):
    monkeypatch.setattr(fitting, "FEWEST_GATE_TOKENS", 256)
    monkeypatch.setattr(fitting, "FEWEST_GATE_STEPS", 5)
    monkeypatch.setattr("zoo.experiments.auto.mixing._TIMED_TOKENS", 256)
    monkeypatch.setattr("zoo.experiments.auto.mixing._TIMED_STEPS", 2)
    monkeypatch.setattr("zoo.experiments.auto.networks._FIRST_SHARE", 1)
    monkeypatch.setattr("zoo.training.finish._prompts", lambda _: [])
    clock = FakeClock(monkeypatch, LOADS[load])
    clock.charge_for_mixing(a_token=0.004, a_step=0.05)
    clock.charge(zoo.NGram, "count", lambda *_: 8)
    keys = {"train.minutes": 1.5, "tokenizer.kind": "byte", "data.valid_fraction": 0.4}
    winner = zoo.run("auto", keys, text="story.txt", offline=True)
    assert 0.85 * 90 <= clock.now <= 1.1 * 90
    mixture = all_runs()[-1].record
    if load.startswith("swamped"):
        assert (winner.name, mixture.status) == ("auto-1-counts", "stopped")
        assert zoo.resume("auto-1-mixture", offline=True).metrics["valid/bpb"]
    else:
        assert (mixture.recipe, mixture.status) == ("mixture", "finished")
        assert mixture.fitted and mixture.fitted.items() <= mixture.settings.items()


COSTS = MixtureCosts(
    40_000, 40_000, seconds_a_token=1e-4, seconds_a_gate_step=1e-3, other_seconds=1
)


@pytest.mark.parametrize(
    ("spent", "load", "members"),
    [(200, 1, 4), (260, 1, 3), (240, 3, 1), (295, 1, 1), (295, 3, 0), (310, 1, 0)],
)
def test_with_less_time_the_mixture_has_fewer_members(monkeypatch, spent, load, members):
    clock = FakeClock(monkeypatch, lambda now: load)
    clock.now = spent
    # With n members, it takes 7.8 + 3.6 n seconds in a hurry and 16 + 6.9 n at leisure.
    assert affordable_members(COSTS, [8e-5] * 4, Budget(300, began=0)) == members


def test_a_network_is_sized_for_its_device_and_leaves_the_mixture_its_time(monkeypatch):
    monkeypatch.setattr(network_task, "guessed_seconds_a_token", lambda weights: 5e-5)
    zoo.run("kneser-ney", text="story.txt", offline=True, quiet=True)
    (ngram_run,), load = all_runs(), [1]
    ngram_run.record.splits["train"].tokens = 10**9
    clock = FakeClock(monkeypatch, lambda now: load[0])
    sizing = NetworkSizing(AutoPlan.of({}), ngram_run, Budget(300, began=0).deadline, COSTS)
    on_cpu, on_gpu = (sizing.size("lstm", Speed(rate, overhead=10)) for rate in (5e10, 4e12))
    assert on_gpu.recipe.model.hidden_size == pytest.approx(
        3 * on_cpu.recipe.model.hidden_size, 0.1
    )
    # 86,400 tokens at 195 µs, 2,500 steps at 1 ms, and 1 s; and half as much again.
    assert on_cpu.seconds == pytest.approx(290 - 10 - 1.5 * 20.3, abs=1)
    load[0], clock.now = 3, 100
    left = 290 - 100 - 3 * (1.5 * 20.3 + 3.5)
    assert on_cpu.deadline.seconds_left() == pytest.approx(left, abs=2)


def test_a_fast_device_gets_no_network_that_the_mixture_has_no_time_to_read(monkeypatch):
    monkeypatch.setattr(network_task, "guessed_seconds_a_token", lambda weights: 1e-9 * weights)
    zoo.run("kneser-ney", text="story.txt", offline=True, quiet=True)
    (ngram_run,) = all_runs()
    ngram_run.record.splits["train"].tokens = 10**9
    FakeClock(monkeypatch)
    sizing = NetworkSizing(AutoPlan.of({}), ngram_run, Budget(300, began=0).deadline, COSTS)
    size = sizing.size("lstm", Speed(2e13))
    assert 60 * size.overrides["train.minutes"] <= size.seconds
    assert 3e6 < size.weights < 290 / 45_000 / 1e-9


@pytest.mark.parametrize(("seconds", "said"), [(80, []), (600, ["10 minutes"])])
def test_a_text_that_outlasts_the_budget_is_told_of_at_the_start(monkeypatch, seconds, said):
    class Heard(Progress, list):
        def tell(self, message):
            self.append((clock.now, message))

    clock, heard = FakeClock(monkeypatch), Heard()
    progress = OverrunWarning(Budget(90, began=0), heard)
    for done in range(2 * seconds):
        progress.advance("reading", done, 2 * seconds)
        clock.work(0.5)
    assert len(heard) == len(said)
    for (time, message), minutes in zip(heard, said, strict=True):
        assert time <= 3 and f"at least {minutes}" in message and "budget is 1.5" in message
