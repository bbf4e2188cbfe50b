from collections import Counter, defaultdict

import numpy as np
import pytest

import zoo
from data_prep.progress import Progress
from tests.helpers import data_path
from zoo.evaluation.scorer import token_nats
from zoo.models import discounting
from zoo.training import counting


def text(seed, size, vocabulary):
    ids = np.minimum(np.random.default_rng(seed).geometric(0.25, size) - 1, vocabulary - 1)
    return np.append(0, ids)


def fitted(settings, train, valid, vocabulary, is_stream=False):
    return counting.fit_ngram(settings, train, valid, vocabulary, is_stream, Progress())


def grams(ids, order):
    """Each token with its context, which stops at the boundary, 0."""
    context = (0,)
    for token in ids[1:].tolist():
        yield (*context[max(len(context) - order + 1, 0) :], token)
        context = (*context, token) if token else (0,)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("smoothing", ["add-alpha", "kneser-ney"])
def test_every_context_sums_to_one_and_steps_agree(smoothing, seed):
    order, vocabulary = seed % 6 + 1, 3 + seed
    train, valid = text(seed, 5 + 40 * seed**2, vocabulary - 1), text(99, 60, vocabulary)
    settings = zoo.NGram(order=order, smoothing=smoothing)
    model, _ = fitted(settings, train, valid, vocabulary, is_stream=seed > 5)
    state, stepped = model.initial_state(1), []
    for token, target in zip(valid, valid[1:], strict=False):
        logits, state = model.step(np.array([[token]]), state)
        assert np.exp(logits).sum() == pytest.approx(1, abs=1e-5)
        stepped.append(-logits[0, 0, target])
    np.testing.assert_allclose(token_nats(model, valid), stepped, atol=1e-5)


def test_add_alpha_by_hand_and_in_chunks(monkeypatch):
    monkeypatch.setattr(counting, "CHUNK_TOKENS", 301)
    train, valid = text(0, 2000, 20), text(1, 300, 20)
    seen = Counter(grams(train, 3))
    contexts = Counter(gram[:-1] for gram in grams(train, 3))
    model, figures = fitted(zoo.NGram(order=3, smoothing="add-alpha", alpha=0.1), train, valid, 20)
    expected = [(seen[g] + 0.1) / (contexts[g[:-1]] + 0.1 * 20) for g in grams(valid, 3)]
    np.testing.assert_allclose(np.exp(-token_nats(model, valid)), expected, rtol=1e-5)
    unseen = np.mean([g[:-1] not in contexts for g in grams(valid, 3)])
    assert figures["ngram/unseen_contexts_3"] == pytest.approx(unseen) and unseen > 0


def test_alpha_is_the_best_on_validation():
    train, valid = text(0, 500, 20), text(1, 500, 20)

    def nats(alpha):
        model, _ = fitted(zoo.NGram(smoothing="add-alpha", alpha=alpha), train, valid, 20)
        return token_nats(model, valid).sum()

    assert nats(None) <= min(map(nats, (0.001, 0.01, 0.1, 1)))


def test_kneser_ney_by_hand(monkeypatch):
    monkeypatch.setattr(discounting, "_discounts", lambda _: np.array([0, 0.5, 1, 1.5]))
    train, valid = text(0, 800, 12), text(1, 200, 12)
    counts = Counter(grams(train, 3))
    for length in (3, 2):
        counts.update(gram[1:] for gram in list(counts) if len(gram) == length)
    after = defaultdict(dict)
    for gram, count in counts.items():
        after[gram[:-1]][gram[-1]] = count

    def p(gram):
        lower, followers = p(gram[1:]) if len(gram) > 1 else 1 / 12, after[gram[:-1]]
        kept = {word: count - min(count, 3) / 2 for word, count in followers.items()}
        total = sum(followers.values())
        return (
            (kept.get(gram[-1], 0) + (total - sum(kept.values())) * lower) / total
            if total
            else lower
        )

    model, _ = fitted(zoo.NGram(order=3), train, valid, 12)
    expected = [p(gram) for gram in grams(valid, 3)]
    np.testing.assert_allclose(np.exp(-token_nats(model, valid)), expected, rtol=1e-5)


def test_the_published_five_gram(cli):
    data_path("ptb")
    assert "Reproduced" in cli("run", "ptb-kn5", "--offline").out
    assert zoo.load("latest").metrics["test/perplexity"] == pytest.approx(141.19, abs=0.01)
    assert "eproduced" not in cli("run", "ptb-kn5", "model.order=2", "--offline").out
