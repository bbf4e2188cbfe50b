import unicodedata

import numpy as np
import pytest

import zoo
from tests.helpers import STORED, STORED_RUNS, json_lines
from zoo.serving.sampling import Sampling, draw_tokens, probabilities
from zoo.store.loading import load_text_model
from zoo.store.run import Run

P = np.array([0.1, 0.5, 0.15, 0.25])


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
    found = probabilities(np.log(P)[None].astype("float32"), Sampling(**settings))[0]
    np.testing.assert_allclose(found, np.divide(weights, np.sum(weights)), rtol=1e-6)


def test_draws_follow_the_models_distribution():
    model = load_text_model(Run(STORED / "gru"))
    prompt = model.prompt_ids("Ada")
    logits, _ = model.predictor.step(np.array([prompt], np.int32), model.predictor.initial_state(1))
    expected = np.exp(logits[0, -1]) / np.exp(logits[0, -1]).sum() * 20_000
    draws = [next(draw_tokens(model, prompt, Sampling(samples=1000, seed=s))) for s in range(20)]
    counts = np.bincount(np.concatenate(draws), minlength=len(expected))
    assert len(expected) == 22
    assert ((counts - expected) ** 2 / expected).sum() < 46.8  # chi-squared, 21 degrees, 99.9%


@pytest.mark.parametrize("name", STORED_RUNS)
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
