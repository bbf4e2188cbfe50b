"""What users have stored opens in every later release."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import zoo
from tests.helpers import STORED, STORED_RUNS, long_except
from zoo.settings.model import built_in_families

YARDSTICKS = STORED.with_name("format-1-yardsticks")


def edit_record(name, **changes):
    path = Path("runs", name, "run.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_every_family_has_a_stored_run():
    records = [*STORED.glob("*/run.json"), *YARDSTICKS.glob("runs/*/run.json")]
    families = {json.loads(path.read_text())["family"] for path in records}
    assert families == built_in_families().keys()


@pytest.mark.both_backends
@pytest.mark.parametrize("name", long_except(STORED_RUNS, "lstm"))
def test_a_stored_run_scores_as_it_did(name):
    model = zoo.load(STORED / name)
    assert model.evaluate().bpb == pytest.approx(model.metrics["valid/bpb"], rel=1e-5)


@pytest.mark.parametrize(
    ("name", "library"),
    [("arpa", "numpy"), pytest.param("pretrained", "transformers", marks=pytest.mark.long)],
)
def test_a_stored_yardstick_scores_as_it_did(name, library):
    pytest.importorskip(library)
    shutil.copytree(YARDSTICKS, ".", dirs_exist_ok=True)
    model = zoo.load(name)
    assert model.evaluate().bpb == pytest.approx(model.metrics["valid/bpb"], rel=1e-5)


@pytest.mark.parametrize("name", ["mlp", "lstm"])
@pytest.mark.long
def test_a_stored_checkpoint_resumes(stored, name):
    before = zoo.load(name).metrics["valid/bpb"]
    assert zoo.resume(name, {"train.max_steps": 90}, offline=True).metrics["valid/bpb"] < before


def test_a_newer_format_says_so_and_hides_no_other_run(stored, cli):
    edit_record("gru", format=2)
    assert "upgrade" in cli("eval", "gru", refused=True).err
    listed = cli("runs")
    assert "upgrade" in listed.err and "lstm" in listed.out


@pytest.mark.long
def test_a_built_in_models_script_is_never_run(stored, cli):
    Path("runs/gru/recipe.py").write_text("open('ran', 'w')")
    cli("generate", "gru", "--tokens", 1)
    cli("resume", "gru", "train.max_steps=61", "--offline")
    assert not Path("ran").exists()


@pytest.mark.parametrize("file", ["run.json", "weights.npz", "tokenizer.json"])
def test_a_damaged_file_is_named(stored, cli, file):
    path = Path("runs/kneser-ney", file)
    path.write_bytes(path.read_bytes()[:50])
    assert "damaged" in cli("generate", "kneser-ney", refused=True).err


def test_the_ways_to_name_a_run(stored, cli):
    edit_record("gru", id="abcd1" + "0" * 27, created=4e9)
    edit_record("rnn", id="abcd2" + "0" * 27)
    Path("runs/gru/mlflow.json").write_text('{"run_id": "fedcba9876"}')
    for reference in ("gru", "runs/gru", "runs/gru/", "latest", "abcd1", "fedcb"):
        assert zoo.load(reference).name == "gru"
    assert "several runs" in cli("eval", "abcd", refused=True).err
    assert "zoo runs" in cli("eval", "nothing", refused=True).err


@pytest.mark.parametrize("name", ["mogrifier", "transformer"])
def test_a_stored_keras_export_gives_its_runs_logits(name):
    assert zoo.LanguageModelLayer  # tells Keras of the layer
    import keras

    model, tokens = zoo.load(STORED / name).model, np.array([[0, 4, 2, 7, 3, 3, 9]], np.int32)
    exported = keras.saving.load_model(STORED.parent / "format-1-exports" / f"{name}.keras")
    expected, _ = model(tokens, model.initial_state(1))
    np.testing.assert_allclose(exported(tokens), expected, atol=1e-5)
