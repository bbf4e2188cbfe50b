"""The sampled softmax, against the exact loss and its gradient."""

from pathlib import Path

import numpy as np
import pytest

import zoo
from tests.helpers import small, tiny
from tests.training.test_training import curve
from zoo import backend
from zoo.contract import log_softmax
from zoo.training.neural.softmax_candidates import Candidates

SIZE = 600
COUNTS = np.random.default_rng(0).permutation(20_000 // np.arange(1, SIZE + 1) - 33)
SAMPLED = {"train.softmax": "sampled", "train.softmax_draws": 32, "train.log_every": 1}


def test_over_all_offsets_every_token_is_stood_for_once():
    candidates, totals = Candidates.of(COUNTS, 64), np.zeros(SIZE)
    for offset in (np.arange(20_000) + 0.5) / 20_000:
        ids, log_weights = candidates.at(offset)
        totals += np.bincount(ids, np.exp(log_weights), SIZE) / 20_000
    assert COUNTS.min() == 0 and len(ids) == 256 + 64
    np.testing.assert_allclose(totals, 1, rtol=0.02)


@pytest.mark.both_backends
@pytest.mark.parametrize(
    "settings",
    [small("gru"), small("rnn", tied=False), small("mlp", direct=True)],
    ids=["tied", "untied", "direct"],
)
def test_against_the_exact_gradient(settings):
    model = settings.changed({"init": "uniform", "init_scale": 0.5}).build_model(SIZE, 0, seed=0)
    import keras
    from keras import ops

    head, random = model.head, np.random.default_rng(0)
    head.bias.assign(np.log(COUNTS + 0.5).astype("float32"))
    width = head.size + (0 if head.direct is None else head.direct.shape[0])
    features = ops.array(random.normal(size=(40, width)).astype("float32"))
    targets = ops.array(random.choice(SIZE, 40, p=COUNTS / COUNTS.sum()).astype("int32"))

    def value_and_gradient(loss, *arguments):
        def at(arrays):
            with keras.StatelessScope(list(zip(model.weights, arrays[1:], strict=True))):
                return (loss(arrays[0], targets, *arguments),) * 2

        arrays = [features, *map(ops.array, model.get_weights())]
        gradients, value = backend.gradient_with_aux(at, arrays)
        return np.concatenate([[value], *(np.ravel(backend.dense(g)) for g in gradients)])

    def plain(x, targets):
        return ops.mean(ops.sparse_categorical_crossentropy(targets, head(x), from_logits=True))

    exact = value_and_gradient(plain)
    by_hand = -log_softmax(np.asarray(head(features)))[np.arange(40), targets].mean()
    assert exact[0] == pytest.approx(by_hand, rel=1e-5)
    everything = ops.arange(SIZE, dtype="int32"), ops.zeros((SIZE,))
    np.testing.assert_allclose(value_and_gradient(head.sampled_loss, *everything), exact, atol=1e-5)
    draws = (Candidates.of(COUNTS, 64).at(offset) for offset in np.arange(0.025, 1, 0.05))
    found = np.array([value_and_gradient(head.sampled_loss, *map(ops.array, d)) for d in draws])
    errors = np.linalg.norm([found[0], found.mean(0)] - exact, axis=1) / np.linalg.norm(exact[1:])
    assert errors[1] < 0.01 < errors[0] < 0.2


@pytest.fixture
def wordy():
    words = np.random.default_rng(0).choice(SIZE, (300, 10))
    Path("story.txt").write_text("".join(" ".join(f"w{w}" for w in line) + "\n" for line in words))


@pytest.mark.long
@pytest.mark.both_backends
def test_it_resumes_bit_for_bit_splits_like_one_batch_and_scores_exactly(wordy):
    shared = SAMPLED | {"train.schedule": "constant", "model.dropout": 0}
    whole = tiny(overrides=shared)
    cut = tiny(overrides=shared | {"train.max_steps": 5})
    cut = zoo.resume(cut, {"train.max_steps": 12}, offline=True, quiet=True)
    assert curve(cut, "train/loss") == curve(whole, "train/loss")
    parts = tiny(overrides=shared | {"train.accumulate": 2})
    assert curve(parts, "train/loss") == pytest.approx(curve(whole, "train/loss"), rel=1e-4)
    ids = np.array([whole.encode("w1 w2 w3")], np.int32)
    logits = np.asarray(whole.model(ids, whole.model.initial_state(1))[0])[0]
    exact = log_softmax(logits)[np.arange(4), np.roll(ids[0], -1)].sum()
    assert whole.score("w1 w2 w3").log_probability == pytest.approx(exact, rel=1e-5)


@pytest.mark.long
def test_the_run_says_that_its_training_figure_is_an_estimate(wordy, capsys):
    run = tiny(overrides=SAMPLED | {"train.max_steps": 1}, quiet=False)
    assert "is an estimate" in capsys.readouterr().err
    assert "sampled softmax" in (run.folder / "run.json").read_text()
    tiny(overrides={"train.softmax": "sampled", "train.max_steps": 1}, quiet=False)
    assert "the softmax is full" in capsys.readouterr().err
