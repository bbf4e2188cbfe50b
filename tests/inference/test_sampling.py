"""Drawing text, and healing a prompt that ends inside a token."""

import random
import unicodedata
from pathlib import Path

import numpy as np
import pytest

import zoo
from data_prep.errors import UserError
from tests.helpers import STORED, json_lines, long_except, source_of, story
from zoo.inference.sampling import Sampling, draw_tokens, odds
from zoo.store.run import Run

P = np.array([0.1, 0.5, 0.15, 0.25])
ONE_OF_EACH_TOKENIZER = ["bigram", "rnn", "lstm", "cbow", "gru"]  # byte, char, bpe, unigram, word


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({}, P),
        ({"temperature": 0.5}, P**2),
        ({"temperature": 0}, [0, 1, 0, 0]),
        ({"temperature": 1e-300}, [0, 1, 0, 0]),
        ({"top_k": 2}, [0, 0.5, 0, 0.25]),
        ({"top_k": 99}, P),
        ({"top_p": 0.75}, [0, 0.5, 0, 0.25]),
        ({"top_p": 0.7501}, [0, 0.5, 0.15, 0.25]),
        ({"top_p": 1e-9}, [0, 1, 0, 0]),
        ({"top_p": 1}, P),
        ({"top_k": 2, "top_p": 0.6}, [0, 1, 0, 0]),
    ],
)
def test_cuts_fall_exactly(settings, weights):
    found = odds(np.log(P)[None].astype("float32"), Sampling(**settings))[0]
    np.testing.assert_allclose(found / found.sum(), np.divide(weights, np.sum(weights)), rtol=1e-6)


def test_draws_follow_the_models_distribution():
    model = source_of(STORED / "gru").text_model()
    prompt = model.prompt_ids("Ada")
    logits, _ = model.predictor.step(np.array([prompt], np.int32), model.predictor.initial_state(1))
    expected = np.exp(logits[0, -1]) / np.exp(logits[0, -1]).sum() * 20_000
    draws = [next(draw_tokens(model, "Ada", Sampling(samples=1000, seed=s))[1]) for s in range(20)]
    counts = np.bincount(np.concatenate(draws), minlength=len(expected))
    assert len(expected) == 22
    assert ((counts - expected) ** 2 / expected).sum() < 46.8  # chi-squared, 21 degrees, 99.9%


@pytest.mark.parametrize("name", long_except(ONE_OF_EACH_TOKENIZER, "bigram", "gru", "lstm"))
def test_any_prompt_is_continued_and_a_seed_repeats(name):
    model = zoo.load(STORED / name)
    for prompt in ("", "Привет 🙂", "Ada sees the " * 40):
        text = model.generate(prompt, tokens=12, seed=1)
        assert text.startswith(prompt) and len(text) > len(prompt)
        assert text == model.generate(prompt, tokens=12, seed=1)


def test_a_prompt_is_normalized_but_not_trimmed():
    model = zoo.load(STORED / "bigram")
    assert model.encode(unicodedata.normalize("NFD", "é \r\n ")) == [10, *"é \n ".encode()]


def test_generate_from_the_shell(stored, cli):
    samples = json_lines(
        cli("generate", "kneser-ney", "--samples", 5, "--stop-at-end", "--json").out
    )
    assert len({sample["text"] for sample in samples}) > 1
    assert not any("\n" in sample["text"] for sample in samples)
    hot = ["generate", "kneser-ney", "--temperature", 99, "--seed", 0]
    assert "<unk>" in cli(*hot).out and "<unk>" not in cli(*hot, "--no-unk").out
    assert cli(*hot).out == json_lines(cli(*hot, "--json").out)[0]["text"] + "\n"
    asked = ["generate", "kneser-ney", "--prompt", "Bo sees"]
    assert json_lines(cli(*asked, "--next", "--json").out)[0]["token"] == "the"
    assert cli(*asked, "--greedy", "--tokens", 1).out == "Bo sees the\n"
    assert "\x1b" not in cli("generate", "bigram", "--temperature", 99, "--tokens", 3000).out
    assert "top_p" in cli("generate", "bigram", "--top-p", 2, refused=True).err


def captain(kind="bpe", **settings):
    """A counted model of a text whose every line begins "Captain Marlowe says"."""
    lines = story().splitlines(keepends=True)
    Path("captain.txt").write_text("".join(f"Captain Marlowe says {x}" for x in lines), "utf-8")
    settings = settings or {"tokenizer.kind": kind}
    return zoo.run("kneser-ney", settings, text="captain.txt", offline=True, quiet=True)


def foreign_tokenizer():
    """The setting for a tokenizer that was trained with SentencePiece's defaults.

    Those put a space before a line, and drop one after it.
    """
    import sentencepiece

    lines = (f"Captain Marlowe says {line}" for line in story().splitlines())
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=lines,
        model_prefix="own",
        vocab_size=90,
        model_type="bpe",
        minloglevel=3,
    )
    return {"tokenizer.file": "own.model"}


