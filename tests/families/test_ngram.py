"""Counted models against their formulas by hand, and their limits."""

from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest

import zoo
from data_prep.errors import UserError
from data_prep.progress import Progress
from tests.helpers import data_path, json_lines
from zoo.evaluation.scorer import token_nats
from zoo.families.ngram import counting, discounting
from zoo.families.ngram import model as ngram
from zoo.families.ngram.model import NGramModel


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
        if not total:
            return lower
        return (kept.get(gram[-1], 0) + (total - sum(kept.values())) * lower) / total

    model, _ = fitted(zoo.NGram(order=3), train, valid, 12)
    expected = [p(gram) for gram in grams(valid, 3)]
    np.testing.assert_allclose(np.exp(-token_nats(model, valid)), expected, rtol=1e-5)


@pytest.mark.parametrize("order", [3, 4, 12])
def test_a_streams_first_tokens_go_by_plain_counts_by_hand(order, monkeypatch):
    monkeypatch.setattr(discounting, "_discounts", lambda _: np.array([0, 0.5, 1, 1.5]))
    monkeypatch.setattr(counting, "CHUNK_TOKENS", 301)
    train, valid = [*text(0, 1500, 6).tolist(), *[1] * order], text(1, 40, 6).tolist()
    plain = Counter(
        tuple(train[at : at + n]) for n in range(2, order + 1) for at in range(len(train) - n + 1)
    )
    predecessors = Counter(gram[1:] for gram in plain)

    def p(gram, counts):
        lower = p(gram[1:], predecessors) if len(gram) > 1 else 1 / 6
        followers = np.array([counts[(*gram[:-1], word)] for word in range(6)])
        kept, total = followers - np.minimum(followers, 3) / 2, followers.sum()
        return (kept[gram[-1]] + (total - kept.sum()) * lower) / total if total else lower

    model, _ = fitted(zoo.NGram(order=order), np.array(train), np.array(valid), 6, is_stream=True)
    expected = [p(tuple(valid[max(end - order, 0) : end]), plain) for end in range(2, 42)]
    for each in (model, NGramModel.from_arrays(model.arrays(), 0)):
        np.testing.assert_allclose(np.exp(-token_nats(each, np.array(valid))), expected, rtol=1e-5)


def names_run(cli):
    """Train on a list of names, of which most begin with b. Returns the share that do."""
    draw = np.random.default_rng(0).choice
    starts = draw(["ba", "di", "fu", "ke", "mo"], 1500, p=[0.8, 0.05, 0.05, 0.05, 0.05])
    names = [start + "".join(draw(["la", "ni", "ro", "su", "ty"], 2)) for start in starts]
    Path("names.txt").write_text("\n".join(names) + "\n")
    settings = ["tokenizer.kind=char", "data.documents=stream"]
    cli("run", "kneser-ney", *settings, "--text", "names.txt", "--offline")
    return np.mean(starts[:1350] == "ba")


@pytest.mark.long
def test_a_first_letter_gets_its_share_of_the_lines_everywhere(cli):
    share, model = names_run(cli), zoo.load("latest")
    first = json_lines(cli("generate", "latest", "--next", "--json").out)[0]
    assert (first["token"], first["probability"]) == ("b", pytest.approx(share, abs=0.005))
    line = model.score("balani")
    assert line.by_token[0][1] == pytest.approx(np.log(share), abs=0.005)
    folder = model.export("saved")
    import tensorflow as tf

    saved = tf.saved_model.load(str(folder))
    assert float(saved.score("balani")) == pytest.approx(line.log_probability, rel=1e-5)
    assert float(saved.score("x\nba")) == pytest.approx(model.score("x\nba").log_probability, 1e-5)


def test_a_run_stored_without_opening_counts_is_mended(cli):
    share = names_run(cli)
    path = zoo.load("latest").folder / "weights.npz"
    arrays = dict(np.load(path))
    del arrays["opening_counts"]
    np.savez(path, **arrays)
    assert zoo.load("latest").next_tokens("", 1) == [("b", pytest.approx(share, abs=0.04))]


@pytest.mark.parametrize("smoothing", ["add-alpha", "kneser-ney"])
def test_a_model_whose_contexts_stop_at_a_boundary_loads_unchanged(smoothing):
    model, _ = fitted(zoo.NGram(order=4, smoothing=smoothing), text(0, 900, 9), text(1, 50, 9), 9)
    assert not NGramModel.from_arrays(model.arrays(), 0).openings


@pytest.mark.parametrize("alpha", ["1e308", "1e-60"])
def test_an_alpha_that_floats_cannot_hold_is_refused(cli, alpha):
    asked = ["run", "bigram", "--text", "story.txt", "--offline"]
    with pytest.raises(UserError, match=r"model\.alpha"):
        zoo.run("bigram", {"model.alpha": alpha}, text="story.txt", offline=True, quiet=True)
    assert not list(Path().glob("runs/[!.]*"))
    for edge in ("1e300", "1e-30"):
        cli(*asked, f"model.alpha={edge}")
        assert np.isfinite(zoo.load("latest").score("zq\x01").nats)


class Listener(Progress):
    def __init__(self):
        self.heard = Counter()

    def advance(self, task, done, total, detail=""):
        self.heard[task] += 1


def test_a_high_order_takes_linear_work_and_reports_each_stage(monkeypatch):
    searches, find, listener = [], ngram.find, Listener()
    monkeypatch.setattr(ngram, "find", lambda *given: searches.append(1) or find(*given))
    counting.fit_ngram(zoo.NGram(order=64), text(0, 3000, 20), text(1, 99, 20), 20, True, listener)
    assert len(searches) < 3 * 64
    assert len(listener.heard) == 3 and min(listener.heard.values()) >= 63


def test_too_many_ngrams_for_a_container_are_refused_at_a_low_order(monkeypatch):
    monkeypatch.setattr(counting, "memory_limit", lambda: 5_000_000)
    train, listener = text(0, 3000, 20), Listener()
    fitted(zoo.NGram(order=8), train, train, 20, is_stream=True)
    with pytest.raises(UserError, match=r"lower model\.order"):
        counting.fit_ngram(zoo.NGram(order=64), train, train, 20, True, listener)
    assert listener.heard["counting"] < 5


@pytest.mark.long
def test_the_published_five_gram(cli):
    data_path("ptb")
    assert "Reproduced" in cli("run", "ptb-kn5", "--offline").out
    assert zoo.load("latest").metrics["test/perplexity"] == pytest.approx(141.19, abs=0.01)
    assert "eproduced" not in cli("run", "ptb-kn5", "model.order=2", "--offline").out
