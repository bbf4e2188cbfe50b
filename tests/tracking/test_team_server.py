"""A team's MLflow: a server on PostgreSQL, with its files in an S3 store. All run on loopback."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

import zoo
from tests.helpers import (
    TINY,
    all_mlflow_runs,
    client_for,
    free_port,
    json_lines,
    mlflow_process,
    shell,
    wait_for,
)
from tests.tracking.helpers import assert_mirrored, mirrored

pytestmark = pytest.mark.long
NEURAL = [*TINY, "train.max_steps=20", "--text", "story.txt"]


def program(name):
    return shutil.which(name) or pytest.skip(f"needs {name}: CONTRIBUTING.md says how to get it")


@contextlib.contextmanager
def running(*command, **options):
    process = subprocess.Popen([*map(str, command)], stderr=subprocess.DEVNULL, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def succeeds(call, process):
    assert process.poll() is None
    with contextlib.suppress(Exception):
        return call() or True


@pytest.fixture
def postgres():
    psycopg2, port = pytest.importorskip("psycopg2"), free_port()
    who = {"user": "nobody"} if os.getuid() == 0 else {}  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if who:
            shutil.chown(folder, **who)
        made = [program("initdb"), "-D", folder, "-U", "zoo", "-A", "trust", "-E", "UTF8", "-N"]
        subprocess.run(made, check=True, cwd=folder, **who)
        where = ["-p", port, "-h", "127.0.0.1", "-k", folder, "-c", "fsync=off"]
        with running(program("postgres"), "-D", folder, *where, cwd=folder, **who) as process:
            url = f"postgresql://zoo@127.0.0.1:{port}/postgres"
            wait_for(lambda: succeeds(lambda: psycopg2.connect(url).close(), process), pause=0.3)
            yield url.replace("://", "+psycopg2://")
            process.send_signal(2)  # which also ends its children
            process.wait()


@pytest.fixture
def s3(monkeypatch):
    boto3 = pytest.importorskip("boto3")
    flags = ["-s3", "-s3.port.iceberg=0", "-master.telemetry=false"]
    ports = {part: free_port() for part in ("master", "volume", "filer", "s3")}
    flags += [f"-{part}.port={port}" for part, port in ports.items()]
    flags += [f"-{part}.port.grpc={free_port()}" for part in ports]
    flags += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.volumeSizeLimitMB=64"]
    endpoint = f"http://127.0.0.1:{ports['s3']}"
    settings = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test-secret"}
    settings |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_DEFAULT_REGION": "us-east-1"}
    for name, value in (settings | {"MLFLOW_S3_ENDPOINT_URL": endpoint}).items():
        monkeypatch.setenv(name, value)
    Path("s3").mkdir()
    with running(program("weed"), "server", "-dir=.", *flags, cwd="s3") as process:
        client = boto3.client("s3", endpoint_url=endpoint)
        wait_for(lambda: succeeds(lambda: client.create_bucket(Bucket="runs"), process), pause=0.5)
        yield client


def test_a_race_a_resume_and_a_sweep_on_two_workers_reach_it(postgres, s3, monkeypatch):
    stores = ["--backend-store-uri", postgres, "--artifacts-destination", "s3://runs"]
    Path("server").mkdir()
    with mlflow_process("server", "--workers", "1", *stores, cwd="server") as (url, _):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "120")
        client = client_for(uri=url)
        shell("run", "gru", "mlp", *NEURAL, "--workers", "2", "--register", "best")
        shell("resume", "gru-1", "train.max_steps=30")
        shell("sweep", "kneser-ney", "model.order=2,3", "--text", "story.txt", "--workers", "2")

        stored = all_mlflow_runs(client)
        assert len(stored) == 5 and {run.info.status for run in stored} == {"FINISHED"}
        assert sum("mlflow.parentRunId" in run.data.tags for run in stored) == 2
        for name in zoo.runs()["name"]:
            assert_mirrored(client, name)
        assert mirrored(client, "gru-1").data.params["train.max_steps.resumed_1"] == "30"
        assert [version.name for version in client.search_model_versions()] == ["best"]
        keys = [one["Key"] for one in s3.list_objects_v2(Bucket="runs")["Contents"]]
        assert any(key.endswith("sweep.png") for key in keys)
        assert not list(Path("server").rglob("*.npz")) and not Path("mlflow.db").exists()

        Path("laptop").mkdir()
        (found,) = json_lines(shell("eval", "gru-1", "--json", cwd="laptop").stdout)
        assert found["bpb"] == pytest.approx(zoo.load("gru-1").metrics["valid/bpb"])
