"""Products in bfloat16, and who chooses them."""

import ml_dtypes
import numpy as np
import pytest

import zoo
from tests.helpers import tiny
from tests.test_training import curve
from zoo import backend, system
from zoo.store.run import Run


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

        gradients, result = backend.gradient_and_rest(weighted, [a, b])
        return result, *gradients

    a, b, weights = (array.astype(ml_dtypes.bfloat16).astype("float64") for array in arrays)
    by_hand = a @ b, weights @ b.swapaxes(-1, -2), a.swapaxes(-1, -2) @ weights
    found = backend.compiled(value_and_gradients, [])(*arrays)
    for ours, expected in zip(found, by_hand, strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-5)


def test_auto_follows_the_processor_and_the_run_records_it(monkeypatch, capsys):
    monkeypatch.setattr(system, "has_bfloat16_units", lambda: True)
    run = tiny(overrides={"train.precision": "auto"}, quiet=False)
    assert "products are in bfloat16" in capsys.readouterr().err
    assert Run(run.folder).record.system["precision"] == "bfloat16"
    stated = tiny(overrides={"train.precision": "bfloat16"})
    assert curve(run, "train/loss") == curve(stated, "train/loss")
    monkeypatch.setattr(system, "has_bfloat16_units", lambda: False)
    zoo.resume(run, {"train.max_steps": 13}, offline=True)
    assert Run(run.folder).record.system["precision"] == "float32"
