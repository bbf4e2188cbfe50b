"""What commands and calls get from MLflow when folders move, files go and names change."""

import contextlib
import json
import shutil
import time
import uuid
from pathlib import Path

import pytest

import zoo
from tests.helpers import all_mlflow_runs, client_for, find_run, free_port, python, story
from tests.tracking.helpers import add_run, mirrored
from zoo.store import probe_folder
from zoo.store.record import LeftOut
from zoo.tracking import address


def files_of(client, run_id, folder=None):
    return {file.path for file in client.list_artifacts(run_id, folder)}


def names_in(client):
    return sorted(run.info.run_name for run in all_mlflow_runs(client))


def listed(done):
    return sorted(json.loads(line)["name"] for line in done.out.splitlines())


def test_each_working_folder_has_its_own_store(empty_database, cli, no_models):
    for name in ("first", "second"):
        Path(name).mkdir()
        with contextlib.chdir(name):
            shutil.copy(empty_database, ".")
            add_run(name)
            cli("sync")
    for name in ("first", "second"):
        assert names_in(client_for(name)) == [name]
        assert len(list(Path(name, "mlruns").rglob("weights.npz"))) == 1


@pytest.mark.long
def test_two_calls_with_a_change_of_folder_between_them(empty_database, cli):
    for name in ("first", "second"):
        Path(name).mkdir()
        with contextlib.chdir(name):
            shutil.copy(empty_database, ".")
            zoo.run("bigram", text="../story.txt", name=name, quiet=True)
            cli("sync", name, "--register", name)
    for name in ("first", "second"):
        client = client_for(name)
        assert names_in(client) == [version.name for version in client.search_model_versions()]
        assert names_in(client) == [name]


def test_a_probes_plot_opens_after_a_move_and_is_sent_again_when_lost(empty_database, cli):
    result = {"id": "1", "label": "lstm", "recipe": "lstm", "task": "parity", "chance": 0.5}
    result |= {"trained_length": 8, "parameters": 9, "state": 2, "learning_rate": 0.1}
    result |= {"settings": {}, "accuracy": {"8": 1.0}}
    Path("old").mkdir()
    with contextlib.chdir("old"):
        shutil.copy(empty_database, ".")
        folder = probe_folder.new_folder("parity")
        probe_folder.write_results(folder, [result])
        (folder / probe_folder.PLOT).write_bytes(b"the plot")
        cli("sync")
    with contextlib.chdir(Path("old").rename("new")):
        folder.rename("aside")  # so that nothing can be sent anew
        add_run("a", status="stopped")
        cli("sync")
        (probe,) = (run for run in all_mlflow_runs(client_for()) if run.info.run_name == "lstm")
        plot = Path(probe.info.artifact_uri, probe_folder.PLOT)
        assert plot.is_relative_to(Path.cwd()) and plot.read_bytes() == b"the plot"
        plot.unlink()
        shutil.copytree("aside", folder)
        cli("sync")
        assert plot.read_bytes() == b"the plot"


def test_a_run_whose_files_were_removed_is_sent_again(database, cli, no_models):
    add_run("a")
    add_run("b")
    cli("sync")
    info = mirrored(database, "a").info
    before = files_of(database, info.run_id, "run")
    shutil.rmtree(Path(info.artifact_uri).parent)
    assert sorted(cli("sync").out.splitlines()) == ["a: sent", "b: up to date"]
    assert files_of(database, info.run_id, "run") == before and "run/weights.npz" in before
    assert cli("sync").out.count("up to date") == 2


@pytest.mark.long
def test_a_logged_model_whose_files_were_removed_is_sent_again(database, cli):
    add_run("a")
    cli("sync", "a", "--register", "m")
    (package,) = Path("mlruns").rglob("MLmodel")
    shutil.rmtree(package.parents[1])
    assert cli("sync").out == "a: sent\n" and package.exists()
    assert len(database.search_logged_models([find_run("a").mlflow_link["experiment_id"]])) == 1
    assert cli("sync").out == "a: up to date\n"


def test_a_renamed_experiment_lists_its_runs_by_either_name(store, cli, no_models):
    old, new = uuid.uuid4().hex, f"it's {uuid.uuid4().hex}"
    add_run("a", experiment=old)
    add_run("other")
    cli("sync")
    store.rename_experiment(find_run("a").mlflow_link["experiment_id"], new)
    add_run("unsent", experiment=old)
    assert listed(cli("runs", "--experiment", new, "--json")) == ["a"]
    assert listed(cli("runs", "--experiment", old, "--json")) == ["a", "unsent"]
    assert listed(cli("runs", "--experiment", "neither", "--json")) == []


