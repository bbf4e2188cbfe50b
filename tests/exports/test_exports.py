"""Each export format gives the answers of the run that it was made from."""

import json
import random
import re
import shutil
import unicodedata
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import sentencepiece

import zoo
from data_prep.files.cleaning import clean_entry, normalize
from data_prep.manifest import Manifest
from tests.helpers import (
    AWKWARD,
    NEURAL_RUNS,
    STORED,
    STORED_RUNS,
    json_lines,
    long_except,
    python,
    source_of,
    story,
)
from zoo.evaluation.lines import score_lines
from zoo.exports.card_example import SENTENCE

WITHOUT_US = """
import contextlib, io, json, os, sys
sys.modules.update(zoo=None, data_prep=None)
import numpy as np

for name in sys.argv[1:]:
    os.chdir(name)
    if os.path.exists("given.npz"):
        import tensorflow as tf

        model, given = tf.saved_model.load("."), np.load("given.npz")
        whole = model.logits(given["tokens"]).numpy()
        np.testing.assert_allclose(whole, given["logits"], atol=1e-4, err_msg=name)
        start = model.logits(given["tokens"][:1, :2])
        np.testing.assert_allclose(start, whole[:1, :2], atol=1e-4)
        state = model.signatures["initial_state"](batch_size=tf.constant(3))["state"]
        for t in range(whole.shape[1]):
            token = tf.constant(given["tokens"][:, t : t + 1])
            step = model.signatures["step"](tokens=token, state=state)
            state = step["state"]
            np.testing.assert_allclose(step["logits"][:, 0], whole[:, t], atol=1e-4, err_msg=name)
        clean = model.score("Zo\\u00e9 sees\\nthe cat")
        assert model.score("Zoe\\u0301 sees \\r\\nthe cat \\r") == clean, name
        assert b"Cudnn" not in open("saved_model.pb", "rb").read()
        tf.saved_model.load, load = lambda _: model, tf.saved_model.load  # once is slow enough
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(open("README.md").read().split("```")[1].removeprefix("python"), {})
    if os.path.exists("given.npz"):
        tf.saved_model.load = load
    print(json.dumps(printed.getvalue()))
    os.chdir("..")
"""


def tokens_and_logits(name):
    run = source_of(STORED / name)
    predictor = run.predictor()
    tokens = run.held_out("valid").ids[:57].reshape(3, 19).astype(np.int32)
    return tokens, predictor.step(tokens, predictor.initial_state(3))[0], predictor


def check_card(folder, printed, name):
    """The card's code printed what the card says it must, and that is the run's own score."""
    figure, text = printed.splitlines()
    stated = Path(folder, "README.md").read_text("utf-8").split("```")[3].splitlines()[1:]
    assert (float(figure), text) == (pytest.approx(float(stated[0]), abs=0.011), stated[1]), folder
    if name:
        expected = source_of(STORED / name).text_model()
        (line,) = score_lines(expected, [SENTENCE])
        assert float(figure) == pytest.approx(line.log_probability, abs=0.006), folder


@pytest.mark.long
def test_exports_agree_with_the_scorer_where_our_code_cannot_be_imported():
    names = {name: name for name in STORED_RUNS}
    for name in STORED_RUNS:
        tokens, logits, _ = tokens_and_logits(name)
        zoo.load(STORED / name).export(name)
        np.savez(f"{name}/given.npz", tokens=tokens, logits=logits)
    others = {"keras": "mlp", "onnx": "rnn", "litert": "lstm", "arpa": "kneser-ney"}
    for format, name in others.items():
        zoo.load(STORED / name).export(format, format)
    zoo.load(STORED / "cbow").export("small", "litert", quantize=True)
    names |= others | {"small": None}
    results = json_lines(python(WITHOUT_US, *names))
    for (folder, name), printed in zip(names.items(), results, strict=True):
        check_card(folder, printed, name)
        stated = json.loads(Path(folder, "export.json").read_bytes())
        assert stated["boundary_id"] == zoo.load(folder).encode("")[0]


@pytest.mark.parametrize(
    "name", long_except(["bigram", "rnn", "mlp", "kneser-ney", "lstm", "cbow", "mixture"], "bigram")
)
def test_text_in_and_text_out(name):
    model = zoo.load(STORED / name)
    graph = text_graph(source_of(STORED / name))
    for text in ("", "Zoé sees  the 고래\nand\ta\u00a0b 🙂"):
        ids = model.encode(text)[1:]
        assert graph.encode(text).numpy().tolist() == ids
        assert graph.decode(np.int32(ids)).numpy().decode() == model.decode(ids)
        assert float(graph.score(text)) == pytest.approx(model.score(text).log_probability, 1e-4)
    for prompt in ("", "Bo sees", "Bo se", "Ada finds the ", "Cy\nZoé feeds a 고"):
        greedy = graph.generate(prompt, 5, 0.0, 0).numpy().decode()
        assert greedy == model.generate(prompt, tokens=5, temperature=0)
    assert graph.generate("Bo se", 0, 0.0, 0) == "Bo se"


