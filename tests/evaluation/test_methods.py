"""Better scores from a trained run: the cache, dynamic evaluation and mixtures."""

from pathlib import Path

import numpy as np
import pytest

import zoo
from data_prep.progress import Progress
from tests.helpers import STORED, json_lines, source_of
from zoo.evaluation import methods, neural_cache
from zoo.families.base.interpolation import mixture_weights
from zoo.store.journal import read_journal
from zoo.store.model_source import ModelSource

ALL = {"cache": True, "dynamic": True, "mix": [source_of(STORED / "kneser-ney")]}


@pytest.mark.parametrize(
    "parts",
    [
        pytest.param(["cache"], marks=pytest.mark.long),
        pytest.param(["dynamic"], marks=pytest.mark.both_backends),
        pytest.param(["mix"], marks=pytest.mark.long),
    ],
    ids="+".join,
)
def test_no_method_sees_the_future_and_probabilities_sum_to_one(parts):
    run = source_of(STORED / "gru")
    predictor = run.predictor()
    before = predictor.keras_model.get_weights()
    fitted = methods.fit(run, predictor, methods.Method(**{p: ALL[p] for p in parts}), Progress())
    ids = np.array(run.held_out("valid").ids[:40])
    whole = fitted.nats(ids)
    assert np.abs(whole - methods.fit(run, predictor, methods.Method(), None).nats(ids)).max() > 0
    for place in (1, 25):
        total = 0
        for token in range(run.record.vocab_size):
            nats = fitted.nats(np.concatenate([ids[:place], [token], ids[:place:-1]]))
            np.testing.assert_allclose(nats[: place - 1], whole[: place - 1], atol=1e-6)
            total += np.exp(-nats[place - 1])
        assert total == pytest.approx(1, abs=1e-5)
    assert all(map(np.array_equal, predictor.keras_model.get_weights(), before))


def test_the_cache_by_hand(monkeypatch):
    monkeypatch.setattr(neural_cache, "_CHUNK", 16)
    run = source_of(STORED / "gru")
    model, ids = run.predictor().keras_model, run.held_out("valid").ids[:60].astype(np.int32)
    h = np.asarray(model.features(ids[None, :-1], model.initial_state(1))[0])[0]
    expected = []
    for t in range(1, 59):
        earlier = np.arange(max(t - 20, 0), t)
        weights = np.exp(0.7 * h[earlier] @ h[t])
        expected.append(weights[ids[earlier + 1] == ids[t + 1]].sum() / weights.sum())
    nats = neural_cache.NeuralCache(20, 0.7).nats(neural_cache.reader_of(model), ids)
    np.testing.assert_allclose(np.exp(-nats)[1:], expected, atol=1e-5)


def test_mixture_weights_recover_the_true_shares():
    parts = np.array([[0.9, 0.05, 0.05], [0.05, 0.05, 0.9]])
    tokens = np.random.default_rng(0).choice(3, 20_000, p=[0.3, 0.7] @ parts)
    assert mixture_weights(-np.log(parts[:, tokens])) == pytest.approx([0.3, 0.7], abs=0.01)


@pytest.mark.long
def test_the_methods_help_and_never_pass_for_static(stored, cli):
    def result(*arguments):
        return json_lines(cli("eval", "gru", *arguments, "--json", "--offline").out)[0]

    Path("refrain.txt").write_text("Ada feeds a fox .\n" * 100)
    adapted = result("refrain.txt", "--dynamic", "--cache")
    assert adapted["method"] == "dynamic+cache" and adapted["bpb"] < result("refrain.txt")["bpb"]
    static, mixed = zoo.load("gru").metrics, result("--mix", "kneser-ney")
    assert mixed["method"] == "mix" and mixed["bpb"] < static["valid/bpb"]
    (entry,) = read_journal(Path("runs/gru/evaluations.jsonl"))[0]
    assert entry.metrics["mix/valid/bpb"] == mixed["bpb"] and zoo.load("gru").metrics == static
    assert "different tokens" in cli("eval", "gru", "--mix", "bigram", refused=True).err
    assert "neural" in cli("eval", "bigram", "--cache", refused=True).err


def test_a_score_that_cannot_be_kept_is_still_given(stored, capsys):
    model, other = zoo.load("kneser-ney"), zoo.load("kneser-ney")
    Path("runs/kneser-ney/evaluations.jsonl").symlink_to("no folder/file")
    assert model.evaluate(mix=other).nats == pytest.approx(model.evaluate().nats, 1e-5)
    assert "not kept with kneser-ney" in capsys.readouterr().err


def test_a_missing_text_is_refused_before_the_model_is_built(stored, cli, monkeypatch):
    monkeypatch.setattr(ModelSource, "predictor", lambda _: pytest.fail("it was built"))
    assert "missing.txt" in cli("eval", "gru", "missing.txt", refused=True).err
    assert "not both" in cli("eval", "gru", "story.txt", "--split", "valid", refused=True).err
    many = cli("eval", "gru", *(f"missing-{n}.txt" for n in range(12)), refused=True).err
    assert "missing-0.txt" in many and "zoo.Documents" not in many


@pytest.mark.parametrize("method", ["cache", "dynamic"])
def test_a_users_counted_model_is_refused_a_neural_method(method):
    class Counted(zoo.NGram):
        pass

    run = zoo.run(zoo.Recipe(model=Counted()), text="story.txt", offline=True)
    with pytest.raises(zoo.UserError, match="is not a neural run"):
        run.evaluate(**{method: True})
