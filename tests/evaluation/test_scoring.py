import math
import tracemalloc
import unicodedata
from pathlib import Path

import numpy as np
import pytest

import zoo
from data_prep.tokens import Stream
from tests.helpers import (
    ROOT,
    STORED,
    STORED_RUNS,
    data_path,
    json_lines,
    long_except,
    python,
    source_of,
    story,
    users_environment,
)
from zoo import backend
from zoo.contract import Predictor
from zoo.evaluation.lines import score_lines
from zoo.evaluation.scorer import score, token_nats
from zoo.text_model import TextModel


class Echo(Predictor):
    """Its loss for a target is that target, so the scorer's bookkeeping shows."""

    def initial_state(self, batch_size):
        return None

    def step(self, tokens, state):
        raise NotImplementedError

    def nats(self, tokens, targets, state):
        return targets.astype(float), state


@pytest.mark.parametrize("rows", [1, 2, 7, 32])
@pytest.mark.parametrize("size", [1, 1024, 1025, 20_011])
def test_every_token_is_scored_once(size, rows):
    np.testing.assert_array_equal(
        token_nats(Echo(), np.arange(size + 1), rows), np.arange(1, size + 1)
    )


@pytest.mark.long
def test_the_books_weights_give_the_books_perplexity():
    data_path("book-lstm.npz"), data_path("ptb")
    code = "from tests.evaluation.test_scoring import check_the_books_weights as check; check()"
    python(code, env=users_environment() | {"PYTHONPATH": str(ROOT)})


def check_the_books_weights():
    book = np.load(data_path("book-lstm.npz"))
    text = data_path("ptb/ptb.test.txt").read_text()
    index = {word: i for i, word in enumerate(book["vocabulary"].tolist())}
    ids = np.array([index[word] for word in ("\n" + text).replace("\n", " <eos> ").split()])
    backend.start()
    from zoo.layers.language_model import NeuralPredictor

    model = zoo.recipe("ptb-lstm").model.build_model(10_000, index["<eos>"], seed=0)
    names = ["embedding", "kernel", "recurrent_kernel", "bias", "output_kernel", "output_bias"]
    model.set_weights([book[name].astype("float32") for name in names])
    predictor, stream = NeuralPredictor(model), Stream(ids, len(text), 0)
    exact = score(predictor, stream, rows=1)
    assert (exact.tokens, model.count_params()) == (82_430, 2_090_400)
    assert exact.perplexity == pytest.approx(135.844, abs=0.02)
    assert exact.bpb == pytest.approx(1.29812, abs=1e-4)
    assert score(predictor, stream, rows=32).perplexity == pytest.approx(exact.perplexity, rel=1e-3)


def test_eval_gives_the_runs_own_figures_and_their_parts(stored, cli):
    (result,) = json_lines(cli("eval", "gru", "--json").out)
    assert result["method"] == "static"
    assert result["perplexity"] == pytest.approx(math.exp(result["nats"] / result["tokens"]))
    assert result["bpb"] == pytest.approx(result["nats"] / math.log(2) / result["bytes"])
    assert result["bpb"] == pytest.approx(zoo.load("gru").metrics["valid/bpb"], rel=1e-5)
    (whole,) = json_lines(cli("eval", "gru", "story.txt", "--json").out)
    assert (whole["bytes"], whole["tokens"]) == (len(story().encode()), len(story().split()) + 300)


@pytest.mark.parametrize("command", ["eval", "score"])
def test_scored_text_is_cleaned_as_training_text_was(stored, cli, command):
    unclean = "\ufeff" + unicodedata.normalize("NFD", story(9)).replace("\n", "  \r\n") + "\r\n"
    outputs = []
    for text in (story(9), unclean):
        Path("a.txt").write_bytes(text.encode())
        outputs.append(cli(command, "bigram", "a.txt", "--json").out)
    assert outputs[0] == outputs[1]


