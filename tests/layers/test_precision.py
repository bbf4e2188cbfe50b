"""Products in bfloat16, and who chooses them."""

import ml_dtypes
import numpy as np
import pytest

import zoo
from tests.helpers import tiny
from tests.training.test_training import curve
from zoo import backend
from zoo.machine import system
from zoo.store.run import Run
from zoo.training.neural import speed_trial
from zoo.training.neural.batches import Batches


@pytest.mark.both_backends
@pytest.mark.parametrize("batch", [(), (2, 3)])
def test_a_product_and_its_gradients_round_their_inputs_and_nothing_else(batch):
    backend.start()
    from keras import ops

    from zoo.layers.precision import product

    random = np.random.default_rng(0)
    arrays = [random.normal(size=batch + s).astype("float32") for s in [(5, 40), (40, 7), (5, 7)]]

    def value_and_gradients(a, b, weights):
        def weighted(at):
            result = product(*at, "bfloat16")
            return ops.sum(result * weights), result

        gradients, result = backend.gradient_with_aux(weighted, [a, b])
        return result, *gradients

    a, b, weights = (array.astype(ml_dtypes.bfloat16).astype("float64") for array in arrays)
    by_hand = a @ b, weights @ b.swapaxes(-1, -2), a.swapaxes(-1, -2) @ weights
    found = backend.compiled(value_and_gradients, [])(*arrays)
    for ours, expected in zip(found, by_hand, strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-5)


@pytest.mark.long
def test_auto_takes_the_faster_precision_and_keeps_to_it_on_resuming(monkeypatch, capsys):
    monkeypatch.setattr(system, "has_bfloat16_units", lambda: True)
    monkeypatch.setattr(speed_trial, "_WORTH_A_TRIAL", 10)
    costs = {"float32": 2, "bfloat16": 1}
    monkeypatch.setattr(speed_trial, "step_seconds", lambda trainer, _: costs[trainer.precision])
    run = tiny(overrides={"train.precision": "auto"}, quiet=False)
    assert "products are in bfloat16" in capsys.readouterr().err
    stated = tiny(overrides={"train.precision": "bfloat16"})
    assert curve(run, "train/loss") == curve(stated, "train/loss")
    costs["bfloat16"] = 3
    zoo.resume(run, {"train.max_steps": 13}, offline=True)
    assert Run(run.folder).record.system["precision"] == "bfloat16"
    slower = tiny(overrides={"train.precision": "auto"})
    assert Run(slower.folder).record.system["precision"] == "float32"


@pytest.mark.parametrize("missing", ["units", "length", "cpu", "one device"])
def test_auto_tries_bfloat16_only_where_it_may_pay(monkeypatch, missing):
    monkeypatch.setattr(system, "has_bfloat16_units", lambda: missing != "units")
    train = zoo.Train(precision="auto", max_steps=10 if missing == "length" else 10_000)
    batches = Batches(np.zeros(5000, int), train, seed=0)
    found = speed_trial.precisions(batches, missing == "cpu", missing == "one device")
    assert found == ["float32"]
