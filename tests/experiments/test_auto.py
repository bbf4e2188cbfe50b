"""No test depends on the clock: the budget is ample, and a short text ends each network."""

import json
import shlex
import signal
import sys
from pathlib import Path

import pytest

import zoo
from tests.helpers import find_run, json_lines
from zoo.api.comparing import Leaderboard
from zoo.cli.main import main
from zoo.experiments.auto import networks
from zoo.experiments.auto.budget import Budget
from zoo.experiments.auto.network_task import ValidationCurve
from zoo.experiments.auto.remarks import remarks
from zoo.settings import time_rule
from zoo.store import auto_status
from zoo.store.record import AutoInfo
from zoo.store.run import all_runs
from zoo.store.run_text import TextLoader
from zoo.store.sizes import export_bytes, model_bytes
from zoo.training.costs import MixtureCosts
from zoo.training.neural.loop import TrainingLoop

AUTO = ["run", "auto", "--text", "story.txt", "--offline", "train.minutes=600"]


@pytest.fixture
def counts_only(monkeypatch):
    monkeypatch.setattr(networks, "_FIRST_SHARE", 1)


@pytest.fixture
def two_networks(monkeypatch):
    monkeypatch.setattr(networks, "_MOST_NETWORKS", 2)
    monkeypatch.setattr(time_rule, "MOST_PASSES", 2)
    monkeypatch.setattr(time_rule, "_MOST_SCALE", 0.5)


def names():
    return [run.name for run in all_runs()]


def test_with_no_time_for_a_network_it_still_mixes_and_names_the_winner(cli, counts_only):
    done = cli(*AUTO, "--json")
    *others, winner = json_lines(done.out)
    assert "no time for a network" in done.err and len(others) >= 2
    assert winner["winner"] and not any(one["winner"] for one in others)
    assert winner["metrics"]["valid/bpb"] == min(
        one["metrics"]["valid/bpb"] for one in [*others, winner]
    )
    assert zoo.load("latest").name == zoo.load("auto-1").name == winner["name"]
    assert names()[-1] == "auto-1-mixture"
    page = (find_run("latest").folder / "reports" / "race.html").read_text()
    assert all(name in page for name in names())
    assert f"The winner is {winner['name']}." in page and "No network was trained" in page


def test_the_page_says_when_the_networks_lacked_time_and_advises_no_refused_flag(stored):
    runs = [find_run(name) for name in ("mixture", "lstm", "gru")]
    for run, passes in zip(runs, (1, 0.4, 9), strict=True):
        run.journal_path.write_text("")
        metrics = run.record.metrics | {"train/epoch": passes}
        run.update(auto=AutoInfo(name="a"), race="r", metrics=metrics)
    _, said = remarks(runs[0], runs, minutes=1.5)
    assert "time ran out on lstm, so" in said and "train.minutes=6 " in said
    (advised,) = Leaderboard([run.results() for run in runs]).advice()
    assert "one seed" in advised and "--seeds" not in advised


def test_the_same_auto_does_not_run_twice_at_once(cli, counts_only, monkeypatch):
    monkeypatch.setattr(MixtureCosts, "least_seconds", lambda *_: 1e9)
    monkeypatch.setattr(auto_status, "_SECONDS_FOR_A_LOOK", 0)
    cli(*AUTO, "--name", "a", "tokenizer.vocab_size=300")
    with auto_status.auto_lock("a", find_run("a").record.race):
        refusal = cli(*AUTO, "--name", "a", "tokenizer.vocab_size=300", refused=True)
    assert "a is running in another command" in refusal.err


def test_the_winner_need_not_be_the_last_run(cli, counts_only, monkeypatch):
    monkeypatch.setattr(MixtureCosts, "least_seconds", lambda *_: 1e9)
    assert "no time for a mixture" in cli(*AUTO).err
    last = all_runs()[-1]
    last.update(metrics=last.record.metrics | {"valid/bpb": 9.0})
    scores = {run.name: run.record.metrics["valid/bpb"] for run in all_runs()}
    assert zoo.load("latest").name == min(scores, key=scores.get) != last.name
    zoo.run("bigram", text="story.txt", offline=True, quiet=True)
    assert zoo.load("latest").name == "bigram-1"
    assert zoo.load("auto-1").name == min(scores, key=scores.get)


def test_twice_makes_another_unless_it_is_named(cli, counts_only):
    given = [*AUTO, "tokenizer.kind=byte"]
    cli(*given), cli(*given)
    assert names() == [f"auto-{n}-{part}" for n in (1, 2) for part in ("counts", "mixture")]
    cli(*given, "--name", "mine")
    assert "has ended" in cli(*given, "--name", "mine").err and len(names()) == 6
    assert "other settings" in cli(*AUTO, "--name", "mine", refused=True).err
    assert "exists" in cli(*AUTO, "--name", "mine-counts", refused=True).err
    Path("runs/notes-counts").mkdir()
    assert "notes-counts exists" in cli(*AUTO, "--name", "notes", refused=True).err


def test_a_late_start_leaves_out_the_trials(cli, counts_only, monkeypatch):
    monkeypatch.setattr("zoo.experiments.auto.running.Budget", lambda s, at: Budget(s, at - 6000))
    cli(*AUTO)
    assert names() == ["auto-1-counts-bpe-1024", "auto-1-mixture"]


