"""`zoo run` with several recipes and seeds."""

import shlex
import signal
import statistics
from pathlib import Path

import pytest

import zoo
from data_prep.progress import Progress
from tests.helpers import TINY, find_run, json_lines, last_step, start, story, wait_for
from zoo.experiments.race import Race, entrants
from zoo.settings.scripts import load_script
from zoo.store.run import all_runs
from zoo.training.costs import Speed
from zoo.training.fitters.counting import CountingFitter
from zoo.training.job import Options
from zoo.training.start import Request

HERE = ["--text", "story.txt", "--offline"]


@pytest.mark.long
def test_a_race_ends_with_a_row_a_recipe_and_its_command_gives_every_seed_longer(cli):
    short = [*TINY, "train.max_steps=100", "train.validate_every=25", "train.log_every=10"]
    done = cli("run", "lstm", "bigram", "--seeds", 2, "seed=5", *short, "--name", "my race", *HERE)
    names = ["my race-lstm-seed5", "my race-bigram", "my race-lstm-seed6"]
    assert [run.name for run in all_runs()] == names
    plan, *lines, advice = done.err.splitlines()
    assert plan.startswith("This race has 3 runs") and len(done.out.splitlines()) == 4
    assert [line.partition(": ")[0] for line in lines] == [
        f"[{n}/3] {name}" for n, name in enumerate(names, 1)
    ]

    def scores():
        return [find_run(name).record.metrics["valid/bpb"] for name in names[::2]]

    before, (counted, trained) = scores(), done.out.splitlines()[-2:]
    assert before[0] != before[1] and counted.startswith("my race-bigram")
    assert f"{statistics.mean(before):.4f}  {statistics.stdev(before):.4f}" in trained
    assert trained.startswith("lstm (2 seeds)") and "still improving" in trained
    page = Path("runs", names[1], "reports", "race.html").absolute()
    assert str(page) in done.out and "lstm (2 seeds)" in page.read_text("utf-8")

    for command in advice.partition("longer: ")[2].split(" && "):
        cli(*shlex.split(command)[1:], "--offline")
    assert [run.record.steps for run in all_runs()] == [200, 0, 200]
    assert all(map(float.__lt__, scores(), before)) and "lstm (2 seeds)" in cli("runs").out
    cli("rm", names[1], "--yes")
    assert not page.parents[1].exists()


def test_a_race_in_json_is_an_object_a_run(cli):
    done = cli("run", "bigram", "kneser-ney", "--seeds", 3, "--json", *HERE)
    assert [run["name"] for run in json_lines(done.out)] == ["bigram-1", "kneser-ney-1"]
    assert "race.html" in done.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["lstm", "--seeds", 0], "--seeds"),
        (["lstm", "--seeds", 2, f"seed={2**31 - 1}"], "seed"),
        (["bigram", "lstm", "--seeds", 3, "--name", "mine"], "mine-lstm-seed2 exists"),
        (["bigram", "bigram", "--name", "mine"], "two of these runs"),
    ],
)
def test_what_a_later_run_would_fail_on_is_refused_before_the_first(arguments, cause, cli):
    Path("runs/mine-lstm-seed2").mkdir(parents=True)
    assert cause in cli("run", *arguments, *HERE, refused=True).err
    assert not all_runs()


def stop_at(monkeypatch, count):
    """Ctrl-C in the run of that number."""
    real, calls = CountingFitter.fit, iter(range(1, 100))

    def fit(fitter, run, progress):
        if next(calls) == count:
            raise KeyboardInterrupt
        return real(fitter, run, progress)

    monkeypatch.setattr(CountingFitter, "fit", fit)


def counted_race(**options):
    recipes = ["bigram", "kneser-ney", zoo.recipe("bigram").with_overrides({"model.order": 1})]
    return zoo.race(recipes, {"tokenizer.kind": "byte"}, text="story.txt", offline=True, **options)


