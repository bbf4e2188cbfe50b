"""Context mixing: its contexts against plain string code, and the layouts that it must follow."""

import re
from pathlib import Path

import numpy as np
import pytest

import zoo
from tests.helpers import STORED, find_run, source_of
from zoo.evaluation.scorer import token_nats
from zoo.experiments.auto import context_trials, networks
from zoo.families.mixture import arrays, settings
from zoo.families.mixture.context_mixing.contexts import CONTEXTS, keys_of
from zoo.families.mixture.context_mixing.text import LOOK_BACK, Text
from zoo.families.mixture.context_mixing.token_kinds import TokenKinds
from zoo.families.mixture.features import FIRST_FEATURES, GATE
from zoo.families.mixture.index import Index

QUIETLY = {"offline": True, "quiet": True}


def line(text, back=0):
    return text.split("\n")[-1 - back]


def ending(pattern, text):
    return re.search(rf"{pattern}\Z", text)[0]


def masked(text):
    return re.sub(r"\d+", "0", text)


def ended_words(text):
    return re.findall(r"\w+(?=\W)", text)


# What each context is, for the text up to a place.
BY_HAND = {
    "last_3": lambda text: text[-3:],
    "last_12": lambda text: text[-12:],
    "line": line,
    "column": lambda text: len(line(text)),
    "field": lambda text: ending(r"\S*", text),
    "word": lambda text: (ending(r"\w*", text), text[-1]),
    "two_words": lambda text: (ending(r"\w*", text), text[-1], ended_words(text)[-1]),
    "skipped_word": lambda text: (ending(r"\w*", text), text[-1], ended_words(text)[-2]),
    "like_line": lambda text: (masked(line(text)), len(ending(r"\d*", text))),
    "number_in_like_line": lambda text: (masked(line(text)), ending(r"\d*", text)),
    "like_two_lines": lambda text: (BY_HAND["like_line"](text), masked(line(text, 1))),
    "number_after_12": lambda text: (masked(text)[-12:], ending(r"\d*", text)),
    "word_in_its_place": lambda text: (len(re.findall(r"\W", line(text))), ending(r"\w*", text)),
    "above": lambda text: ((line(text, 1) + "\n" * 400)[len(line(text))], text[-1]),
}


@pytest.mark.parametrize("name", BY_HAND)
def test_two_places_have_one_key_just_where_they_have_one_context(name):
    pieces = ["ab", "a", "7", "42", " ", ",", "\n", "\n", "a phrase that recurs"]
    text = "".join(np.random.default_rng(0).choice(pieces, 500))
    kinds = TokenKinds.of([bytes([n]) for n in range(128)])
    now = np.arange(LOOK_BACK + 1, len(text))
    tokens = np.array([*text.encode()])
    keys = keys_of(Text(arrays, kinds, tokens, now), [name])[:, 0].tolist()
    contexts = [BY_HAND[name](text[at - 400 : at + 1]) for at in now]
    assert len({*keys}) == len({*contexts}) == len({*zip(keys, contexts, strict=True)}) < len(now)


def test_the_index_gives_the_latest_earlier_places_of_a_key():
    keys = np.random.default_rng(0).integers(5, size=60)
    index = Index.of(arrays, keys, np.arange(60))
    places, is_found = index.before(arrays, keys, np.arange(60), np.arange(4))
    for now in range(60):
        earlier = [at for at in range(now + 1, 60) if keys[at] == keys[now]]
        assert places[now][is_found[now]].tolist() == earlier[:4]


def log(lines):
    """Each line has three digits that are noise, and a status that follows from its first word."""
    random, second = np.random.default_rng(0), 100_000
    words = {"open": "ok", "close": "done", "read": "slow", "write": "full"}
    for _ in range(lines):
        word, second = random.choice([*words]), second + 1
        yield f"{second} {word} id={random.integers(100, 1000)} status={words[word]}\n"


@pytest.fixture
def few_steps(monkeypatch):
    monkeypatch.setattr(settings, "USUAL_CONTEXT_STEPS", 200)
    monkeypatch.setattr(context_trials, "_MOST_STEPS", 200)
    Path("app.log").write_text("".join(log(600)))


def test_a_log_gets_it_unasked_and_then_costs_little_more_than_its_noise(few_steps):
    keys = {"tokenizer.kind": "char", "data.documents": "stream", "model.gate_steps": 60}
    mixed = zoo.run("mixture", keys, text="app.log", **QUIETLY)
    plain = zoo.run("mixture", keys | {"model.context_steps": 0}, text="app.log", **QUIETLY)
    noise = 600 * np.log2(4 * 900) / Path("app.log").stat().st_size
    assert noise < mixed.metrics["valid/bpb"] < 1.2 * noise
    assert plain.metrics["valid/bpb"] > 1.4 * noise
    assert [*mixed.source.weights["mixer/contexts"]] == [*CONTEXTS]


def test_a_text_with_no_layout_does_not_get_it():
    letters = np.random.default_rng(0).choice([*"abcd"], 12_000)
    Path("noise.txt").write_text("".join(letters))
    keys = {"tokenizer.kind": "char", "model.gate_steps": 20}
    assert "mixer/index" not in zoo.run("mixture", keys, text="noise.txt", **QUIETLY).source.weights


def test_auto_reads_a_log_by_characters(few_steps, monkeypatch):
    monkeypatch.setattr(networks, "_FIRST_SHARE", 1)
    keys = {"train.minutes": 600, "data.documents": "stream"}
    winner = zoo.run("auto", keys, text="app.log", **QUIETLY).source.record
    assert (winner.tokenizer_kind, winner.overrides["model.context_steps"]) == ("char", 200)
    assert find_run("auto-1-counts-char").record.tokenizer_digest == winner.tokenizer_digest


def test_a_new_feature_is_one_function_and_leaves_stored_gates_as_they_were(monkeypatch):
    monkeypatch.setattr(GATE, "_functions", dict(GATE._functions))

    @GATE.of_the_context
    def last_token(xp, found):
        return [xp.floats(found.last_tokens[:, :1]) / 1000]

    keys = {"model.gate_steps": 5, "model.context_steps": 0}
    new = zoo.run("mixture", keys, text="story.txt", **QUIETLY).source
    assert [*new.weights["gate_features"]] == [*FIRST_FEATURES, "last_token"]
    old = source_of(STORED / "mixture")
    valid = old.held_out("valid")
    bits = token_nats(old.predictor(), valid.ids).sum() / np.log(2) / valid.bytes
    assert bits == pytest.approx(old.record.final_score(), rel=1e-4)
    assert old.recipe.model.context_steps == 0