UNCLEAN = ["Bo sees a cat ", "Bo sees\r", "Zoe\u0301 sees", "\n Bo \t\r\n\r\nsees\u00a0\n", " "]
UNCLEAN += [unicodedata.normalize("NFD", "a 고래"), "a\\1 \nBo\na\\1\nsees\na\\1", "a\\1\nBo"]


@pytest.mark.parametrize(
    "reading",
    [{"documents": name} for name in ("stream", "lines", "records")]
    + [{"documents": "stream", "exact": True}],
)
@pytest.mark.long
def test_unclean_text_gives_what_zoo_gives(reading):
    settings = {f"data.{key}": value for key, value in reading.items()} | {"data.marker": "a\\1"}
    model = zoo.run("bigram", settings | {"tokenizer.kind": "char"}, text="story.txt", offline=True)
    graph = text_graph(source_of(model.folder))
    for text in UNCLEAN:
        assert float(graph.score(text)) == pytest.approx(model.score(text).log_probability, 1e-4)
        assert graph.encode(text).numpy().tolist() == model.encode(text)[1:]
    for prompt in UNCLEAN[:3]:
        greedy = graph.generate(prompt, 3, 0.0, 0).numpy().decode()
        assert greedy == model.generate(prompt, tokens=3, temperature=0)


@pytest.mark.long
def test_the_graph_normalises_as_python_does():
    from zoo.exports.cleaning_graph import CleaningGraph

    graph, draw = CleaningGraph(), random.Random(0)
    every = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]
    changing = [one for one in every if not unicodedata.is_normalized("NFD", one)]
    marks = [*"\u0300\u0301\u0302\u0304\u0308\u0313\u031b\u0323\u0327\u0345\u11a7\u11a8\u1161"]
    marks += draw.sample([*filter(unicodedata.combining, every)], 8)
    parts = [unicodedata.normalize("NFD", one) for one in changing]
    mixed = ["".join([one, *draw.choices(marks, k=draw.randrange(4))]) for one in parts + changing]
    for text in map("".join, (changing, parts, mixed, marks, [])):
        assert graph.normalized(text).numpy().decode() == normalize(text)
    for _ in range(200):
        text = "".join(draw.choices(" \t\u00a0\r\n\x0ce\u0301", k=draw.randrange(8)))
        assert graph.cleaned(text).numpy().decode() == clean_entry(text)


def test_the_example_on_ids_cleans_its_sentence(monkeypatch, capsys):
    model = zoo.load(STORED / "kneser-ney")
    monkeypatch.chdir(model.export("out", "arpa"))
    code = Path("README.md").read_text("utf-8").split("```")[1].removeprefix("python")
    exec(code.replace(SENTENCE, "Zoe\\u0301 sees the cat\\u00a0\\r"), {})
    figure = float(capsys.readouterr().out.splitlines()[0])
    assert figure == pytest.approx(model.score("Zoé sees the cat").log_probability, abs=0.006)


def text_graph(run):
    """The functions on text, neither traced nor saved, which takes most of an export's time."""
    predictor = run.predictor()
    _, initial_state, step = predictor.as_tensorflow()
    from zoo.exports.text_graph import TextGraph

    return TextGraph(run, initial_state, predictor.writing_state(), step)


def awkward_strings(count):
    draw = random.Random(0)
    parts = [*AWKWARD, *story(9).split(), *" \t\n\r\u00a0\u2581\u0301🙂ΣİaaAé.,-'“—", "  ", "\n\n"]
    parts += ["<unk>", "</s>", "<0x41>", "\0", "aaaaa", "the the", "oooo", " " * 9]
    lengths = [*(draw.randrange(25) for _ in range(count - 3)), 3000]
    texts = [draw.choice(["", " "]).join(draw.choices(parts, k=k)) for k in lengths]
    return [*texts, "the" * 1500 + "고래" * 900, "a" + " " * 5000 + "cat " * 1100]


