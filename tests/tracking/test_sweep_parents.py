"""A sweep's parent in MLflow, as its trials come, go and change."""

import json
import os
from pathlib import Path

import pytest

from tests.helpers import TINY, all_mlflow_runs, find_run
from tests.tracking.helpers import mirrored

PARENT = "mlflow.parentRunId"
COUNTED = ["sweep", "kneser-ney", "--text", "story.txt", "--name", "s", "--offline"]


def parents(client):
    return [run for run in all_mlflow_runs(client) if "zoo.sweep" in run.data.tags]


def nesting(client):
    trials = (run for run in all_mlflow_runs(client) if "zoo.id" in run.data.tags)
    return {run.info.run_name: run.data.tags[PARENT] for run in trials}


def best_of(client, key):
    """The best setting and score in the parent's tags, checked against the sweep's summary."""
    (parent,) = parents(client)
    sent = Path(parent.info.artifact_uri, "summary.json").read_text()
    assert sent == Path("sweeps/s/summary.json").read_text()
    score = float(parent.data.tags["zoo.best_score"])
    assert json.loads(sent)["best"]["mean"] == score
    return parent.data.tags[f"zoo.best.{key}"], score


def outcome_of(name, key):
    record = find_run(name).record
    return str(record.settings[key]), record.metrics["valid/bpb"]


def test_a_deleted_parent_stays_so_and_one_that_comes_back_holds_every_trial(database, cli):
    search = [*COUNTED, "model.order=1..6", "--trials"]
    cli(*search, 2)
    cli("sync")
    (first,) = (parent.info.run_id for parent in parents(database))
    database.delete_run(first)
    cli(*search, 3)
    assert "The sweep s is deleted in MLflow" in cli("sync").err and not parents(database)
    assert nesting(database) == dict.fromkeys(["s-0", "s-1", "s-2"], first)

    database._tracking_client.store._hard_delete_run(first)  # what `mlflow gc` does
    cli(*search, 4)
    cli("sync")
    (second,) = parents(database)
    assert nesting(database) == dict.fromkeys(["s-0", "s-1", "s-2", "s-3"], second.info.run_id)


def test_the_parent_follows_the_deletion_of_its_best_trial(database, cli):
    cli(*COUNTED, "model.order=1,3")
    cli("sync")
    assert best_of(database, "model.order") == outcome_of("s-1", "model.order")
    cli("rm", "-y", "s-1")
    assert best_of(database, "model.order") == outcome_of("s-0", "model.order")

    Path("mlflow.db").rename("away.db")
    cli("rm", "-y", "s-0")
    assert not Path("mlflow.db").exists()
    Path("away.db").rename("mlflow.db")
    cli("sync")
    (parent,) = parents(database)
    assert not [key for key in parent.data.tags if key.startswith("zoo.best")]


@pytest.mark.long
def test_the_parent_follows_a_trial_that_is_resumed(database, cli):
    keys = [*TINY, "train.max_steps=4", "train.learning_rate=0.01,0.02", "train.patience=none"]
    cli("sweep", "rnn", *keys, *COUNTED[2:])
    cli("sync")
    before = best_of(database, "train.learning_rate")
    loser = max(["s-0", "s-1"], key=lambda name: outcome_of(name, "train.learning_rate")[1])
    cli("resume", loser, "train.max_steps=200")
    after = best_of(database, "train.learning_rate")
    assert after == outcome_of(loser, "train.learning_rate") and after[0] != before[0]
    assert mirrored(database, loser).data.metrics["valid/bpb"] == pytest.approx(after[1])
    assert parents(database)[0].info.status == "FINISHED"


@pytest.mark.parametrize("uri", ["", "sqlite:///new.db"])
def test_deleting_a_trial_makes_no_store(uri, cli, monkeypatch):
    cli(*COUNTED, "model.order=1,3")
    Path("runs/s-1/mlflow.json").write_text(json.dumps({"store": "mlflow.db", "run_id": "0" * 32}))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    cli("rm", "-y", "s-1")
    assert json.loads(Path("sweeps/s/summary.json").read_text())["best"]["runs"].keys() == {"s-0"}
    assert sorted(os.listdir()) == ["runs", "story.txt", "sweeps"]