@pytest.mark.parametrize("name", long_except(STORED_RUNS, "bigram", "kneser-ney", "gru", "lstm"))
def test_a_lines_score_is_its_own(name):
    model = zoo.load(STORED / name)
    lines = [*story(40, seed=3).splitlines(), "", "owl", "Привет", "a cat " * 400]
    together = model.score(lines)
    assert [line.text for line in together] == [line.strip() for line in lines]
    assert model.score(lines[::-1])[::-1] == together
    assert model.score(lines[7]) == together[7]
    Path("one.txt").write_text(lines[7])
    assert model.evaluate("one.txt").nats == pytest.approx(together[7].nats, rel=1e-5)
    assert together[7].bytes == len(lines[7].encode()) + 1


@pytest.mark.parametrize("name", ["bigram", "kneser-ney", "lstm", "mlp"])
@pytest.mark.parametrize("odd", ["the owl", "a <eos> cat", "zebra \u2581", "Bo\nsees\n\nthe"])
def test_lines_tokenized_together_keep_their_own_tokens(name, odd):
    run = source_of(STORED / name)
    model = TextModel(Echo(), run.tokenizer, run.card.reading)
    lines = ["", *story(3).splitlines(), odd, "", "Bo sees"]
    assert list(score_lines(model, lines)) == [next(score_lines(model, [x])) for x in lines]
    assert not list(score_lines(model, []))


@pytest.mark.parametrize("name", ["kneser-ney", "gru"])
@pytest.mark.parametrize("words", long_except([40, 520, 1030, 20_000], 40, 520))
def test_the_work_follows_the_text_whatever_its_line_lengths(name, words, monkeypatch):
    model, sizes = source_of(STORED / name).text_model(), []
    nats = model.predictor.nats
    monkeypatch.setattr(model.predictor, "nats", lambda *a: sizes.append(a[0].size) or nats(*a))
    lines = list(score_lines(model, ["cat " * words] * (20_000 // words)))
    assert sum(sizes) < 1.5 * sum(line.tokens for line in lines)
    assert min(sizes) >= 256
    exact = token_nats(model.predictor, np.array([*model.prompt_ids("cat " * words), 0]), 1)
    assert lines[0].nats == pytest.approx(exact.sum(dtype=float), rel=1e-5)


def test_a_long_line_takes_a_few_bytes_a_token(stored, cli):
    Path("long.txt").write_text("Bo sees a cat . " * 125_000)
    cli("score", "bigram", "story.txt", "--json")  # so that imports are not measured
    tracemalloc.start()
    (line,) = json_lines(cli("score", "bigram", "long.txt", "--json").out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert line["tokens"] == 2_000_000 and peak < 30 * line["tokens"]


def test_long_lines_are_not_read_far_ahead():
    lines = iter(["a" * 300_000] * 50)
    next(score_lines(source_of(STORED / "bigram").text_model(), lines))
    assert len(list(lines)) > 40


def test_score_keeps_order_blank_lines_and_records(stored, cli):
    Path("a.txt").write_text("Bo sees\n\nthe \x1b[31mowl\n")
    lines = json_lines(cli("score", "gru", "a.txt", "--json", "--by-token").out)
    assert [line["text"] for line in lines] == ["Bo sees", "", "the \x1b[31mowl"]
    assert [t["token"] for t in lines[0]["by_token"]] == ["Bo", "sees", "<eos>"]
    total = sum(t["log_probability"] for t in lines[0]["by_token"])
    assert lines[0]["log_probability"] == pytest.approx(total)
    assert "bpb" in lines[0] and "bpb" not in lines[2]
    assert "the \\x1b[31mowl" in cli("score", "gru", "a.txt").out
    Path("a.csv").write_text("n,text\n1,Bo sees\n")
    assert json_lines(cli("score", "gru", "a.csv", "--json").out)[0]["bpb"] == lines[0]["bpb"]
