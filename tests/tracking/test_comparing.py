"""What the leaderboard says of each run, and an `auto`'s parent as its runs come and go."""

import contextlib
import json
import shutil
import time
from pathlib import Path

import pytest

from tests.helpers import all_mlflow_runs, client_for, find_run, source_of
from tests.tracking.helpers import add_run, mirrored
from zoo.store.auto_status import auto_lock
from zoo.store.record import AutoInfo
from zoo.tracking.mirror import Inbox, _SyncLoop
from zoo.tracking.searches import LEADERBOARD_TAG

pytestmark = pytest.mark.usefixtures("no_models")


def changes(client, *names):
    return [mirrored(client, name).data.tags["zoo.overrides"] for name in names]


def test_an_edited_script_shows_what_was_edited(database, cli):
    def run(name, *arguments):
        cli("run", *arguments, "--text", "story.txt", "--name", name, "--offline")

    run("first", "kneser-ney", "model.order=4")
    run("plain", "kneser-ney")
    cli("cp", "kneser-ney", "mine.py")
    script = Path("mine.py").read_text()
    Path("mine.py").write_text(script.replace("order=5", "order=2"))
    run("edited", "mine.py", "seed=1")
    cli("sync")
    expected = ["model.order=4", "", "model.order=2 seed=1"]
    assert changes(database, "first", "plain", "edited") == expected


def test_edited_code_shows_and_what_was_fitted_to_it_does_not(database, cli):
    settings = source_of(add_run("a", "lstm", code_digest="3.11:aaa").folder).record.settings
    add_run("b", "lstm", code_digest="3.11:bbb", created=time.time())
    wider = settings | {"model.layers": 7, "train.learning_rate": 0.5}
    add_run("c", "lstm", code_digest="3.11:aaa", created=time.time(), settings=wider)
    add_run("d", "lstm", family="gru", parent=find_run("a").record.id, created=time.time())
    for name in "abcd":
        find_run(name).update(overrides={}, fitted={"train.learning_rate": 0.5}, samples=[])
    find_run("c").script_path.write_text("# edited")
    cli("sync")
    assert changes(database, *"abc") == ["", "model.code=bbb", "model.layers=7"]
    assert changes(database, "d") == ["model.family=gru --from a"]


def test_the_leaderboard_is_sorted_by_a_score_that_its_runs_have(database, cli):
    def sorted_by(*arguments):
        cli("run", "bigram", *arguments, "--text", "story.txt", "--offline")
        cli("sync")
        view = database.get_experiment_by_name("story").tags[LEADERBOARD_TAG]
        return json.loads(json.loads(view)["state"])["orderByKey"]

    assert sorted_by("tokenizer.kind=word", "tokenizer.vocab_size=9") == "metrics.`valid/bpb_lossy`"
    assert "valid/bpb_lossy" in mirrored(database, "bigram-1").data.metrics
    assert sorted_by() == "metrics.`valid/bpb`"


def add_to_auto(label, score, megabytes=None, has_won=False):
    place = AutoInfo(name="a", megabytes=megabytes, has_won=has_won)
    metrics = {"valid/bpb": score}
    run = add_run(f"a-{label}", recipe=label, race="r", auto=place, metrics=metrics)
    entry = {"step": 9, "tokens": 10**9, "time": time.time(), "metrics": metrics}
    run.journal_path.write_text(json.dumps(entry) + "\n")
    return run


def parent(client):
    (found,) = (run for run in all_mlflow_runs(client) if "zoo.auto_id" in run.data.tags)
    return found


def test_an_autos_winner_is_marked_and_its_parent_follows_each_deletion(database, cli):
    add_to_auto("large", 1.0, megabytes=0.001)
    add_to_auto("won", 2.0, has_won=True)
    add_to_auto("next", 3.0)
    cli("sync")
    outcomes = {
        run.info.run_name: run.data.tags.get("zoo.outcome") for run in all_mlflow_runs(database)
    }
    assert outcomes == {
        "a": None,
        "a-large": "too large to win",
        "a-won": "★ WINNER",
        "a-next": None,
    }
    tags = parent(database).data.tags
    assert (tags["zoo.overrides"], tags["zoo.best_score"]) == ("best: won", "2.0")
    assert tags["zoo.winner"] == mirrored(database, "a-won").info.run_id

    cli("rm", "-y", "a-won")
    tags = parent(database).data.tags
    assert (tags["zoo.overrides"], tags["zoo.best_score"]) == ("best so far: next", "3.0")
    assert "zoo.winner" not in tags
    database.delete_run(mirrored(database, "a-next").info.run_id)  # as in the UI
    cli("sync")
    assert "zoo.best_score" not in parent(database).data.tags
    parent_id = parent(database).info.run_id
    cli("rm", "-y", "a-next", "a-large")
    assert database.get_run(parent_id).info.lifecycle_stage == "deleted"


def test_an_autos_parent_runs_for_as_long_as_its_command(database, cli, tmp_path_factory):
    run, inbox = add_to_auto("counts", 2.0), Inbox(tmp_path_factory.mktemp("inbox"))
    command = contextlib.ExitStack()
    command.enter_context(auto_lock("a", "r"))

    class Command:
        """It is stopped when its one run has ended and been sent."""

        @property
        def is_gone(self):
            if run.mlflow_link:
                statuses.append(parent(database).info.status)
                command.close()
            return bool(statuses)

    statuses = []
    inbox.post(run)
    _SyncLoop(inbox.folder, send_text=False).keep_up(Command())
    assert [*statuses, parent(database).info.status] == ["RUNNING", "KILLED"]


def test_an_autos_parent_moves_with_its_folder(database, cli, monkeypatch, tmp_path_factory):
    add_to_auto("won", 2.0, has_won=True)
    cli("sync")
    monkeypatch.chdir(shutil.copytree(".", tmp_path_factory.mktemp("moved") / "project"))
    cli("sync")
    assert Path(parent(client_for()).info.artifact_uri).is_relative_to(Path.cwd())
