"""Surprisal by word, contexts and prefixes, suggested words, and the folding word tokenizer."""

import itertools
import math
import random
import unicodedata
from pathlib import Path

import numpy as np
import pytest

import zoo
from data_prep.tokenizers.words import Folding, WordTokenizer
from tests.helpers import STORED, json_lines, long_except, source_of, story, tiny
from zoo.contract import log_softmax

KINDS = ["bigram", "rnn", "lstm", "cbow", "kneser-ney"]  # byte, char, bpe, unigram, word


def bits(line):
    return [word.surprisal for word in line.by_word]


@pytest.mark.parametrize("name", KINDS[:4])
def test_surprisal_is_the_formula_worked_by_hand(name):
    model, words = source_of(STORED / name).text_model(), ["Zoé", " sees", "  the", " 고래."]
    parts = [model.tokenizer.encode(word) for word in words]
    ids = np.array([[model.boundary_id, *itertools.chain(*parts)]], np.int32)
    p = np.exp(log_softmax(model.predictor.step(ids, model.predictor.initial_state(1))[0][0]))
    spaced = np.array([spelling[:1] in b" \t\n\r\v\f" for spelling in model.tokenizer.spellings])
    ends = p[0, list({model.boundary_id, model.tokenizer.end_id})].sum()
    expected, at = [], 0
    for part in parts:
        before = p[at, spaced].sum() if at else p[0, ~spaced].sum() + ends
        own = p[np.arange(at, at := at + len(part)), part].prod(dtype=float)
        expected.append(-math.log2(own * p[at, spaced].sum() / before))
    line = zoo.load(STORED / name).score("".join(words), by_word=True)
    assert bits(line) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("kind", long_except(["byte", "char", "bpe", "unigram", "word"], "word"))
def test_the_probabilities_of_all_words_sum_to_at_most_one(kind):
    draw = random.Random(kind)
    spellings = [["".join(p) for p in itertools.product("ab", repeat=n)] for n in range(1, 10)]
    lines = (" ".join(draw.choices(sum(spellings[:3], []), k=30)) + "\n" for _ in range(300))
    Path("ab.txt").write_text("".join(lines))
    settings = {"tokenizer.kind": kind, "tokenizer.vocab_size": 268, "model.order": 3}
    model = zoo.run("kneser-ney", settings, text="ab.txt", offline=True)
    words = sum(spellings[:3] if kind == "word" else spellings, [])
    for context in ["", *(" ".join(draw.choices(spellings[1], k=k)) for k in (1, 2, 5))]:
        scores = model.score(words, context=context, by_word=True)
        assert 0.8 < sum(2 ** -bits(line)[0] for line in scores) <= 1 + 1e-5
    if kind != "word":  # without the correction, "a" also pays for "ab"
        assert sum(math.exp(-one.nats) for one in model.score(words, end=False)) > 1.2


@pytest.mark.parametrize("name", KINDS)
def test_a_context_and_a_prefix_divide_a_sentences_score(name):
    model = zoo.load(STORED / name)
    whole = model.score("Bo sees the red cat .", by_word=True)
    plain = model.score("Bo sees the red cat .")
    start = model.score("Bo sees the", end=False)
    for by_word in (False, True):
        rest = model.score("red cat .", context="Bo sees the", by_word=by_word)
        assert start.nats + rest.nats == pytest.approx(plain.nats, 1e-5)
        assert (start.tokens + rest.tokens, start.bytes + rest.bytes) == (plain.tokens, 22)
    assert whole.nats == pytest.approx(plain.nats, 1e-5)
    assert bits(rest) == pytest.approx(bits(whole)[3:], abs=1e-4)
    assert model.score("", end=False).nats == 0 and model.score("", by_word=True).by_word == []


def test_words_come_back_as_they_were_typed():
    typed = ["Bo", unicodedata.normalize("NFD", "Zoé"), "a\u00a0b", "🙂,", "cat"]
    for name, unknown in (("lstm", [0, 0, 0, 0, 0]), ("gru", [0, 0, 1, 1, 0])):
        words = zoo.load(STORED / name).score("  " + " \t".join(typed), by_word=True).by_word
        assert [(w.position, w.word, w.unknown) for w in words] == [
            *zip(range(1, 6), typed, unknown, strict=True)
        ]


@pytest.mark.parametrize("kind", ["char", "bpe", "word"])
def test_suggested_words_have_the_probabilities_that_scoring_gives(kind):
    settings = {"tokenizer.kind": kind, "tokenizer.vocab_size": 290, "model.order": 6}
    model = zoo.run("kneser-ney", settings, text="story.txt", offline=True)
    found = dict(model.next_words("Bo sees the red ", 5))
    assert found.keys() == {"cat", "dog", "fox", "owl", "고래"}
    scores = model.score(found, context="Bo sees the red", by_word=True)
    assert [*found.values()] == pytest.approx([2 ** -bits(line)[0] for line in scores], rel=0.02)
    completed = dict(model.next_words("Bo f", 2))
    assert completed.keys() == {"finds", "feeds"} and 0.9 < sum(completed.values()) <= 1
    assert {word for word, _ in model.next_words("", 4)} == {"Ada", "Bo", "Cy", "Zoé"}


def test_words_from_the_shell(stored, cli):
    out = cli("generate", "gru", "--prompt", "Bo f", "--next", "--words", "--json").out
    assert {(one["word"], one["replaces"]) for one in json_lines(out)} == {
        ("finds", "f"),
        ("fox", "f"),
        ("feeds", "f"),
    }


def test_folding_leaves_a_words_insides_alone():
    text = "“Don't,” said Mr. <unk>--a well-known 3.14… (ÉTÉ)\n"
    tokenizer = WordTokenizer.train([text.encode()], None, False, Folding(True, True))
    expected = "“ don't , ” said mr . <unk> -- a well-known 3.14 … ( été ) <eos>"
    assert list(map(tokenizer.label, tokenizer.encode(text))) == expected.split()


@pytest.mark.long
@pytest.mark.parametrize("key", ["tokenizer.fold_case", "tokenizer.split_punctuation"])
def test_a_folded_run_is_lossy_with_no_unknown_word(key, cli):
    Path("story.txt").write_text(story().replace(" .", "."), "utf-8")
    plain = zoo.run("bigram", {"tokenizer.kind": "word"}, text="story.txt", offline=True)
    folded = tiny(overrides={key: True})
    assert "valid/bpb" in plain.metrics and "valid/bpb" not in folded.metrics
    assert folded.metrics["valid/unknown_rate"] == 0 and "valid/latest_bpb" not in folded.history
    assert zoo.runs()["group"].nunique() == 2 and "folded" in cli("eval", folded.name).out
    line = zoo.load(folded.name).score("BO sees, a cat.", by_word=True)
    assert [(w.word, w.unknown) for w in line.by_word][::3] == [
        ("BO", "split" in key),
        ("cat.", False),
    ]
    assert "tokenizer.kind=word" in cli("run", "lstm", f"{key}=true", refused=True).err
