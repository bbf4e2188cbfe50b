"""MLflow as users have it: edited in the UI, old, slow, broken, and with copies of runs about.

Commands run in this process, for speed.
"""

import contextlib
import http.client
import json
import os
import random
import re
import shutil
import sqlite3
import sys
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

import zoo
from tests.helpers import client_for, free_port, story
from tests.tracking.helpers import add_run, assert_mirrored, mirrored
from zoo.store.journal import Journal, read_journal, write_journal
from zoo.store.run import Run
from zoo.tracking import address, connection, experiments

VIEW = "mlflow.sharedViewState.zoo-leaderboard"


def snapshot(client, run_id):
    run = client.get_run(run_id)
    history = {key: len(client.get_metric_history(run_id, key)) for key in run.data.metrics}
    return run.to_dictionary(), history


@contextlib.contextmanager
def relay(url, before):
    """A server that passes requests on to `url`, unless `before` returns a status to give."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, content = before(self.command, self.path), b"<!doctype html><h1>No</h1>"
            if not status:
                real = http.client.HTTPConnection(url.removeprefix("http://"))
                with contextlib.closing(real):
                    del self.headers["Transfer-Encoding"]  # which only an empty file has
                    real.request(self.command, self.path, body, dict(self.headers))
                    response = real.getresponse()
                    status, content = response.status, response.read()
            with contextlib.suppress(OSError):  # the client may have given up
                self.send_response(status)
                self.send_header("Content-Length", str(len(content)))
                self.end_headers()
                self.wfile.write(content)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as front:
        threading.Thread(target=front.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{front.server_port}"
        finally:
            front.shutdown()


@pytest.mark.long
def test_a_copy_neither_changes_nor_deletes_the_run_of_its_original(store, cli, no_models):
    add_run("a", "cbow")
    cli("sync")
    run_id = zoo.load("a").run_id
    before = snapshot(store, run_id)
    for copy in ("runs/copy", "runs/longer", "backup/a"):
        shutil.copytree("runs/a", copy)
    assert "copy: a copy of" in cli("sync").out
    assert "copy of a" in cli("sync", "copy", "--register", "m", refused=True).err
    assert cli("rm", "-y", "copy", "backup/a").err.count("is a copy of a") == 2
    assert not Path("runs/copy").exists()

    zoo.resume("longer", {"train.max_steps": 70}, offline=True, quiet=True)
    assert "a run of its own" in cli("sync").err
    longer = mirrored(store, "longer")
    assert (longer.info.run_name, longer.data.params["train.max_steps"]) == ("longer", "70")
    assert_mirrored(store, "longer")
    cli("rm", "-y", "longer")
    assert store.get_run(longer.info.run_id).info.lifecycle_stage == "deleted"
    assert snapshot(store, run_id) == before

    Path("runs/a").rename("runs/moved")
    cli("rm", "-y", "moved")
    assert store.get_run(run_id).info.lifecycle_stage == "deleted"


def test_a_copy_is_known_even_if_its_run_does_not_name_its_folder(database, cli, no_models):
    add_run("b")
    shutil.copytree("runs/b", "runs/a-copy")
    cli("sync")
    stored = mirrored(database, "b")
    assert stored.info.run_name == "b"
    for tag in ("zoo.folder", "zoo.folder_inode", "zoo.sent_digest"):  # which a stored run may lack
        database.delete_tag(stored.info.run_id, tag)
    cli("rm", "-y", "a-copy")
    assert mirrored(database, "b").info.lifecycle_stage == "active"
    cli("rm", "-y", "b")
    assert database.get_run(stored.info.run_id).info.lifecycle_stage == "deleted"


@pytest.mark.long
def test_a_copy_on_another_machine_leaves_the_run_on_the_server(server, cli, no_models):
    add_run("a")
    cli("sync")
    run_id = zoo.load("a").run_id
    shutil.copytree("runs/a", "laptop")
    Path("runs/a").rename("out-of-sight")
    Path("laptop").rename("runs/a")  # at the very same path
    assert "up to date" in cli("sync").out
    assert "stays there" in cli("rm", "-y", "a").err
    assert server.get_run(run_id).info.lifecycle_stage == "active"


def test_a_copy_of_a_whole_project_deletes_in_its_own_database(database, cli, no_models, tmp_path):
    add_run("a")
    cli("sync")
    run_id = zoo.load("a").run_id
    with contextlib.chdir(shutil.copytree(".", f"{tmp_path}-copy")):
        cli("rm", "-y", "a")
        assert client_for().get_run(run_id).info.lifecycle_stage == "deleted"
    assert database.get_run(run_id).info.lifecycle_stage == "active"


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.long) for n in (1, 2))])
def test_whatever_befalls_a_journal_mlflow_has_its_curve(database, cli, no_models, seed):
    """Folders are trained on, rewound and copied at random, and synced now and then."""
    draw = random.Random(seed)
    runs = [add_run("0", status="stopped", samples=[])]
    cli("sync")
    for turn in range(1, 13):
        run, action = draw.choice(runs), draw.choice(["train", "rewind", "copy"])
        if action == "copy":
            run = Run(shutil.copytree(run.folder, Path(f"runs/{turn}")))
            runs.append(run)
        entries = read_journal(run.journal_path)[0]
        if action == "rewind":
            run.update(rewinds=run.record.rewinds + 1)
            entries = entries[: draw.randint(1, len(entries))]
            write_journal(run.journal_path, entries)
        for step in range(entries[-1].step + 1, entries[-1].step + draw.randint(2, 5)):
            time.sleep(0.002)
            Journal(run.journal_path).log(step, step * 10, {"train/loss": draw.random()})
        if draw.random() < 0.6:
            cli("sync", run.name)
    cli("sync")
    for run in runs:
        assert_mirrored(database, run.name)
    active = database.search_runs([runs[0].mlflow_link["experiment_id"]])
    assert sorted(run.info.run_name for run in active) == sorted(run.name for run in runs)


@pytest.mark.long
def test_a_deletion_waits_for_a_server_that_is_down(
    server, server_url, cli, monkeypatch, no_models
):
    is_down = threading.Event()

    def before(*_):
        return 503 if is_down.is_set() else None

    with relay(server_url, before) as url:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        add_run("a")
        add_run("b")
        add_run("kept")
        cli("sync", "--send-text")
        ids = [zoo.load(name).run_id for name in ("a", "b", "kept")]
        shutil.copytree("runs/kept", "runs/copy")
        is_down.set()
        assert "later `zoo sync` deletes a there" in cli("rm", "-y", "a", "copy").err
        monkeypatch.delenv("MLFLOW_TRACKING_URI")
        assert url in cli("rm", "-y", "b").err and not Path("mlflow.db").exists()
        assert [path.name for path in Path("runs").glob("[!.]*")] == ["kept"]
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        is_down.clear()
        assert cli("sync").err.count("now deleted in MLflow too") == 2
        assert cli("sync").err == ""
    stages = [server.get_run(run_id).info.lifecycle_stage for run_id in ids]
    assert stages == ["deleted", "deleted", "active"]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{free_port()}")
    assert "does not answer" in cli("rm", "-y", "kept").err and not Path("runs/kept").exists()


@pytest.mark.long
def test_a_longer_run_keeps_its_id_and_shows_the_settings_that_hold(store, cli):
    add_run("a", "cbow")
    cli("sync")
    first = mirrored(store, "a")
    assert first.data.params["train.max_steps"] == "60" and "data.corpus" not in first.data.params
    assert "In MLflow" not in cli("resume", "a", "train.max_steps=80", "--offline").out
    said = cli("sync").err
    now = mirrored(store, "a")
    assert now.info.run_id == first.info.run_id and address.is_shown(Run(Path("runs/a")))
    key = "train.max_steps.resumed_1" if address.is_server() else "train.max_steps"
    assert now.data.params[key] == now.data.tags["zoo.resumed_with.train.max_steps"] == "80"
    assert (key in said) == address.is_server()
    assert_mirrored(store, "a")
    order = [{"field_name": "metrics.valid/bpb", "ascending": True}]
    models = store.search_logged_models([now.info.experiment_id], order_by=order)
    scores = [{m.key: m.value for m in model.metrics}["valid/bpb"] for model in models]
    assert scores == [now.data.metrics["valid/bpb"], first.data.metrics["valid/bpb"]]
    steps = [(model.name, model.params["train.max_steps"]) for model in models]
    assert steps == [("a-step-80", "80"), ("a", "60")]
    assert "Recipe cbow on own-text" in models[0].tags["mlflow.note.content"]


@pytest.mark.long
def test_a_diverged_run_resumed_at_a_lower_rate_shows_the_curve_as_it_went(server, cli, no_models):
    add_run("a", "rnn")
    wild = {"train.max_steps": 80, "train.learning_rate": 3, "train.log_every": 1}
    with pytest.raises(zoo.UserError, match="diverged"):
        zoo.resume("a", wild, offline=True, quiet=True)
    cli("sync")
    old = zoo.load("a").run_id
    assert max(point.value for point in server.get_metric_history(old, "train/loss")) > 10
    name = f"mine-{old}"
    server.update_run(old, name=name)
    server.set_tag(old, "mlflow.note.content", "my note")
    server.set_tag(old, "team", "blue")
    zoo.resume("a", {"train.learning_rate": 1e-3}, offline=True, quiet=True)
    assert "fresh run" in cli("sync").err
    assert_mirrored(server, "a")
    (now,) = server.search_runs([mirrored(server, "a").info.experiment_id])
    assert (now.info.run_name, now.info.status) == (name, "FINISHED")
    assert (now.data.tags["mlflow.note.content"], now.data.tags["team"]) == ("my note", "blue")
    assert now.data.params["train.learning_rate"] == "0.001" and "zoo.problem" not in now.data.tags
    assert server.get_run(old).data.tags["zoo.replaced_by"] == now.info.run_id
    assert zoo.load(old).name == "a" and cli("sync").out == "a: up to date\n"


def test_names_given_in_the_ui_work_and_a_deleted_run_is_said_to_be(store, cli, no_models):
    add_run("a")
    add_run("b")
    cli("sync")
    info, name = mirrored(store, "a").info, f"my '{uuid.uuid4().hex}' 고래"
    store.update_run(info.run_id, name=name)
    store.rename_experiment(info.experiment_id, name)
    assert zoo.load(name).name == "a" and cli("sync", name).out == "a: up to date\n"
    assert "no run 'other'" in cli("sync", "other", refused=True).err
    assert mirrored(store, "a").info.run_name == name

    add_run("c")
    assert "was renamed" in cli("sync").err
    assert mirrored(store, "c").info.experiment_id == info.experiment_id
    store.set_experiment_tag(info.experiment_id, "zoo.names", "[]")  # which a stored one may lack
    add_run("d")
    cli("sync")
    assert mirrored(store, "d").info.experiment_id == info.experiment_id

    run_id = zoo.load("b").run_id
    store.delete_run(run_id)
    assert "b: deleted in MLflow" in cli("sync").out
    assert "http" not in cli("resume", "b").out
    assert "deleted there" in cli("sync", "b", "--register", "m", refused=True).err
    store.restore_run(run_id)
    cli("sync")
    assert run_id in cli("resume", "b").out
    cli("rm", "-y", name)
    assert not Path("runs/a").exists()


def test_an_experiment_ranks_one_validation_text(database, cli, no_models):
    Path("other.txt").write_text(story(seed=1))
    for name, text in [("a", "story.txt"), ("b", "other.txt"), ("c", "story.txt")]:
        zoo.run("bigram", text=text, name=name, experiment="mine", offline=True, quiet=True)
    assert "another validation text" in cli("sync").err
    a, b, c = (mirrored(database, name) for name in "abc")
    assert a.info.experiment_id == c.info.experiment_id != b.info.experiment_id
    assert a.data.tags["zoo.group"] == c.data.tags["zoo.group"] != b.data.tags["zoo.group"]


def test_a_saved_view_is_brought_up_to_date_unless_the_user_saved_over_it(database, cli, no_models):
    add_run("a")
    cli("sync")
    experiment_id = mirrored(database, "a").info.experiment_id
    first = {"selectedColumns": [], "orderByKey": "metrics.`valid/bpb`", "orderByAsc": True}
    for state, is_kept in [(first, False), (first | {"runsPinned": []}, True)]:
        view = json.dumps({"name": "Leaderboard", "state": json.dumps(state)})
        database.set_experiment_tag(experiment_id, VIEW, view)
        cli("sync")
        assert (database.get_experiment(experiment_id).tags[VIEW] == view) == is_kept


@pytest.mark.long
def test_a_registered_model_is_linked_and_a_deleted_one_is_logged_again(server, cli):
    add_run("a")
    name = uuid.uuid4().hex
    cli("sync", "a", "--register", name)
    first = server.get_logged_model(mirrored(server, "a").data.tags["zoo.model_id"])
    assert json.loads(first.tags["mlflow.modelVersions"]) == [{"name": name, "version": "1"}]
    server.delete_logged_model(first.model_id)
    Run(Path("runs/a")).update(description="so that the next sync has something to send")
    assert "sent" in cli("sync").out and not server.search_logged_models([first.experiment_id])
    for _ in range(2):
        assert f"models:/{name}/2" in cli("sync", "a", "--register", name).err
    (second,) = server.search_logged_models([first.experiment_id])
    assert json.loads(second.tags["mlflow.modelVersions"]) == [{"name": name, "version": "2"}]
    assert "MLmodel" in [file.path for file in server.list_logged_model_artifacts(second.model_id)]


def test_an_experiment_made_in_the_ui_and_a_registry_kept_apart(
    database, empty_database, cli, monkeypatch
):
    # The UI's server gives an experiment this location, and keeps its files in mlartifacts/.
    experiment_id = database.create_experiment("theirs", "mlflow-artifacts:/1")
    shutil.copy(empty_database, "registry.db")
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", f"sqlite:///{Path('registry.db').absolute()}")
    run = add_run("a", experiment="theirs")
    (run.folder / "diary.txt").write_text("private")
    cli("sync", "a", "--register", "m")
    files = Path("mlartifacts/1", zoo.load("a").run_id, "artifacts")
    assert (files / "run/weights.npz").exists() and not list(files.rglob("diary.txt"))
    assert database.get_experiment(experiment_id).artifact_location == "mlflow-artifacts:/1"
    (version,) = client_for(uri=os.environ["MLFLOW_REGISTRY_URI"]).search_model_versions()
    assert Path(version.source, "MLmodel").exists() and not database.search_model_versions()


def test_a_store_with_experiments_from_before_creation_times(database, cli, no_models):
    with sqlite3.connect("mlflow.db") as raw:
        raw.execute("UPDATE experiments SET creation_time = NULL")
    add_run("a")
    add_run("b")
    assert cli("sync").out.count("sent") == 2
    assert_mirrored(database, "b")
    purged = mirrored(database, "a").info.run_id
    database.delete_run(purged)
    database._tracking_client.store._hard_delete_run(purged)  # what `mlflow gc` does
    assert "a: deleted in MLflow" in cli("sync").out


@pytest.mark.long
def test_a_server_of_mlflow_2_gets_all_but_the_models(server, server_url, cli, monkeypatch):
    def as_mlflow_2(_, path):
        return 404 if "logged-models" in path or "/runs/outputs" in path else None

    add_run("a")
    add_run("b", "cbow")
    with relay(server_url, as_mlflow_2) as url:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        done = cli("sync", "--send-text")
        assert sorted(done.out.splitlines()) == ["a: sent", "b: sent"]
        assert len(done.err.splitlines()) == 1 and "MLflow 3" in done.err
        assert cli("sync").out.count("up to date") == 2
    assert_mirrored(server, "b")
    assert "samples.json" in [file.path for file in server.list_artifacts(zoo.load("b").run_id)]


@pytest.mark.long
def test_uploads_have_their_own_time_limit_and_one_that_failed_is_finished(
    server, server_url, cli, monkeypatch
):
    import requests

    limits, real = {}, requests.Session.request

    def noting(session, method, url, **options):
        limits.setdefault("upload" if method == "PUT" else url.rpartition("/")[2], set()).add(
            options.get("timeout")
        )
        return real(session, method, url, **options)

    failures = [507]

    def before(_, path):
        return failures.pop() if failures and path.endswith("MLmodel") else None

    add_run("a")
    add_run("b")
    monkeypatch.setattr(requests.Session, "request", noting)
    with relay(server_url, before) as url:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        with pytest.raises(AssertionError, match="Error: a: MLflow at .*507"):
            cli("sync", "a", "b", "--send-text")
        assert cli("sync", "a", "b").out == "a: sent\nb: up to date\n"
    assert (limits["upload"], limits["log-batch"]) == ({600}, {120})
    models = server.search_logged_models([mirrored(server, "a").info.experiment_id])
    assert sorted((m.name, m.status) for m in models) == [("a", "READY"), ("b", "READY")]


@pytest.mark.parametrize(
    ("uri", "message"),
    [
        ("postgresql+psycopg2://me:secret@127.0.0.1/db", "pip install psycopg2-binary"),
        ("s3://bucket/runs", "neither a server nor a database"),
        ("./old-runs", "is a folder.*unset MLFLOW_TRACKING_URI"),
        ("file:old-runs", "is a folder.*migrate-filestore"),
        ("sqlite:///story.txt", "is damaged, or is not MLflow's database"),
    ],
)
def test_a_store_that_cannot_be_opened_names_the_way_out(uri, message, cli, monkeypatch):
    add_run("a")
    monkeypatch.setitem(sys.modules, "psycopg2", None)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    said = cli("sync", refused=True).err
    assert re.search(message, said) and "secret" not in said


def test_artifacts_on_s3_with_no_driver_name_the_package(database, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)
    database.create_experiment("cloud", "s3://bucket/runs")
    add_run("a", experiment="cloud")
    assert "pip install boto3" in cli("sync", refused=True).err
    assert_mirrored(database, "a")


@pytest.mark.long
def test_a_damaged_or_foreign_database_is_left_as_it_is(database, cli, no_models):
    add_run("a")
    cli("sync")
    with sqlite3.connect("foreign.db") as foreign:
        foreign.execute("CREATE TABLE thesis (chapter)")
    whole = Path("mlflow.db").read_bytes()
    for content in (whole[:50], whole[: len(whole) // 2], Path("foreign.db").read_bytes()):
        Path("mlflow.db").write_bytes(content)
        assert "move it away and `zoo sync`" in cli("sync", refused=True).err
        assert Path("mlflow.db").read_bytes() == content
    Path("mlflow.db").rename("damaged.db")
    assert cli("sync").out == "a: sent\n"
    assert_mirrored(client_for(), "a")


@pytest.mark.long
def test_the_draft_database_is_closed_before_it_is_moved(monkeypatch):
    """Windows refuses to move or delete a file that is open."""
    open_files, real = [], Path.replace

    def noting(path, target):
        paths = (file.path for file in psutil.Process().open_files())
        open_files.append([name for name in paths if ".zoo-scratch-" in name])
        return real(path, target)

    monkeypatch.setattr(Path, "replace", noting)
    connection.connect()
    assert [[f for f in files if not f.endswith(".lock")] for files in open_files] == [[]]


def test_databricks_gets_an_experiment_in_the_users_folder(database, monkeypatch):
    profiles = []

    def workspace(profile):
        profiles.append(profile)
        me = SimpleNamespace(user_name="someone@example.com")
        return SimpleNamespace(current_user=SimpleNamespace(me=lambda: me))

    monkeypatch.setitem(sys.modules, "databricks.sdk", SimpleNamespace(WorkspaceClient=workspace))
    monkeypatch.setattr(address, "chosen_uri", lambda: "databricks://work")
    names = [
        experiments.experiment_for(database, add_run(str(i), experiment=name).record, print).name
        for i, name in enumerate(["story", "/Shared/ours"])
    ]
    assert names == ["/Users/someone@example.com/story", "/Shared/ours"] and profiles == ["work"]