@pytest.mark.parametrize("kind", ["bpe", "unigram", "word"])
@pytest.mark.long
def test_the_graph_gives_the_tokenizers_ids_on_awkward_strings(kind):
    texts = awkward_strings(1000)
    Path("awkward.txt").write_text("\n".join([story(), *texts[:300]]).replace("\0", ""), "utf-8")
    folding = dict.fromkeys(["tokenizer.fold_case", "tokenizer.split_punctuation"], kind == "word")
    settings = {"tokenizer.kind": kind, "tokenizer.vocab_size": 500, **folding}
    run = source_of(zoo.run("bigram", settings, text="awkward.txt", offline=True).folder)
    graph, texts = text_graph(run), list(map(normalize, texts))
    if kind == "word":  # the limit in docs/exports.md
        texts = [t for t in texts if max(map(len, t.encode().split()), default=0) <= 4096]
    assert [t for t in texts if graph.encode(t).numpy().tolist() != run.tokenizer.encode(t)] == []
    if kind != "word":  # ours differs from the library only in how it cuts lines, and in U+2581
        theirs = sentencepiece.SentencePieceProcessor(str(run.path / "tokenizer.model"))
        plain = [text for text in texts[:-3] if not {"\n", "\u2581"} & set(text)]
        assert len(plain) > 500 and theirs.encode(plain) == list(map(run.tokenizer.encode, plain))


@pytest.mark.parametrize("name", long_except(NEURAL_RUNS, "cbow"))
def test_litert_agrees_with_keras_on_built_in_operations_alone(name):
    interpreter = pytest.importorskip("ai_edge_litert.interpreter")
    tokens, logits, _ = tokens_and_logits(name)
    folder = zoo.load(STORED / name).export("out", "litert")
    assert b"Flex" not in (folder / "model.tflite").read_bytes()
    step = interpreter.Interpreter(str(folder / "model.tflite")).get_signature_runner()
    state = np.load(folder / "initial_state.npy")
    for token, expected in zip(tokens[0], logits[0], strict=True):
        result = step(tokens=token.reshape(1, 1), state=state)
        state = result["next_state"]
        np.testing.assert_allclose(result["logits"][0, 0], expected, atol=1e-4)


@pytest.mark.long
def test_quantising_shrinks_the_model_and_the_card_gives_its_cost(cli):
    cli("export", "zoo:shakespeare", "out", "--format", "litert", "--quantize")
    size, card = Path("out/model.tflite").stat().st_size, Path("out/README.md").read_text("utf-8")
    assert size < 1.5 * zoo.load("zoo:shakespeare").parameters and f"{size / 1e6:.1f} MB" in card
    assert abs(float(re.search(r"costs (\S+) bits per byte", card)[1])) < 0.02
    assert "litert" in cli("export", "zoo:shakespeare", "other", "--quantize", refused=True).err


# tests/inference/test_quick.py has the graph of every family.
@pytest.mark.parametrize("name", long_except(["rnn", "gru", "lstm", "mlp"], "lstm"))
def test_onnx_runtime_agrees(name):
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


@pytest.mark.long
def test_onnx_scales_the_mogrifiers_maps():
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


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(n, marks=pytest.mark.both_backends if n == "lstm" else pytest.mark.long)
        for n in NEURAL_RUNS
    ],
)
def test_the_keras_file_opens_and_has_stock_layers_where_keras_has_them(name, monkeypatch, capsys):
    tokens, logits, _ = tokens_and_logits(name)
    folder = zoo.load(STORED / name).export("out", "keras")
    import keras

    model = keras.saving.load_model(folder / "model.keras")
    is_stock = all(type(layer).__module__.startswith("keras.") for layer in model.operations)
    assert is_stock == (name in ("cbow", "mlp", "rnn", "gru", "lstm"))
    np.testing.assert_allclose(model(tokens), logits, atol=1e-4)
    if name == "transformer":
        monkeypatch.chdir(folder)
        capsys.readouterr()
        exec(Path("README.md").read_text().split("```")[1].removeprefix("python"), {})
        check_card(folder, capsys.readouterr().out, name)


def test_an_export_stands_for_its_run_but_holds_no_validation_text(stored, cli):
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

    def full_disk(manifest, draft):
        assert draft.parent in Path.cwd().rglob(".zoo-scratch-*")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Manifest, "write", full_disk)
    assert "No space" in export("gru", "out", "--force", refused=True).err
    assert {file.name: file.read_bytes() for file in Path("out").iterdir()} == before
    assert list(Path().rglob(".zoo-scratch-*")) == []
    assert "savedmodel" in cli("export", "bigram", "x", "--format", "onnx", refused=True).err
