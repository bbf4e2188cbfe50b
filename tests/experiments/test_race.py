"""`zoo run` with several recipes and seeds."""

import shlex
import statistics
from pathlib import Path
from types import SimpleNamespace

import pytest

from data_prep.progress import Progress
from tests.helpers import TINY, find_run, json_lines, tiny
from zoo import system
from zoo.experiments.race import Race
from zoo.settings.scripts import load_script
from zoo.store.run import all_runs
from zoo.training import callback
from zoo.training.job import Options
from zoo.training.start import Request

HERE = ["--text", "story.txt", "--offline"]


def test_a_race_ends_with_a_row_a_recipe_and_its_command_gives_every_seed_longer(cli):
    short = [*TINY, "train.max_steps=100", "train.validate_every=25", "train.log_every=10"]
    done = cli("run", "lstm", "bigram", "--seeds", 2, "seed=5", *short, "--name", "my race", *HERE)
    names = ["my race-lstm-seed5", "my race-bigram", "my race-lstm-seed6"]
    assert [run.name for run in all_runs()] == names and "has one run" in done.err
    assert done.err.startswith("This race has 3 runs") and "Round 2 of 2: about" in done.err

    def scores():
        return [find_run(name).record.metrics["valid/bpb"] for name in names[::2]]

    before, (counted, trained) = scores(), done.out.splitlines()[-2:]
    assert before[0] != before[1] and counted.startswith("my race-bigram")
    assert f"{statistics.mean(before):.4f}  {statistics.stdev(before):.4f}" in trained
    assert trained.startswith("lstm (2 seeds)") and "still improving" in trained
    page = Path("runs", names[1], "reports", "race.html").absolute()
    assert str(page) in done.out and "lstm (2 seeds)" in page.read_text("utf-8")

    for command in done.err.splitlines()[-1].partition("longer: ")[2].split(" && "):
        cli(*shlex.split(command)[1:], "--offline")
    assert [run.record.steps for run in all_runs()] == [200, 0, 200]
    assert all(map(float.__lt__, scores(), before)) and "lstm (2 seeds)" in cli("runs").out
    cli("rm", names[1], "--yes")
    assert not page.parents[1].exists()


def test_a_race_in_json_is_an_object_a_run(cli):
    done = cli("run", "bigram", "kneser-ney", "--seeds", 3, "--json", *HERE)
    assert [run["name"] for run in json_lines(done.out)] == ["bigram-1", "kneser-ney-1"]
    assert "race.html" in done.err and "Round" not in done.err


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


def announced(entries, seeds):
    class Heard(Progress, list):
        tell = list.append

    text = {"data.text": ["story.txt"], "tokenizer.kind": "word"}
    requests = [Request(load_script(name), text | changes) for name, changes in entries.items()]
    next(iter(Race(requests, seeds, Options(offline=True), heard := Heard())))
    assert not all_runs()
    return heard


def test_the_whole_time_is_announced_with_whatever_would_make_it_unequal():
    timed = {"train.minutes": 10}
    heard = announced({"lstm": timed, "gru": timed | {"train.epochs": 1e6}, "bigram": {}}, 3)
    assert heard[0] == "This race has 7 runs, and will take about 61 min."
    assert heard[1].startswith("gru may end before its time is up")


def test_without_a_time_budget_the_work_is_reckoned_from_the_machines_rate(monkeypatch):
    monkeypatch.setattr(system, "matrix_rate", lambda: 1e9)
    steps = {"train.max_steps": 100, "train.batch_size": 32, "train.window": 32}
    steps["model.embedding_size"] = 256
    heard = announced({"lstm": steps, "gru": steps}, 1)
    # 7 gates x 512 x 256 weights x 6 operations x 102,400 tokens, at 60% of that rate: 940 s.
    assert heard[0] == "This race has 2 runs, and will take about 16 min."
    assert "train.minutes=N gives all the same time" in heard[1]


def test_compiling_takes_nothing_from_a_time_budget(monkeypatch):
    clock, steps, checks = [0.0], iter([500]), iter([300])

    def costing(method, first_times, usual):
        original = getattr(callback.TrainingCallback, method)

        def timed(*arguments, **options):
            original(*arguments, **options)
            clock[0] += next(first_times, usual)

        monkeypatch.setattr(callback.TrainingCallback, method, timed)

    monkeypatch.setattr(callback, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    costing("on_train_batch_begin", steps, 1), costing("_validate", checks, 0)
    tiny(overrides={"train.max_steps": None, "train.minutes": 1, "train.patience": None})
    record = find_run("latest").record
    assert record.steps == 1 + 60 and record.seconds >= 860
