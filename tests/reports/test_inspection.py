import csv
import html
import re
import warnings
from pathlib import Path

import numpy as np
import pytest

import zoo
from data_prep.tokenizers.words import WordTokenizer
from tests.helpers import AWKWARD, STORED, json_lines, source_of, story
from zoo import backend
from zoo.evaluation.scorer import token_nats
from zoo.reports import embeddings as embeddings_module
from zoo.reports import inspection_page, measurements, plots
from zoo.reports.embeddings import Embeddings
from zoo.reports.explorer import explorer_page, lay_out
from zoo.store.journal import Journal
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
    embeddings = Embeddings.of(source_of(Path("runs/gru")))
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
        plots.draw([plots.Panel("x", "y", curves, log_y=True)], "png")
    assert ">$x$</text>" in picture and ">_hidden</text>" in picture


@pytest.fixture
def no_korean_font(monkeypatch):
    """The paths of the fonts that are installed besides DejaVu Sans: none yet."""
    from matplotlib import font_manager

    installed = []
    fonts = [font for font in font_manager.fontManager.ttflist if font.name == "DejaVu Sans"]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", fonts)
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda *_, **__: installed)
    return installed


def test_a_korean_name_is_legible_without_a_korean_font(no_korean_font):
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        with plots.canvas(1, ["한글-1", "かな", "é"]) as (figure, _, shown):
            assert shown == {"한글-1": "hangeul-1", "かな": "kana", "é": "é"}
            assert "font that is not installed" in figure.get_supxlabel()
        picture = plots.draw([plots.Panel("x", "y", {"한글-1": ([1, 2], [1, 9])})], "svg")
    assert ">한글-1</text>" in picture.decode()


def test_a_font_installed_after_matplotlib_listed_them_is_used(no_korean_font):
    import matplotlib

    letter = "\U0001d400"
    with plots.canvas(1, [letter]) as (*_, before):
        no_korean_font.append(f"{matplotlib.get_data_path()}/fonts/ttf/STIXGeneral.ttf")
    with plots.canvas(1, [letter]) as (*_, after):
        assert before[letter] != after[letter] == letter


def test_neighbours_on_the_map_are_sought_in_the_whole_vocabulary(monkeypatch):
    monkeypatch.setattr(embeddings_module, "GRAPH_TOKENS", 50)
    embeddings = embeddings_of([f"w{i}" for i in range(200)])
    assert len(embeddings.graph[0]) == 50
    for token, nearest in enumerate(embeddings.graph[0]):
        expected = [label for label, _ in embeddings.neighbors([token], 10)]
        assert [embeddings.labels[i] for i in nearest] == expected


@pytest.mark.long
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

    model = zoo.RNN(hidden_size=4, activation="relu").build_model(5, 0, seed=0)
    layer = model.stack[0]
    layer.recurrent_kernel.assign(scale * np.eye(4, dtype="float32"))
    layer.bias.assign(np.ones(4, "float32"))  # keeps ReLU in its linear half
    norms = measurements.gradient_flow(model, np.array([0, 1, 2, 3, 4, 0, 1, 2, 3]))
    np.testing.assert_allclose(norms[1:] / norms[:-1], scale, rtol=1e-3)
    assert f">{scale:.2f}<" in inspection_page._singular_values(model.recurrent_matrices())


def test_gates_explain_the_hidden_vectors():
    model = source_of(STORED / "lstm").predictor().keras_model
    ids = np.array([1, 300, 7], np.int32)
    i, f, g, o = map(np.asarray, model.gate_activations(ids)["lstm_2"].values())
    cell = (i[0] * g[0] * f[1] + i[1] * g[1]) * f[2] + i[2] * g[2]
    features, _ = model.features(ids[None], model.initial_state(1))
    np.testing.assert_allclose(o[2] * np.tanh(cell), np.asarray(features)[0, -1], atol=1e-6)


def test_context_stops_helping_at_an_ngrams_order():
    run = source_of(STORED / "kneser-ney")
    losses = measurements.loss_by_context(run.predictor(), run.held_out("valid").ids)
    assert losses[1] > losses[3] == losses[64]


