import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import zoo
from tests.helpers import NEURAL_RUNS, STORED, STORED_RUNS, on_both_backends, python
from zoo.evaluation.scorer import token_nats
from zoo.exports import folder as exporting
from zoo.store.loading import load_predictor
from zoo.store.run import Run

PLAIN_TENSORFLOW = """
import json, os, sys
sys.modules.update(zoo=None, data_prep=None)
import numpy as np, tensorflow as tf

for name in sys.argv[1:]:
    os.chdir(name)
    model, given = tf.saved_model.load("."), np.load("given.npz")
    whole = model.logits(given["tokens"]).numpy()
    np.testing.assert_allclose(whole, given["logits"], atol=1e-4, err_msg=name)
    np.testing.assert_allclose(model.logits(given["tokens"][:1, :2]), whole[:1, :2], atol=1e-4)
    nats = tf.nn.sparse_softmax_cross_entropy_with_logits(given["tokens"][0, 1:], whole[0, :-1])
    np.testing.assert_allclose(np.sum(nats), given["nats"], rtol=1e-4, err_msg=name)
    state = model.signatures["initial_state"](batch_size=tf.constant(3))["state"]
    for t in range(whole.shape[1]):
        token = tf.constant(given["tokens"][:, t : t + 1])
        step = model.signatures["step"](tokens=token, state=state)
        state = step["state"]
        np.testing.assert_allclose(step["logits"][:, 0], whole[:, t], atol=1e-4, err_msg=name)
    assert b"Cudnn" not in open("saved_model.pb", "rb").read()
    exec(open("README.md").read().split("```")[1].removeprefix("python"))
    os.chdir("..")
"""


def tokens_and_logits(name):
    run = Run(STORED / name)
    predictor = load_predictor(run)
    tokens = run.held_out("valid").ids[:57].reshape(3, 19).astype(np.int32)
    return tokens, predictor.step(tokens, predictor.initial_state(3))[0], predictor


def run_card(folder, monkeypatch):
    monkeypatch.chdir(folder)
    exec(Path("README.md").read_text().split("```")[1].removeprefix("python"), {})


def test_saved_models_agree_with_the_scorer_where_our_code_cannot_be_imported():
    for name in STORED_RUNS:
        tokens, logits, predictor = tokens_and_logits(name)
        zoo.load(STORED / name).export(name)
        nats = token_nats(predictor, tokens[0]).sum()
        np.savez(f"{name}/given.npz", tokens=tokens, logits=logits, nats=nats)
    assert python(PLAIN_TENSORFLOW, *STORED_RUNS).strip()


@pytest.mark.parametrize("name", ["bigram", "rnn", "mlp", "kneser-ney"])
def test_text_in_and_text_out(name):
    model = zoo.load(STORED / name)
    folder = model.export("saved")
    import tensorflow as tf

    saved = tf.saved_model.load(str(folder))
    for text in ("", "Zoé sees  the 고래\nand\ta\u00a0b 🙂"):
        ids = model.encode(text)[1:]
        assert saved.encode(text).numpy().tolist() == ids
        assert saved.decode(np.int32(ids)).numpy().decode() == model.decode(ids)
        assert float(saved.score(text)) == pytest.approx(model.score(text).log_probability, 1e-4)
    greedy = saved.generate("Bo sees", 5, 0.0, 0).numpy().decode()
    assert greedy == model.generate("Bo sees", tokens=5, temperature=0)


@pytest.mark.parametrize("name", NEURAL_RUNS)
def test_onnx_runtime_agrees(name, monkeypatch):
    onnxruntime = pytest.importorskip("onnxruntime")
    tokens, logits, predictor = tokens_and_logits(name)
    folder = zoo.load(STORED / name).export("out", "onnx")
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    state, parts = np.asarray(predictor.initial_state(3)), []
    for window in np.split(tokens, [1, 8], axis=1):
        part, state = session.run(None, {"tokens": window, "state": state})
        parts.append(part)
    np.testing.assert_allclose(np.concatenate(parts, axis=1), logits, atol=1e-4)
    if name in ("rnn", "gru", "lstm"):
        import onnx

        assert name.upper() in [
            node.op_type for node in onnx.load(folder / "model.onnx").graph.node
        ]
    run_card(folder, monkeypatch)


def test_onnx_scales_the_mogrifiers_maps():
    onnxruntime = pytest.importorskip("onnxruntime")
    record = Path(shutil.copytree(STORED / "mogrifier", "scaled")) / "run.json"
    stated = json.loads(record.read_bytes())
    stated["settings"]["model.map_scale"] = 30
    record.write_text(json.dumps(stated))
    tokens, unscaled, predictor = tokens_and_logits("mogrifier")
    scaled, state = zoo.load("scaled"), np.asarray(predictor.initial_state(3))
    session = onnxruntime.InferenceSession(scaled.export("out", "onnx") / "model.onnx")
    found, _ = session.run(None, {"tokens": tokens, "state": state})
    np.testing.assert_allclose(found, scaled.model(tokens, state)[0], atol=1e-4)
    assert not np.allclose(found, unscaled, atol=1e-3)


@pytest.mark.parametrize("name", on_both_backends(NEURAL_RUNS, only=("lstm", "transformer")))
def test_the_keras_file_opens_and_has_stock_layers_where_keras_has_them(name, monkeypatch):
    tokens, logits, _ = tokens_and_logits(name)
    folder = zoo.load(STORED / name).export("out", "keras")
    import keras

    model = keras.saving.load_model(folder / "model.keras")
    is_stock = all(type(layer).__module__.startswith("keras.") for layer in model.operations)
    assert is_stock == (name in ("cbow", "mlp", "rnn", "gru", "lstm"))
    np.testing.assert_allclose(model(tokens), logits, atol=1e-4)
    if name in ("lstm", "transformer"):
        run_card(folder, monkeypatch)


def test_an_export_stands_for_its_run_but_passes_no_text_on(stored, cli):
    cli("export", "gru", "out", "--format", "embeddings")
    for command in (["generate", "--seed", 1], ["score", "story.txt"], ["neighbors", "cat"]):
        assert cli(command[0], "out", *command[1:]).out == cli(command[0], "gru", *command[1:]).out
    assert "name a file" in cli("eval", "out", refused=True).err
    assert json.loads(Path("out/run.json").read_text())["samples"] == []
    assert "--from" in cli("resume", "out", refused=True).err


def test_an_export_never_half_overwrites(stored, cli, monkeypatch):
    def export(name, *flags, **expected):
        return cli("export", name, *flags, "--format", "embeddings", **expected)

    assert "not an empty folder" in export("gru", "runs", "--force", refused=True).err
    export("gru", "out")
    assert "--force" in export("lstm", "out", refused=True).err
    export("lstm", "out", "--force")
    before = {file.name: file.read_bytes() for file in Path("out").iterdir()}
    assert "tokenizer.model" in before

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(exporting, "write_manifest", full_disk)
    assert "No space" in export("gru", "out", "--force", refused=True).err
    assert {file.name: file.read_bytes() for file in Path("out").iterdir()} == before
    assert not list(Path().glob(".out*"))
    assert "savedmodel" in cli("export", "bigram", "x", "--format", "onnx", refused=True).err
