"""`--from`: what each kind of model takes from an earlier run, and that its score stays honest."""

import hashlib
import shlex
from pathlib import Path

import numpy as np
import pytest

import zoo
from tests.helpers import find_run, json_lines, story
from zoo.experiments.auto import networks
from zoo.settings import time_rule
from zoo.store.model_source import without_members
from zoo.store.run import all_runs

QUIETLY = {"offline": True, "quiet": True}
QUICK = {"model.gate_steps": 20, "model.context_steps": 0}


def grow(text="story.txt"):
    with Path(text).open("a") as file:
        file.write(story(seed=5)[:1500])


def contents(folder):
    files = (file for file in Path(folder).rglob("*") if file.is_file())
    return {file: hashlib.sha256(file.read_bytes()).digest() for file in files}


def test_counts_are_made_anew_with_the_parents_tokens_and_settings(cli):
    keys = {"model.order": 3, "tokenizer.kind": "char", "data.valid_fraction": 0.2}
    old = zoo.run("kneser-ney", keys, text="story.txt", name="old", **QUIETLY)
    before = contents("runs/old")
    grow()
    said = cli("run", "kneser-ney", "--from", "old", "--name", "new", "--offline").err
    new, fresh = zoo.load("new"), zoo.run("kneser-ney", keys, text="story.txt", **QUIETLY)
    assert new.metrics["valid/bpb"] == fresh.metrics["valid/bpb"] != old.metrics["valid/bpb"]
    assert "tokens of old, and no weights" in said and not new.source.record.doubts
    assert new.source.record.parent == old.source.record.id and contents("runs/old") == before
    other = zoo.run("kneser-ney", {"model.order": 2}, start_from="old", **QUIETLY)
    assert other.source.record.settings["model.order"] == 2


def test_another_file_is_not_read_by_the_parents_rules():
    Path("held.txt").write_text(story(seed=3))
    Path("other.txt").write_text(story(seed=4))
    zoo.run("bigram", text="story.txt", valid="held.txt", name="old", **QUIETLY)
    same, other = (
        zoo.run("bigram", text=text, start_from="old", **QUIETLY).source.record
        for text in ("./story.txt", "other.txt")
    )
    assert same.digests == find_run("old").record.digests and not other.settings["data.valid"]


def test_a_mixture_keeps_its_members_even_when_their_runs_are_gone(cli):
    zoo.run("bigram", text="story.txt", name="member", **QUIETLY)
    keys = QUICK | {"model.members": "member", "model.recent": 500}
    old = zoo.run("mixture", keys, name="old", **QUIETLY).source
    cli("rm", "member", "--yes")
    grow()
    new = zoo.run("mixture", start_from="old", **QUIETLY).source
    assert new.record.settings["model.recent"] == 500 and not new.record.doubts
    for key in old.weights.keys() - without_members(old.weights).keys():
        np.testing.assert_array_equal(new.weights[key], old.weights[key])
    assert len(new.record.members) == 1 and len(new.weights["text"]) > len(old.weights["text"])

    # A larger share is held out, and so takes in text that the member was trained on.
    seen = zoo.run("mixture", {"data.valid_fraction": 0.5}, start_from="old", **QUIETLY)
    assert "had trained on" in seen.source.record.doubts[0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "bigram", "--from", "old", "tokenizer.kind=char"], "cannot change with --from"),
        (["run", "auto", "--from", "zoo:stories"], "give --text"),
        (["run", "gru", "--from", "zoo:stories", "--text", "story.txt"], "network is lstm"),
        (["run", "gpt2", "--from", "old"], "drop --from"),
        (["resume", "old", "--text", "other.txt"], "not the text that old began with"),
    ],
)
def test_what_cannot_be_taken_over_is_refused(cli, arguments, cause):
    Path("other.txt").write_text(story(seed=4))
    zoo.run("bigram", text="story.txt", name="old", **QUIETLY)
    assert cause in cli(*arguments, "--offline", refused=True).err
    assert len(all_runs()) == 1


@pytest.mark.long
def test_auto_trains_the_parents_network_further(cli, monkeypatch):
    monkeypatch.setattr(networks, "_MOST_NETWORKS", 1)
    monkeypatch.setattr(time_rule, "MOST_PASSES", 1)
    keys = {"model.hidden_size": 24, "model.embedding_size": 24, "train.max_steps": 150}
    zoo.run("gru", keys, text="story.txt", name="net", **QUIETLY)
    old = zoo.run("mixture", QUICK | {"model.members": "net"}, name="old", **QUIETLY).source
    grow()
    auto = ["run", "auto", "--from", "old", "train.minutes=600", "--offline", "--json"]
    winner = json_lines(cli(*auto).out)[-1]
    tuned = find_run("auto-1-gru")
    first = np.load(tuned.folder / "initial_weights.npz")
    for key, weight in zoo.load("net").source.weights.items():
        np.testing.assert_array_equal(first[key], weight)
    assert [one.name for one in find_run("auto-1-mixture").record.members] == ["auto-1-gru"]
    for run in (run for run in all_runs() if run.record.auto):
        assert run.record.parent == old.record.id and not run.record.doubts
        assert run.record.tokenizer_digest == old.record.tokenizer_digest
    for command in winner["again"]:
        cli(*shlex.split(command)[1:], "--offline")
    again = zoo.load("latest").metrics["valid/bpb"]
    assert again == pytest.approx(winner["metrics"]["valid/bpb"], rel=0.05)

    # With no time to train, the mixture still has the network.
    monkeypatch.setattr(networks, "_FIRST_SHARE", 1)
    cli(*auto)
    assert [one.name for one in find_run("auto-2-mixture").record.members] == ["net"]
