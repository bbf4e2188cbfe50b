"""Weights in 8 bits: how they are rounded, stored, scored and exported."""

import json
from pathlib import Path

import numpy as np
import pytest

import zoo
from tests.helpers import tiny
from zoo.layers import quantization
from zoo.store.files import read_arrays, write_arrays


def test_a_rounded_matrix_packs_exactly_however_it_is_reordered():
    random = np.random.default_rng(0)
    for _ in range(200):
        matrix = (random.standard_t(4, (40, 30)) * 10 ** random.uniform(-6, 3)).astype(np.float32)
        rounded = quantization.rounded(matrix)
        assert np.abs(rounded - matrix).max() <= np.abs(matrix).max() / 254 * 1.001
        moved = random.permutation(rounded).T
        np.testing.assert_array_equal(quantization.packed(moved).unpacked(), moved)
        assert quantization.packed(matrix) is None


@pytest.mark.parametrize("array", [np.zeros((40, 40)), np.ones((40, 40)), np.arange(-9.0, 2000)])
def test_other_arrays_are_stored_as_they_are(array):
    write_arrays(Path("a.npz"), {"a": array.astype(np.float32)}, {})
    assert np.load("a.npz")["a"].dtype == np.float32


def test_the_stored_form_is_bytes_and_a_step_in_the_notes():
    notes = json.dumps({"step": 3, "eight_bit_steps": {"w": 0.5}})
    np.savez("w.npz", w=np.array([[-127, 3]], np.int8), b=np.ones(2, np.float32), notes=notes)
    arrays, notes = read_arrays(Path("w.npz"))
    assert arrays["w"].dtype == np.float32 and arrays["w"].tolist() == [[-63.5, 1.5]]
    assert notes == {"step": 3}


@pytest.mark.long
def test_a_quantised_run_is_scored_as_it_is_stored_and_exported():
    import onnxruntime
    import tensorflow as tf

    sizes = {"model.hidden_size": 200, "train.max_steps": 30}
    whole, small = (tiny(overrides=sizes | {"train.quantize": flag}) for flag in (False, True))
    count, bpb = small.source.record.parameters, small.metrics["valid/bpb"]
    assert bpb != whole.metrics["valid/bpb"] == pytest.approx(bpb, 0.01)
    assert zoo.load(small.name).evaluate().bpb == pytest.approx(bpb, 1e-5)

    saved, graph = small.export("saved"), small.export("graph", "onnx") / "model.onnx"
    for file in (small.folder / "weights.npz", graph, *saved.glob("variables/*.data*")):
        assert file.stat().st_size < 1.15 * count
    nats = small.score("Bo sees a fox").nats
    assert -float(tf.saved_model.load(str(saved)).score("Bo sees a fox")) == pytest.approx(
        nats, 1e-4
    )
    ids, state = np.array([[1, 5, 2]], np.int32), np.zeros((1, 400), np.float32)
    logits, _ = onnxruntime.InferenceSession(graph).run(None, {"tokens": ids, "state": state})
    np.testing.assert_allclose(logits, small.model(ids, state)[0], atol=1e-4)
