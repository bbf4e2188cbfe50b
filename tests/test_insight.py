import csv
import warnings
from pathlib import Path

import numpy as np
import pytest

import zoo
from data_prep.tokenizers.words import WordTokenizer
from tests.helpers import AWKWARD, STORED, json_lines
from zoo import backend
from zoo.insight import plots, probes
from zoo.insight.embeddings import Embeddings
from zoo.insight.explorer import explorer_page, lay_out
from zoo.store.loading import load_predictor
from zoo.store.run import Run


def embeddings_of(words, width=8):
    tokenizer = WordTokenizer(["<eos>", "<unk>", *words])
    vectors = np.random.default_rng(0).normal(size=(tokenizer.vocab_size, width))
    return Embeddings(vectors.astype("float32"), tokenizer)


def test_neighbours_are_the_largest_cosines(stored, cli):
    model = zoo.load("gru")
    table = np.asarray(model.model.embedding.embeddings)
    cosines = table @ table[model.encode("cat")[1]] / np.linalg.norm(table, axis=1)
    cosines /= cosines.max()
    cat, _ = json_lines(cli("neighbors", "gru", "cat", "dog", "--json").out)
    assert [n["cosine"] for n in cat["neighbors"]] == pytest.approx(
        np.sort(cosines)[-2:-12:-1], abs=1e-5
    )
    assert cat["cosines"]["dog"] == pytest.approx(cosines[model.encode("dog")[1]], abs=1e-5)
    embeddings = Embeddings.of(Run(Path("runs/gru")))
    listed = [embeddings.labels[i] for i in embeddings.graph[0][model.encode("cat")[1]]]
    assert listed == [n["token"] for n in cat["neighbors"]]
    assert "tokens, so this is for the mean" in cli("neighbors", "lstm", "zebra").out
    assert "not in this run's vocabulary" in cli("neighbors", "gru", "zebra", refused=True).err
    assert "no embeddings" in cli("neighbors", "bigram", "a", refused=True).err


def test_awkward_tokens_keep_one_line_and_one_cell_in_every_file():
    embeddings = embeddings_of([*AWKWARD, "\t", "\n", " ", "\u2028"])
    embeddings.write_tables(Path(), word2vec=True)
    with open("tokens.tsv", encoding="utf-8") as file:
        cells = [cell for (cell,) in csv.reader(file, delimiter="\t")]
    assert cells[2:] == [
        *["</script><b>", "＂", "$x$", "[red]", "'=1+1", "\\x1b[31m", "한글"],
        *["\\t", "\\n", "␣", "\\u2028"],
    ]
    np.testing.assert_allclose(np.loadtxt("vectors.tsv"), embeddings.vectors, rtol=1e-5)
    header, *rows = (line.split() for line in Path("embeddings.txt").read_text().splitlines())
    assert header == ["13", "8"] and [len(row) for row in rows] == [9] * 13


def test_awkward_text_is_drawn_without_missing_glyphs_or_formulas():
    curves = {name: ([1, 2], [1, 9]) for name in [*AWKWARD, "$\\oops{$", "_hidden", "\U0010fffd"]}
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        picture = plots.draw([plots.Panel("x", "y", curves, log_y=True)], "svg").decode()
    assert "<!-- $x$ -->" in picture and "<!-- _hidden -->" in picture


def test_the_explorer_stays_small_at_33000_tokens():
    page = explorer_page(embeddings_of([f"longword{i}" for i in range(33_000)]), "big")
    assert len(page.encode()) < 5_000_000


def test_the_map_keeps_clusters_together():
    random = np.random.default_rng(0)
    clusters = np.arange(400) % 8
    vectors = random.normal(size=(8, 32))[clusters] + 0.5 * random.normal(size=(400, 32))
    embeddings = Embeddings(vectors.astype("float32"), None)
    places = lay_out(embeddings.directions, embeddings.graph[0])
    distances = np.linalg.norm(places[:, None] - places, axis=-1) + np.eye(400)
    assert (clusters[distances.argmin(axis=1)] == clusters).mean() > 0.95


@pytest.mark.both_backends
@pytest.mark.parametrize("scale", [0.5, 1.5])
def test_a_linear_rnns_gradient_follows_its_singular_value(scale):
    backend.start()
    from zoo.models.language_model import build_model

    model = build_model(zoo.RNN(hidden_size=4, activation="relu"), 5, 0, seed=0)
    layer = model.stack[0]
    layer.recurrent_kernel.assign(scale * np.eye(4, dtype="float32"))
    layer.bias.assign(np.ones(4, "float32"))  # keeps ReLU in its linear half
    norms = probes.gradient_flow(model, np.array([0, 1, 2, 3, 4, 0, 1, 2, 3]))
    np.testing.assert_allclose(norms[1:] / norms[:-1], scale, rtol=1e-3)
    assert probes.largest_singular_values(model) == {"rnn_1": {"hidden": pytest.approx(scale)}}


def test_gates_explain_the_hidden_vectors():
    model = load_predictor(Run(STORED / "lstm")).model
    ids = np.array([1, 300, 7], np.int32)
    i, f, g, o = probes.gate_activations(model, ids)["lstm_2"].values()
    cell = (i[0] * g[0] * f[1] + i[1] * g[1]) * f[2] + i[2] * g[2]
    features, _ = model.features(ids[None], model.initial_state(1))
    np.testing.assert_allclose(o[2] * np.tanh(cell), np.asarray(features)[0, -1], atol=1e-6)


def test_context_stops_helping_at_an_ngrams_order():
    run = Run(STORED / "kneser-ney")
    losses = probes.loss_by_context(load_predictor(run), run.held_out("valid").ids)
    assert losses[1] > losses[3] == losses[64]


@pytest.mark.parametrize(("name", "sections"), [("bigram", 2), ("mlp", 3), ("lstm", 6)])
def test_inspect_reports_what_applies(stored, cli, name, sections):
    Path("awkward.txt").write_text(" ".join(AWKWARD) + "\n")
    cli("inspect", name, "--text", "awkward.txt", "--offline")
    page = Path("runs", name, "reports/inspect.html").read_text()
    assert page.count("<h2>") == sections
    assert "</script>" not in page and "\x1b" not in page
