"""Each regulariser alone: what it does in training, and that it is off when scoring."""

import numpy as np
import pytest

import zoo
from tests.helpers import tiny
from zoo import backend
from zoo.store.files import read_arrays
from zoo.training.neural import loop
from zoo.training.neural.averaging import has_stalled
from zoo.training.neural.batches import Batches
from zoo.training.neural.schedule import Schedule

pytestmark = pytest.mark.both_backends
TOKENS = np.random.default_rng(0).integers(40, size=(16, 12)).astype(np.int32)
BATCH = {"tokens": TOKENS, "targets": TOKENS[::-1].copy(), "fresh": np.ones(16, bool)}


def built(**settings):
    backend.start()

    plain = {"hidden_size": 20, "layers": 2, "init": "uniform", "init_scale": 0.5}
    return zoo.LSTM(**plain | settings).build_model(40, 0, seed=0)


def traffic(model, training=True):
    """What goes into each layer, and then into the head: [T, B, width] each."""
    seen = []
    model.embedding.input_dim = 10**6  # or the first layer would be handed the table
    for layer in model.stack:
        layer.call = lambda x, *a, real=layer.call, **k: seen.append(x) or real(x, *a, **k)
    features, _ = model.features(TOKENS, model.initial_state(16), training=training)
    return [*map(np.asarray, seen), np.asarray(features).transpose(1, 0, 2)]


def step_of(model, **train):
    """The change of each weight in one plain step, and the loss that is reported."""
    from zoo.training.neural.trainer import Trainer

    plain = {"batch_size": 16, "optimizer": "sgd", "learning_rate": 1, "clipnorm": None}
    trainer, before = Trainer(model, zoo.Train(**plain | train)), model.get_weights()
    objectives, real = [], backend.gradient_with_aux
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            backend, "gradient_with_aux", lambda f, at: objectives.append(f(at)[0]) or real(f, at)
        )
        trainer.step(BATCH, 1.0)
    changes = [new - old for new, old in zip(model.get_weights(), before, strict=True)]
    return changes, float(np.asarray(trainer.loss_sum)), float(objectives[0])


@pytest.mark.parametrize("locked", [False, True])
def test_each_dropout_has_its_own_place_and_a_locked_mask_holds_across_time(locked):
    model = built(input_dropout=0.2, between_dropout=0.4, dropout=0.6, locked_dropout=locked)
    for x, rate in zip(traffic(model), (0.2, 0.4, 0.6), strict=True):
        assert (x == 0).mean() == pytest.approx(rate, abs=0.08)
        assert ((x == 0) == (x[0] == 0)).all() == locked
        assert ((x[:, 0] == 0) != (x[:, 1] == 0)).any()


def test_token_dropout_takes_whole_rows_of_the_table():
    model = built(token_dropout=0.5)
    factors = traffic(model)[0] / np.asarray(model.embedding.embeddings)[TOKENS.T]
    by_token = [
        np.unique(factors[token == TOKENS.T].round(4)).tolist() for token in np.unique(TOKENS)
    ]
    assert by_token.count([0]) + by_token.count([2]) == len(by_token)
    assert 10 < by_token.count([0]) < 30


def test_weight_drop_masks_the_recurrent_matrix_once_a_batch():
    model = built(weight_drop=0.3, layers=1)
    weights = model.get_weights()
    changes, loss, _ = step_of(model)
    dropped = changes[2] == 0
    assert dropped.mean() == pytest.approx(0.3, abs=0.04) and (changes[1] == 0).mean() < 0.02
    weights[2] = np.where(dropped, 0, weights[2] / 0.7)
    model.set_weights(weights)
    masked_by_hand, _ = model.nats(TOKENS, BATCH["targets"], model.initial_state(16))
    assert loss == pytest.approx(float(np.mean(masked_by_hand)), rel=1e-5)


@pytest.mark.long
@pytest.mark.parametrize("penalty", ["activation_penalty", "change_penalty"])
def test_a_penalty_is_trained_on_and_not_reported(penalty):
    dropped, whole = (
        traffic(built(layers=1, input_dropout=0, dropout=0.5), t)[-1] for t in (True, False)
    )
    expected = np.mean(
        dropped**2 if penalty == "activation_penalty" else np.diff(whole, axis=0) ** 2
    )
    plain, penalised = (
        step_of(built(layers=1, input_dropout=0, dropout=0.5, **{penalty: weight}))
        for weight in (0, 3)
    )
    assert penalised[1] == pytest.approx(plain[1])
    assert penalised[2] - penalised[1] == pytest.approx(3 * expected, rel=1e-3)
    assert np.abs(penalised[0][1] - plain[0][1]).max() > 1e-4


def test_weight_decay_is_added_after_clipping():
    model = built(layers=1)
    before = model.get_weights()
    changes, *_ = step_of(model, clipnorm=1e-9, weight_decay=0.1)
    for change, weight in zip(changes, before, strict=True):
        np.testing.assert_allclose(change, -0.1 * weight, atol=1e-6)


def test_all_are_off_when_scoring():
    rates = dict.fromkeys(["dropout", "token_dropout", "weight_drop", "activation_penalty"], 0.5)
    model, plain = built(**rates, locked_dropout=True, change_penalty=1), built()
    plain.set_weights(model.get_weights())
    np.testing.assert_array_equal(traffic(model, False)[-1], traffic(plain, False)[-1])
    assert not model.losses


def test_averaging_waits_for_a_stall():
    assert not has_stalled([5, 4, 4.5, 4.6], spared=2)
    assert has_stalled([5, 4, 4.5, 4.6, 4.1], spared=2)


@pytest.mark.long
def test_the_mean_is_what_is_scored_and_saved_while_training_goes_on_unaveraged(monkeypatch):
    monkeypatch.setattr(loop, "has_stalled", lambda checks, _: len(checks) == 2)
    monkeypatch.setattr("zoo.training.neural.checkpoints.KEPT", 99)
    settings = {"train.validate_every": 4, "train.checkpoint_seconds": 0, "train.average_after": 5}
    run = tiny(overrides=settings | {"train.schedule": "constant"})
    tables = [read_arrays(p)[0]["000"] for p in sorted(run.folder.glob("checkpoints/*"))]
    saved = np.asarray(run.model.embedding.embeddings)
    np.testing.assert_allclose(saved, np.mean(tables[7:], axis=0), atol=1e-6)
    assert np.abs(saved - tables[-1]).max() > 1e-3


def test_a_schedule_fits_itself_to_a_time_budget():
    def rate(seconds, step=0, **train):
        batches = Batches(np.zeros(10_241), zoo.Train(minutes=1, learning_rate=1, **train), seed=0)
        return Schedule.of(batches).learning_rate(step, 0, seconds)

    assert [rate(t, warmup=0) for t in (0, 30, 60)] == pytest.approx([1, 0.5, 0], abs=1e-6)
    assert rate(1, step=50, warmup=0, max_steps=100) == pytest.approx(0.5)
    assert rate(31, schedule="step", epochs=4) == 0.25