@pytest.mark.parametrize(("name", "sections"), [("bigram", 2), ("mlp", 3), ("lstm", 6)])
def test_inspect_reports_what_applies(stored, cli, name, sections):
    Path("awkward.txt").write_text(" ".join(AWKWARD) + "\n")
    cli("inspect", name, "--text", "awkward.txt", "--offline")
    page = Path("runs", name, "reports/inspect-awkward-txt.html").read_text()
    assert page.count("<h2>") == sections
    assert "</script>" not in page and "\x1b" not in page


def test_loss_against_context_is_a_mean_on_a_short_text():
    run = source_of(STORED / "bigram")
    predictor, ids = run.predictor(), run.held_out("valid").ids[:45]
    losses = measurements.loss_by_context(predictor, ids)
    assert list(losses) == [1, 2, 3, 4, 6, 8, 12]
    # A bigram reads one token, so every context gives the plain mean over the last 33 tokens.
    assert list(losses.values()) == pytest.approx(
        [token_nats(predictor, ids)[11:].mean() / np.log(2)] * 7
    )


@pytest.mark.long
@pytest.mark.parametrize(("text", "notes"), [("owl", 2), ("Bo sees the old owl .", 1)])
def test_a_text_too_short_for_a_plot_gets_a_note(stored, cli, text, notes):
    Path("short.txt").write_text(text)
    cli("inspect", "gru", "--text", "short.txt", "--output", "short.html")
    page = Path("short.html").read_text()
    assert page.count("too short") == notes and "tokens of context" not in page


def test_each_text_has_its_own_report_which_names_it(stored, cli):
    cli("inspect", "bigram", "--offline")
    own = Path("runs/bigram/reports/inspect.html").read_text()
    assert "<title>bigram on its validation text</title>" in own
    Path("<b>.csv").write_text("n,line\n1,Bo sees the old owl\n")
    for name in ("story.txt", "<b>.csv"):
        path = cli("inspect", "bigram", "--text", name, "--offline").out.removeprefix("Report: ")
        page = Path(path.strip()).read_text()
        assert f"<title>bigram on {html.escape(name)}</title>" in page and "<b>" not in page
    assert re.search(r"This report reads [^<]*line", page)
    assert Path("runs/bigram/reports/inspect.html").read_text() == own


def test_inspect_replaces_no_folder_and_no_file_of_the_users(stored, cli):
    assert "is a folder" in cli("inspect", "bigram", "--output", ".", refused=True).err
    cli("inspect", "bigram", "--output", "story.txt", refused=True)
    assert Path("story.txt").read_text("utf-8") == story()
    for _ in range(2):
        cli("inspect", "bigram", "--output", "pages/mine.html")


@pytest.mark.long
def test_captions_fit_the_model_and_its_training(stored, cli):
    journal = Run(Path("runs/gru")).journal_path
    journal.unlink()
    for step, share in ((10, 0.5), (40, 0.1)):
        Journal(journal).log(step, step, {"train/clipped": share, "train/grad_norm": 0.5})
    Path("short.txt").write_text("owl")
    for name in ("gru", "rnn"):
        cli("inspect", name, "--text", "short.txt", "--output", f"{name}.html")
    gated, plain = Path("gru.html").read_text(), Path("rnn.html").read_text()
    assert "on 8 of 40 steps" in gated and "mean can be under the limit" in gated
    assert "plain RNN" in plain and "plain RNN" not in gated


def test_retention_by_hand():
    gates = np.broadcast_to([0.5, 1.0, 0.9], (2, 9, 3)).copy()
    gates[0, 4, 1] = 0  # k of the 2 x (9 - k) stretches of k tokens cross it
    left = measurements.retention(gates)
    assert list(left) == [1, 2, 4]
    for k, shares in left.items():
        np.testing.assert_allclose(shares, [0.5**k, 1 - k / (2 * (9 - k)), 0.9**k])


@pytest.mark.long
def test_a_report_on_blocks_shows_how_fast_each_head_forgets(stored, cli):
    cli("inspect", "xlstm", "--output", "report.html")
    page = Path("report.html").read_text()
    for part in (
        "Gradient flow",
        "share left in mlstm_1",
        "share left in slstm_2",
        "slstm_2 output",
    ):
        assert part in page
    assert "singular" not in page
