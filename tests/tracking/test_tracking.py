"""Against real MLflow: its database, its tracking server and its model server."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

import pytest

import zoo
from tests.helpers import (
    STORED,
    TINY,
    all_mlflow_runs,
    client_for,
    free_port,
    json_lines,
    last_step,
    mlflow_process,
    shell,
    start,
    wait_for,
)
from tests.tracking.helpers import assert_mirrored
from zoo.tracking.mirror import Mirror

pytestmark = pytest.mark.long
ENDLESS = ["run", "lstm", *TINY, "train.max_steps=1000000", "train.patience=none"]
ENDLESS += ["--text", "story.txt", "train.log_every=100"]


def contents(client):
    return [
        (
            run.info.run_id,
            run.info.status,
            run.data.tags,
            run.data.metrics,
            run.outputs.model_outputs,
        )
        for run in all_mlflow_runs(client)
    ]


def post(url, body):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    request = urllib.request.Request(
        f"{url}/invocations", data, {"Content-Type": "application/json"}
    )
    try:
        return 200, json.load(urllib.request.urlopen(request))["predictions"]
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def test_a_run_is_logged_whole_registered_and_served_after_its_folder_moves(tmp_path, monkeypatch):
    Path("first place %20").mkdir()
    monkeypatch.chdir("first place %20")
    arguments = ["run", "lstm", *TINY, "train.max_steps=20", "--text", "../story.txt", "--json"]
    done = shell(*arguments, "--register", "stories")
    (result,) = json_lines(done.stdout)
    assert "models:/stories/1" in done.stderr and "Traceback" not in done.stderr
    monkeypatch.chdir(tmp_path)
    monkeypatch.chdir(Path("first place %20").rename("second"))
    client = client_for()
    foreign = client.create_experiment("theirs", "/elsewhere/mlruns/7")
    client.set_tag(result["run_id"], "mlflow.note.content", "my own note")
    assert "up to date" in shell("sync", "latest", "--register", "stories").stdout

    run = client.get_run(result["run_id"])
    assert (run.info.status, run.info.run_name) == ("FINISHED", "lstm-1")
    assert client.get_experiment(run.info.experiment_id).name == "story"
    assert client.get_experiment(foreign).artifact_location == "/elsewhere/mlruns/7"
    assert run.data.tags["mlflow.note.content"] == "my own note"
    assert len(list(Path().glob("mlflow.db.backup-*"))) == 2
    assert run.data.params["train.window"] == "6" and "zoo.version.keras" in run.data.tags
    assert {key: run.data.metrics[key] for key in result["metrics"]} == pytest.approx(
        result["metrics"]
    )
    assert "system/cpu_utilization_percentage" in run.data.metrics
    assert len(run.inputs.dataset_inputs) == 2
    assert_mirrored(client, "lstm-1")
    artifacts = {file.path for file in client.list_artifacts(run.info.run_id, "embeddings")}
    assert {"embeddings/explorer.html", "embeddings/tokens.tsv"} <= artifacts
    assert not [file for file in Path("mlruns").rglob("*") if "pkl" in file.suffix]
    assert len(client.search_model_versions()) == 1

    lines = ["Bo sees the owl", "the the", "Zoe\u0301 sees\u00a0\r"]
    expected = [line.log_probability for line in zoo.load("latest").score(lines)]
    with mlflow_process("models", "serve", "-m", "models:/stories/1", "--env-manager", "local") as (
        url,
        _,
    ):
        for body in (
            {"inputs": {"text": lines}},
            {"dataframe_records": [{"text": t} for t in lines]},
        ):
            _, rows = post(url, body | {"params": {"task": "score"}})
            assert [row["log_probability"] for row in rows] == pytest.approx(expected, rel=1e-5)
        _, (row,) = post(url, {"inputs": {"text": "Bo"}, "params": {"tokens": 5, "seed": 3}})
        assert row == {"text": zoo.load("latest").generate("Bo", tokens=5, seed=3)}
        asked = {"inputs": {"text": ["Bo ", "Bo f"]}, "params": {"task": "next_words", "top_k": 2}}
        for row in post(url, asked)[1]:
            offered = dict(zip(row["words"], row["probabilities"], strict=True))
            assert offered == pytest.approx(
                dict(zoo.load("latest").next_words(row["text"], 2)), 1e-4
            )
        for body, message in [
            (b"{not json", "JSON"),
            ({"inputs": {"wrong": ["a"]}}, "text"),
            ({"inputs": {"text": ["a" * 10_001]}}, "limit is 10,000 characters"),
            ({"inputs": {"text": ["a"]}, "params": {"tokens": 10**9}}, "limit is 2,000 tokens"),
            (
                {"inputs": {"text": ["a"]}, "params": {"task": "sing"}},
                "generate, score or next_words",
            ),
            ({"inputs": {"text": ["a"]}, "params": {"temperature": -1.0}}, "temperature"),
        ]:
            code, answer = post(url, body)
            assert code == 400 and message in answer

    import mlflow.pyfunc

    (package,) = Path("mlruns").rglob("MLmodel")
    monkeypatch.setattr(sys, "path", list(sys.path))
    loaded = mlflow.pyfunc.load_model(str(package.parent))
    scores = loaded.predict({"text": lines}, params={"task": "score"})["log_probability"]
    assert scores.tolist() == pytest.approx(expected, rel=1e-5)


@pytest.mark.long
def test_a_mixture_is_logged_and_served(stored):
    shell("run", "mixture", "model.members=gru", "model.recent=300", "--register", "mixed")
    model, lines = zoo.load("latest"), ["Bo sees the owl and Bo sees the owl", ""]
    logged = client_for().get_run(model.run_id).data
    assert "without_recent/valid/bpb" in logged.metrics and "gru" in logged.params["model.members"]
    serving = mlflow_process("models", "serve", "-m", "models:/mixed/1", "--env-manager", "local")
    with serving as (url, _):
        _, rows = post(url, {"inputs": {"text": lines}, "params": {"task": "score"}})
        expected = [line.log_probability for line in model.score(lines)]
        assert [row["log_probability"] for row in rows] == pytest.approx(expected, rel=1e-4)
        # So long a repeat that a model which is writing must hold back.
        prompt = "Ada Bo Cy owl fox dog cat red old small a the and sees . " * 2 + "Ada Bo"
        _, (row,) = post(url, {"inputs": {"text": prompt}, "params": {"tokens": 9, "seed": 3}})
        assert row == {"text": model.generate(prompt, tokens=9, seed=3)}


def test_four_first_runs_at_once_all_show_and_deleted_ones_stay_so():
    processes = [start("run", "bigram", "--text", "story.txt", "--json") for _ in range(4)]
    results = [json.loads(process.communicate()[0]) for process in processes]
    client = client_for()
    shown = {run.info.run_id: run.info.status for run in all_mlflow_runs(client)}
    assert shown == {result["run_id"]: "FINISHED" for result in results} and len(shown) == 4

    shell("rm", results[0]["name"], "--yes")
    for result in results[1:3]:
        client.delete_run(result["run_id"])
    gc = [sys.executable, "-m", "mlflow", "gc", "--backend-store-uri", "sqlite:///mlflow.db"]
    here = {**os.environ, "MLFLOW_TRACKING_URI": gc[-1]}
    subprocess.run([*gc, "--run-ids", results[1]["run_id"]], check=True, env=here)
    assert shell("sync").stdout.count("deleted in MLflow") == 2
    assert [run.info.run_id for run in all_mlflow_runs(client)] == [results[3]["run_id"]]

    client.delete_experiment(client.get_experiment_by_name("story").experiment_id)
    assert "story-2" in shell("run", "bigram", "--text", "story.txt").stderr


def test_ctrl_c_during_the_very_first_start_leaves_a_store_that_opens(stored):
    theirs = [Path(f"mlflow.db.{end}") for end in ("draft", "draft-notes", "whole", "backup-1")]
    for file in theirs:
        file.write_text("mine")
    process = start("sync", "bigram")
    wait_for(lambda: list(Path().glob(".zoo-scratch-*/mlflow.db")))
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate()[1] and not Path("mlflow.db").exists()
    assert "sent" in shell("sync", "bigram").stdout
    assert_mirrored(client_for(), "bigram")
    assert [file.read_text() for file in theirs] == ["mine"] * 4
    assert not list(Path().glob(".zoo-scratch-*"))

    with sqlite3.connect("mlflow.db") as database:
        database.execute("UPDATE alembic_version SET version_num = 'from-the-future'")
    assert "another version of MLflow" in shell("sync", code=1).stderr


def test_a_hung_or_dead_server_stalls_nothing_and_loses_nothing(tmp_path, monkeypatch):
    Path("server").mkdir()
    with mlflow_process("server", "--workers", "1", cwd="server") as (url, server):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        client, process = client_for(uri=url), start(*ENDLESS)
        try:
            wait_for(lambda: Path("runs/lstm-1/mlflow.json").exists())
            os.killpg(server.pid, signal.SIGSTOP)
            hung_at = last_step("runs/lstm-1")
            wait_for(lambda: last_step("runs/lstm-1") > hung_at + 3000)
            os.killpg(server.pid, signal.SIGCONT)
        finally:
            process.kill()
            process.communicate()
        run_id = zoo.load("lstm-1").run_id
        wait_for(lambda: "zoo.synced" in client.get_run(run_id).data.tags, pause=0.5)
        killed = client.get_run(run_id)
        assert (killed.info.status, killed.data.tags["zoo.status"]) == ("KILLED", "interrupted")
        assert_mirrored(client, "lstm-1")
        shutil.copytree("runs", "older-copy/runs")

        steps = last_step("runs/lstm-1") + 300
        dead = {**os.environ, "MLFLOW_TRACKING_URI": f"http://127.0.0.1:{free_port()}"}
        assert "zoo sync" in shell("resume", "lstm-1", f"train.max_steps={steps}", env=dead).stderr
        shutil.copytree("runs", "copy/runs", ignore=shutil.ignore_patterns("mlflow.json"))
        shell("sync", "--send-text")
        assert_mirrored(client, "lstm-1")
        synced = contents(client)
        assert [(run[0], run[1]) for run in synced] == [(run_id, "FINISHED")]
        for other_machine in ("copy", "older-copy"):
            shell("sync", cwd=other_machine)
        assert contents(client) == synced

        Path("laptop").mkdir()
        (result,) = json_lines(shell("eval", run_id[:8], "--json", cwd="laptop").stdout)
        assert result["bpb"] == pytest.approx(zoo.load("lstm-1").metrics["valid/bpb"])


def test_a_fine_tuned_run_is_linked_to_its_parent():
    shutil.copytree(STORED / "cbow", "runs/cbow")
    zoo.run("cbow", {"train.max_steps": 2}, text="story.txt", start_from="cbow", offline=True)
    shell("sync")
    child = client_for().get_run(zoo.load("cbow-1").run_id)
    assert child.data.tags["zoo.started_from_run_id"] == zoo.load("cbow").run_id


def test_a_mirror_that_gets_no_run_ends_and_makes_no_store():
    mirror = Mirror()
    process = mirror._process
    del mirror
    assert process.wait(120) == 0
    assert os.listdir() == ["story.txt"]
