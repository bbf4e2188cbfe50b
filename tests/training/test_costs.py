"""The model of cost, and the runs that are sized by it. No test reads a real clock."""

import shutil

import pytest

import zoo
from data_prep import cache
from tests.helpers import tiny
from tests.training.test_resume import outcome
from zoo.settings import time_rule
from zoo.store.run import all_runs
from zoo.training import start, timed_sizes
from zoo.training.costs import Speed, timed_speed
from zoo.training.fitters.gradient_descent import GradientDescentFitter

GUESS = 5e10


def size_at(rate):
    """In operations a token. Widths go by the fourth root of the rate."""
    return 3e6 * (rate / GUESS) ** 0.5


@pytest.mark.parametrize(
    ("rate_of", "timings"),
    [
        (lambda size: 0.8 * GUESS, 1),
        (lambda size: 0.4 * GUESS, 1),  # a processor, beside other work
        (lambda size: 0.01 * GUESS, 2),
        (lambda size: min(2e5 * size, 1e14), 2),  # a GPU, whose steps all take about as long
        (lambda size: min(1e6 * size, 1e14), 3),
    ],
)
def test_the_steps_that_are_timed_are_of_about_the_size_that_is_chosen(rate_of, timings):
    timed = []

    def time_steps_at(rate):
        timed.append(size_at(rate))
        return Speed(rate_of(timed[-1]))

    speed = timed_speed(GUESS, size_at, time_steps_at)
    assert len(timed) == timings and 0.35 < size_at(speed.rate) / timed[-1] < 2.9


@pytest.fixture
def rates(monkeypatch):
    """Each timing gives the next of these, and every run ends before its first step."""
    given = []
    monkeypatch.setattr(start, "timed_speed", lambda *_: Speed(given.pop(0)))
    monkeypatch.setattr(start, "guessed_rate_under_load", lambda: 1e9)
    monkeypatch.setattr(time_rule, "MOST_PASSES", 10**6)
    monkeypatch.setattr(time_rule, "_TOKENS_TO_FILL_THEM", 10)
    monkeypatch.setattr(GradientDescentFitter, "build", lambda *_: 1)
    monkeypatch.setattr(start.Job, "execute", lambda _, run, __: run.update(status="pruned"))
    return given


def widths():
    return [run.record.settings["model.hidden_size"] for run in all_runs()]


def begin(cli, *arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("zoo.cli.training.print_ending", lambda *_: None)
        patch.setattr("zoo.cli.training.print_race", lambda *_: None)
        patch.setattr("zoo.api.comparing.Leaderboard.save", lambda *_, **__: None)
        cli("run", "lstm", "--text", "story.txt", "--offline", "train.minutes=1", *arguments)


def test_chance_in_a_timing_changes_no_width_but_another_device_does(cli, rates):
    rates += [1e10, 1.4e10, 0.7e10, 1e12]
    for _ in range(4):
        begin(cli)
    first, *alike, faster = widths()
    assert alike == [first, first] and faster > 2 * first
    assert float(all_runs()[-1].record.system[timed_sizes.RATE]) == 1e12


@pytest.mark.parametrize("has_recorded_its_rate", [True, False])
def test_a_race_that_carries_on_keeps_its_sizes(cli, rates, has_recorded_its_rate):
    rates += [1e10, 1e12]
    begin(cli, "--seeds", 3)
    first, *later = all_runs()
    for folder in [*(run.folder for run in later), cache.cache_root() / "speeds"]:
        shutil.rmtree(folder)
    if not has_recorded_its_rate:  # as in a run of an earlier release
        first.update(system={k: v for k, v in first.record.system.items() if k != timed_sizes.RATE})
    begin(cli, "--seeds", 3)
    assert [run.record.fitted for run in all_runs()] == [first.record.fitted] * 3
    assert rates == [1e12]


def test_a_sweeps_trials_are_sized_by_one_timing(rates, monkeypatch):
    monkeypatch.setattr("zoo.experiments.sweep.summary.SweepSummary.write", lambda _: None)
    rates += [1e10, 1e12]
    space = {"train.clipnorm": [0.5, 1.0], "train.minutes": 1}
    zoo.sweep("lstm", space, text="story.txt", offline=True, quiet=True)
    assert len(widths()) == 2 and len({*widths()}) == 1 and rates == [1e12]


def test_a_named_run_is_known_again_at_any_speed(cli, rates, monkeypatch):
    rates += [1e12]
    begin(cli, "--name", "mine")
    monkeypatch.setattr("zoo.api.training.ModelSource.of_run", lambda run: run)
    monkeypatch.setattr("zoo.api.training.TrainedModel", lambda run: run)
    monkeypatch.setattr("zoo.training.resume.resume", lambda run, *_: run)
    same = {"text": "story.txt", "name": "mine", "offline": True}
    assert zoo.run("lstm", {"train.minutes": 1}, **same).name == "mine"
    with pytest.raises(zoo.UserError, match="another train.minutes"):
        zoo.run("lstm", {"train.minutes": 2}, **same)


@pytest.mark.both_backends
def test_timing_its_steps_leaves_no_trace_in_a_run(monkeypatch):
    real, settings = start.NewRun.train, {"model.dropout": 0.3, "train.average_after": 0}

    def timed_first(new, progress):
        assert new.job.fitter.time_steps().rate > 0
        return real(new, progress)

    tiny(overrides=settings, name="plain")
    monkeypatch.setattr(start.NewRun, "train", timed_first)
    tiny(overrides=settings, name="timed")
    assert outcome("timed") == outcome("plain")