def test_one_that_an_earlier_release_began_reads_its_text_as_that_did(counts_only, monkeypatch):
    def ctrl_c(*_):
        raise KeyboardInterrupt

    keys = {"train.minutes": 600, "tokenizer.kind": "word"}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("zoo.experiments.auto.runs.TextLoader", lambda: TextLoader(version=3))
        patch.setattr("zoo.experiments.auto.running.MixturePlanner", ctrl_c)
        zoo.run("auto", keys, text="story.txt", offline=True)
    zoo.run("auto", keys, text="story.txt", offline=True)
    assert names() == ["auto-1-counts", "auto-1-mixture"]
    assert [run.record.reading.version for run in all_runs()] == [3, 3]


def test_a_large_alphabet_gets_the_tokens_that_it_needs(counts_only):
    letters = [chr(0x4E00 + n * 7 % 900) for n in range(9000)]
    lines = ("".join(letters[n :: 97 + n % 5][:40]) for n in range(300))
    Path("han.txt").write_text("\n".join(lines), "utf-8")
    model = zoo.run("auto", {"train.minutes": 600}, text="han.txt", offline=True, quiet=True)
    assert model.source.card.vocab_size > 1100 and "valid/bpb" in model.metrics


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["model.hidden_size=8"], "has no model.hidden_size"),
        (["train.epochs=2"], "has no train.epochs"),
        (["train.minutes=0"], "train.minutes cannot be"),
        (["train.minutes=1e9"], "up to a week"),
        (["model.megabytes=0.1"], "model.megabytes cannot be"),
        (["tokenizer.knd=bpe"], "did you mean tokenizer.kind"),
        (["--seeds", "3"], "drop --seeds"),
        (["--devices", "2"], "drop --devices"),
        (["--from", "zoo:stories", "tokenizer.kind=char"], "cannot change with --from"),
        (["lstm"], "stands alone"),
    ],
)
def test_what_it_cannot_do_is_refused_before_any_run(cli, arguments, cause):
    assert cause in cli(*AUTO, *arguments, refused=True).err
    assert not names()


def test_it_is_listed_and_shown_but_is_no_script(cli):
    assert cli("ls").out.splitlines()[1].startswith("auto ")
    shown = json.loads(cli("show", "auto", "model.megabytes=2", "--json").out)["settings"]
    assert (shown["train.minutes"], shown["model.megabytes"]) == (5, 2)
    assert "stands alone" in cli("cp", "auto", "mine.py", refused=True).err


def test_a_network_is_dropped_only_when_it_is_well_along_and_far_behind():
    best = ValidationCurve([0.25, 0.5, 0.75, 1], [3.0, 2.0, 1.8, 1.7])
    assert best.is_far_ahead_of(0.625, 2.0) and not best.is_far_ahead_of(0.625, 1.95)
    assert not best.is_far_ahead_of(0.3, 9) and not ValidationCurve([], []).is_far_ahead_of(0.9, 9)


@pytest.mark.long
def test_ctrl_c_leaves_the_best_so_far_and_the_command_carries_on(cli, two_networks, monkeypatch):
    real = TrainingLoop._take_steps

    def stopping(self, block):
        real(self, block)
        if self.position.step >= 2:
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="130"):
        patch.setattr(TrainingLoop, "_take_steps", stopping)
        patch.setattr("os._exit", sys.exit)
        patch.setattr(sys, "argv", ["zoo", *AUTO])
        main()
    before = {run.name: run.record.id for run in all_runs()}
    assert find_run("auto-1-lstm").status == "stopped"
    assert zoo.load("latest").name == "auto-1-early-mixture" and zoo.load("latest").generate("Bo")

    done = cli(*AUTO, "--json")
    assert "auto-1 carries on" in done.err
    assert names() == [*before, "auto-1-gru", "auto-1-mixture"]
    assert all(run.record.id == before.get(run.name, run.record.id) for run in all_runs())
    mixture = find_run("auto-1-mixture").record
    assert mixture.members and mixture.status == "finished"

    from zoo.experiments.auto.again import commands

    for command in commands(find_run("auto-1-mixture"), all_runs(), None):
        cli(*shlex.split(command)[1:], "--offline")
    again = find_run("again-auto-1-mixture").record
    assert again.parameters == mixture.parameters
    assert again.metrics["valid/bpb"] == pytest.approx(mixture.metrics["valid/bpb"], 0.02)


@pytest.mark.long
def test_the_export_of_the_winner_is_within_the_size(cli, two_networks, monkeypatch):
    monkeypatch.setattr(networks, "_MOST_NETWORKS", 1)
    assert "Too large to win" in cli(*AUTO, "model.megabytes=1").err
    folder = zoo.load("latest").export("out")
    assert 900_000 < size_of(folder) <= 1_000_000


@pytest.mark.long
@pytest.mark.parametrize(("recipe", "kind"), [("kneser-ney", "unigram"), ("mixture", "word")])
def test_an_export_is_no_larger_than_it_is_reckoned(recipe, kind):
    model = zoo.run(recipe, {"tokenizer.kind": kind}, text="story.txt", offline=True)
    shape = {"members": 0} if recipe == "mixture" else {"orders": 5}
    reckoned = export_bytes(model_bytes(model.folder), model.source.card, **shape)
    assert 0.4 * reckoned < size_of(model.export("out")) <= reckoned


def size_of(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