@pytest.mark.parametrize("kind", ["bpe", "unigram", "word", "char", "foreign"])
def test_a_prompt_may_end_anywhere(kind):
    settings = foreign_tokenizer() if kind == "foreign" else {}
    model = captain(kind, **settings)
    opening = "Captain Marlowe says"
    for end in range(1, len(opening)):
        assert model.generate(opening[:end], tokens=20, temperature=0).startswith(opening), end
        assert sum(p for _, p in model.next_tokens(opening[:end], 10**6)) == pytest.approx(1)


def test_an_unlikely_token_is_not_shown_as_impossible(cli):
    captain()
    asked = ["generate", "latest", "--prompt", "Captain Marlowe", "--next", "--top-k", 1000]
    exact = [row["probability"] for row in json_lines(cli(*asked, "--json").out)]
    shown = [line.split()[1] for line in cli(*asked).out.splitlines()[1:]]
    assert float(shown[0]) == pytest.approx(exact[0], abs=5e-5)
    assert 0 < exact[-1] < 1e-5
    assert shown[-1] == "<0.0001"


@pytest.mark.long
def test_healing_from_the_shell_and_the_server(cli):
    model = captain()
    asked = ["generate", "latest", "--prompt", "Captain "]
    assert cli(*asked, "--greedy", "--tokens", 2).out == "Captain Marlowe says\n"
    assert cli(*asked, "--tokens", 0).out == "Captain \n"
    assert cli(*asked, "--next").out.splitlines()[1].split()[::2] == ["␣Marlowe", "␣"]
    first = json_lines(cli(*asked[:3], "Captain Marl", "--next", "--json").out)[0]
    assert (first["token"], first["replaces"]) == (" Marlowe", " Marl")
    from zoo.serving.service import Service

    answers = Service(model.export("saved")).answer(["Captain M"], {"temperature": 0, "tokens": 1})
    assert answers == [{"text": "Captain Marlowe"}]


@pytest.mark.long
def test_a_saved_model_completes_a_word_as_we_do():
    model = captain("word")
    folder = model.export("saved")
    import tensorflow as tf

    saved = tf.saved_model.load(str(folder))
    assert saved.generate("Captain Marl", 2, 0.0, 0).numpy() == b"Captain Marlowe says"
    for prompt in ("", "Capt", "Captain ", "a 고", "a\nCa", "Marl ", "Captain xyz", "the a", "<un"):
        for length in (0, 3):
            found = saved.generate(prompt, length, 0.0, 0).numpy().decode()
            assert found == model.generate(prompt, tokens=length, temperature=0)


def test_each_cut_of_a_prompt_weighs_what_the_model_gives_its_tokens():
    model, prompt = zoo.load(STORED / "lstm"), "Ada sees the red cat and Bo " * 12 + "f"
    text_model, expected = source_of(STORED / "lstm").text_model(), {}
    predictor, tokenizer = text_model.predictor, text_model.tokenizer
    for cut in range(len(prompt) - 2, len(prompt) + 1):
        ids, rest = np.array(model.encode(prompt[:cut]), np.int32), prompt[cut:].encode()
        logits = predictor.step(ids[None], predictor.initial_state(1))[0][0].astype(float)
        p = np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)
        before = p[np.arange(len(ids) - 1), ids[1:]].prod()
        for token, spelling in enumerate(tokenizer.spellings):
            if spelling.startswith(rest) and spelling != rest:
                label = tokenizer.label(token)
                expected[label] = expected.get(label, 0) + before * p[-1, token]
    total = sum(expected.values())
    for token, share in model.next_tokens(prompt, 40):
        assert share == pytest.approx(expected[token] / total, rel=1e-3)


def test_samples_that_begin_at_different_cuts_each_spell_whole_words(cli):
    captain()
    words, draw = {*Path("captain.txt").read_text("utf-8").split()}, random.Random(0)
    for line in draw.sample(story().splitlines(), 8):
        prompt = f"Captain Marlowe says {line[: draw.randrange(len(line))]}"
        asked = ["--prompt", prompt, "--samples", 8, "--tokens", 3, "--top-p", 0.8, "--seed", 0]
        for sample in json_lines(cli("generate", "latest", *asked, "--json").out):
            assert set(sample["text"].split()[:-1]) <= words


def test_each_of_a_runs_samples_has_its_own_seed():
    # A unigram ignores its prompt, so only the seed can tell its samples apart.
    settings = {"tokenizer.kind": "char", "model.order": 1}
    model = zoo.run("kneser-ney", settings, text="story.txt", offline=True, quiet=True)
    samples = [sample["continuation"] for sample in Run(model.folder).record.samples]
    assert len(set(samples)) == len(samples) == 3


@pytest.mark.parametrize("value", [float("nan"), None, 7, b"cat", ["cat", 1.5]])
def test_what_is_not_a_string_is_refused_in_one_line(value):
    model = zoo.load(STORED / "gru")
    for call in (model.score, model.generate, model.next_tokens, model.neighbors, model.encode):
        for given in (value, [value]):
            with pytest.raises(UserError, match="must be a string"):
                call(given)
    for call in (model.next_tokens, model.neighbors):
        with pytest.raises(UserError, match="count cannot be"):
            call("cat", -1 if value == 7 else value)