@pytest.mark.parametrize("name", [None, "mine"])
def test_a_stopped_race_carries_on_and_only_an_unnamed_one_runs_anew(name, monkeypatch, capsys):
    stop_at(monkeypatch, 2)
    with pytest.raises(KeyboardInterrupt):
        counted_race(name=name)
    assert capsys.readouterr().err.endswith("Stopped. The same command carries the race on.\n")
    begun = [run.record.id for run in all_runs()]
    table = counted_race(name=name)
    assert [run.record.id for run in all_runs()][:2] == begun and len(all_runs()) == 3
    assert table["recipe"].tolist() == ["kneser-ney", "bigram", "ngram"]
    assert table["rank"].tolist() == [1, 2, 3] and table["valid/bpb"].is_monotonic_increasing
    assert counted_race(name=name)["valid/bpb"].tolist() == table["valid/bpb"].tolist()
    assert len(all_runs()) == (3 if name else 6)


def test_a_stopped_race_is_not_carried_on_with_another_text(monkeypatch):
    stop_at(monkeypatch, 2)
    with pytest.raises(KeyboardInterrupt):
        counted_race()
    Path("story.txt").write_text(story(seed=1), "utf-8")
    assert counted_race()["group"].nunique() == 1 and len(all_runs()) == 5


@pytest.mark.long
def test_a_race_that_is_stopped_in_its_second_seed_ends_as_an_unstopped_one(cli):
    race = ["run", "lstm", "--seeds", 2, *TINY, "train.max_steps=400", "train.log_every=1", *HERE]
    process = start(*race, "--name", "cut")
    wait_for(lambda: last_step("runs/cut-seed1"))
    process.send_signal(signal.SIGINT)
    assert "carries the race on" in process.communicate()[1]
    assert find_run("cut-seed1").status == "stopped"
    carried, whole = (
        json_lines(cli(*race, "--name", name, "--json").out) for name in ("cut", "whole")
    )
    assert [run["name"] for run in carried] == ["cut-seed0", "cut-seed1"]
    assert [r["metrics"]["valid/bpb"] for r in carried] == [
        r["metrics"]["valid/bpb"] for r in whole
    ]


def announced(entries, seeds):
    class Heard(Progress, list):
        tell = list.append

    text = {"data.text": ["story.txt"], "tokenizer.kind": "word"}
    requests = [Request(load_script(name), text | changes) for name, changes in entries.items()]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("zoo.experiments.race.schedule", lambda *_: [])
        list(Race(entrants(requests, seeds), Options(), heard := Heard()))
    assert not all_runs()
    return heard


def test_the_whole_time_is_announced_with_whatever_would_make_it_unequal(monkeypatch):
    timed = {"train.minutes": 10}
    monkeypatch.setattr("zoo.settings.time_rule.MOST_PASSES", 10**9)
    heard = announced({"lstm": timed, "gru": timed | {"train.epochs": 1e6}, "bigram": {}}, 3)
    assert heard == [
        "This race has 7 runs, and will take about 60 min; gru may end before the time is up."
    ]
    monkeypatch.setattr("zoo.settings.time_rule.MOST_PASSES", 24)
    assert "lstm may end before" in announced({"lstm": timed, "bigram": {}}, 1)[0]


def test_without_a_time_budget_the_work_is_reckoned_from_timed_steps(monkeypatch):
    monkeypatch.setattr("zoo.experiments.race.guessed_rate", lambda: 1e9)
    monkeypatch.setattr("zoo.training.start.timed_speed", lambda *_: Speed(2e9, overhead=30))
    steps = {"train.max_steps": 100, "train.batch_size": 32, "train.window": 32}
    steps["model.embedding_size"] = 256
    heard = announced({"lstm": steps, "gru": steps}, 1)
    # 7 gates x 512 x 256 weights x 6 operations x 102,400 tokens take 280 s, and compiling 60.
    assert heard == [
        "This race has 2 runs, and will take about 6 min; each trains as long as its recipe says."
    ]
