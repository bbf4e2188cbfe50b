"""Work that an earlier release stored, mostly half done. The figures are those that it gave."""

import contextlib
import json
import shutil
import sqlite3
import sys
from pathlib import Path

import pytest

import zoo
from data_prep import folders
from tests.helpers import STORED, find_run, long_except

SWEEP = "kneser-ney-sweep-1012bf"


@pytest.fixture
def project():
    shutil.copytree(STORED.with_name("format-1-reading-2"), ".", dirs_exist_ok=True)
    with contextlib.closing(sqlite3.connect(f"sweeps/{SWEEP}/study.db")) as database:
        database.executescript(Path("sweeps", SWEEP, "study.sql").read_text())


def test_a_stopped_run_on_a_table_with_repeats_ends_as_it_would_have(project):
    stopped = zoo.load("stopped")
    assert stopped.evaluate().bpb == pytest.approx(1.1188101, rel=1e-5)
    metrics = zoo.resume("stopped", offline=True).metrics
    assert metrics["valid/bpb"] == pytest.approx(1.1177603, rel=1e-5)
    assert metrics["train/loss"] == pytest.approx(2.9366076, rel=1e-5)
    assert metrics["train/epoch"] == pytest.approx(30 / 36)  # of the text with all its repeats


def test_a_run_on_a_list_goes_on_reading_it_as_one_stream(project, cli):
    assert zoo.load("list").evaluate().bpb == pytest.approx(1.9792, abs=5e-5)
    find_run("list").update(status="stopped", metrics={})
    Path("runs/list/weights.npz").unlink()
    assert zoo.resume("list", offline=True).metrics["valid/bpb"] == pytest.approx(1.9792, abs=5e-5)
    cli("run", "bigram", "tokenizer.kind=char", "--text", "names.txt", "--name", "new", "--offline")
    assert [find_run(n).record.reading.documents for n in ("list", "new")] == ["stream", "lines"]


def test_a_sweep_on_documents_carries_on_under_its_own_name(project, cli):
    first = Path(f"runs/{SWEEP}-0/run.json").read_bytes()
    keys = ["model.order=2,3,4", "tokenizer.kind=word"]
    cli("sweep", "kneser-ney", *keys, "--text", "shelf", "--offline")
    assert [folder.name for folder in Path("sweeps").glob("[!.]*")] == [SWEEP]
    assert json.loads(Path("sweeps", SWEEP, "summary.json").read_bytes())["complete"]
    scores = [zoo.load(f"{SWEEP}-{trial}").metrics["valid/bpb"] for trial in range(3)]
    assert scores == pytest.approx([0.57506755, 0.68882140, 0.65423592])
    assert Path(f"runs/{SWEEP}-0/run.json").read_bytes() == first


def test_an_export_scores_the_same(project):
    assert zoo.load("export").score("Ada sees the old cat").nats == pytest.approx(17.968245, 1e-5)


def test_an_export_is_replaced_unless_it_was_edited(project, cli):
    command = ["export", "list", "export", "--format", "arpa", "--force"]
    card = Path("export/README.md").read_bytes()
    Path("export/README.md").write_bytes(card + b"Mine.\n")
    assert "README.md" in cli(*command, refused=True).err
    Path("export/README.md").write_bytes(card)
    Path("export/serve.py").write_text("mine")
    cli(*command)
    cli("export", "list", "clean", "--format", "arpa")
    assert {*folders.files_in(Path("export"))} == {*folders.files_in(Path("clean")), "serve.py"}


def test_its_folders_are_not_taken_for_text(project, cli):
    Path("sweeps", SWEEP, "notes.txt").write_text("Not text to train on.\n")
    Path("repeats.csv").unlink()
    said = "".join(vars(cli("prepare", "bigram", "--text", ".")).values())
    assert "Files (14)" in said and "written by zoo or MLflow: export, runs/" in said


@pytest.mark.parametrize("name", long_except(["reading-1", "reading-2"], "reading-2"))
def test_a_logged_model_answers_the_same_where_this_zoo_is_imported(name, monkeypatch):
    """Python then passes over the model's own copy of the code, so the archives leave it out."""
    import mlflow.pyfunc

    shutil.unpack_archive(STORED.with_name("format-1-logged-models") / f"{name}.zip", "model")
    Path("model/code").mkdir()
    monkeypatch.setattr(sys, "path", [*sys.path])
    model = mlflow.pyfunc.load_model("model")
    scored = model.predict({"text": ["Ada sees the old cat"]}, params={"task": "score"})
    assert scored["log_probability"].tolist() == pytest.approx([-23.775275])
    written = model.predict({"text": ["Ada"]}, params={"seed": 1, "tokens": 6})
    assert written["text"].tolist() == ["Ada draws a dog .\nAda"]