def test_runs_are_listed_though_their_server_is_down(cli, monkeypatch):
    url = f"http://127.0.0.1:{free_port()}"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
    run = add_run("a", experiment="mine")
    (run.folder / "mlflow.json").write_text(json.dumps({"store": url, "run_id": "0" * 32}))
    done = cli("runs", "--experiment", "mine", "--json")
    assert listed(done) == ["a"] and "does not answer" not in done.err
    assert "does not answer" in cli("runs", "--experiment", "other").err


def test_a_name_that_two_runs_answer_to_is_refused(store, cli, no_models, request):
    add_run("a")
    add_run("b")
    cli("sync")
    run_id = find_run("b").mlflow_link["run_id"]
    store.update_run(run_id, name="a")
    is_server = "server" in request.node.name
    if is_server:  # which is asked only then
        cli("sync")
    for command in (["generate", "a"], ["rm", "-y", "a"]):
        assert "write runs/a or runs/b" in cli(*command, refused=True).err
    assert [zoo.load(name).name for name in ("runs/a", "runs/b", "b")] == ["a", "b", "b"]
    store.delete_run(run_id)
    if is_server:
        cli("sync")
    assert zoo.load("a").name == "a"


def test_the_name_that_a_moved_folder_had_is_free_for_another(database, cli, no_models):
    first = add_run("a")
    cli("sync")
    first.folder.rename("runs/best")
    second = add_run("a")
    cli("sync")
    assert names_in(database) == ["a", "a"] and zoo.load("a").source.record.id == second.record.id


def test_finding_a_run_loads_neither_mlflow_nor_what_sends_to_it(database, cli, no_models):
    add_run("a")
    cli("sync")
    code = """
import contextlib, sys
from data_prep.errors import UserError
from data_prep.progress import Progress
from zoo.tracking.tracker import Tracker

tracker = Tracker(Progress())
assert not tracker.runs_in("other", [tracker.locate("a", fetch=True).run()])
with contextlib.suppress(UserError):
    tracker.locate("mistyped", fetch=True)
print(*sys.modules)
"""
    heavy = {"mlflow", "sqlalchemy", "keras", "zoo.tracking.sync", "zoo.training.job"}
    assert heavy & set(python(code).split()) == set()


def test_the_link_to_a_fine_tuned_runs_parent_opens_on_the_runs(database, cli, no_models):
    add_run("b", parent=add_run("a").record.id, created=time.time())
    cli("sync")
    route = address.run_url(find_run("a").mlflow_link).partition("/#/")[2]
    assert "workflowType=machine_learning" in route
    assert f"(#/{route})" in mirrored(database, "b").data.tags["mlflow.note.content"]


def test_a_run_shows_what_was_left_out_of_its_training(database, cli, no_models):
    Path("twice.txt").write_text(story() * 2)
    cli("run", "bigram", "--text", "twice.txt", "--name", "a", "--offline")
    add_run("clean", left_out=LeftOut())
    cli("sync")
    tags, gone = mirrored(database, "a").data.tags, find_run("a").record.left_out.bytes
    assert gone > 0 and tags["zoo.left_out_bytes"] == str(gone)
    assert f"Left out of training: {gone:,} bytes" in tags["mlflow.note.content"]
    assert "zoo.left_out_bytes" not in mirrored(database, "clean").data.tags


@pytest.mark.long
def test_a_race_registers_its_winner_alone(database, cli):
    cli("run", "kneser-ney", "bigram", "--text", "story.txt", "--register", "mine")
    runs = [run for run in all_mlflow_runs(database) if "zoo.id" in run.data.tags]
    winner, loser = sorted(runs, key=lambda run: run.data.metrics["valid/bpb"])
    assert winner.info.start_time < loser.info.start_time  # so the newest would be the wrong one
    versions = [(version.name, version.run_id) for version in database.search_model_versions()]
    assert versions == [("mine", winner.info.run_id)]


@pytest.mark.long
def test_an_autos_runs_share_a_parent_and_only_its_winner_has_a_model(database, cli, monkeypatch):
    monkeypatch.setattr("zoo.experiments.auto.networks._FIRST_SHARE", 1)
    done = cli("run", "auto", "--text", "story.txt", "train.minutes=600", "--json")
    results = [json.loads(line) for line in done.out.splitlines()]
    (parent,) = (run for run in all_mlflow_runs(database) if "zoo.id" not in run.data.tags)
    assert (parent.info.run_name, parent.info.status) == ("auto-1", "FINISHED")
    assert parent.data.tags["zoo.winner"] == results[-1]["run_id"] and not parent.data.metrics
    for result in results:
        stored = database.get_run(result["run_id"])
        assert stored.data.tags["mlflow.parentRunId"] == parent.info.run_id
        assert stored.data.metrics["zoo/megabytes"] == result["model_bytes"] / 1e6
        assert ("zoo.model_id" in stored.data.tags) == result["winner"]
    assert "race.html" in files_of(database, results[-1]["run_id"])
