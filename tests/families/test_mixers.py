"""The mixers against other people's implementations, and their two forms against each other."""

import numpy as np
import pytest

import zoo
from tests.helpers import STORED, long_except, small
from zoo import backend
from zoo.families.base.block_settings import Blocks

REFERENCE = STORED.parent / "mixers.npz"
WIDTH, HEADS = 8, 2
MIXERS = {
    "mingru": zoo.MinGRU(hidden_size=WIDTH),
    "mamba2": zoo.Mamba2(hidden_size=WIDTH, heads=HEADS, state_size=3),
    "deltanet": zoo.DeltaNet(hidden_size=WIDTH, heads=HEADS),
    "deltanet_negative": zoo.DeltaNet(hidden_size=WIDTH, heads=HEADS, negative_eigenvalues=True),
    "mlstm": zoo.XLSTM(hidden_size=WIDTH, heads=HEADS, blocks="m"),
    "slstm": zoo.XLSTM(hidden_size=WIDTH, heads=HEADS, blocks="s"),
}
PARALLEL = ["mingru", "mamba2", "deltanet_negative", "mlstm"]


def mixer_of(name):
    backend.start()
    with backend.seeded(0):
        return MIXERS[name].mixer(0, "mixer")


def fresh(mixer, rows):
    return [np.zeros((rows, *shape), "float32") for shape in mixer.state_shapes]


def gradients(mixer, values, x, upstream):
    """The gradients of sum(output * upstream) at each weight, at x and at `upstream`.

    The last of those is the output itself.
    """
    import keras
    from keras import ops

    def total(arrays):
        recent, *memory = map(ops.array, fresh(mixer, len(x)))
        with keras.StatelessScope(list(zip(mixer.weights, arrays, strict=False))):
            y = mixer(arrays[-2], recent, tuple(memory), training=True)[0]
        return ops.sum(y * arrays[-1])

    return backend.compiled(lambda *a: backend.gradient(total, list(a)), [])(*values, x, upstream)


@pytest.mark.both_backends
@pytest.mark.parametrize("name", long_except(MIXERS, "mingru"))
def test_outputs_and_gradients_match_an_independent_implementation(name):
    mixer, stored = mixer_of(name), np.load(REFERENCE)
    keys = [*(weight.name for weight in mixer.weights), "x", "upstream"]
    *values, x, upstream = (stored[f"{name}/{key}"] for key in keys)
    for key, found in zip(keys, gradients(mixer, values, x, upstream), strict=True):
        expected = stored[f"{name}/d_{key}"]
        assert np.abs(expected).max() > 0.01
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4, err_msg=key)


def hard_text(random, length):
    """Ordinary inputs, a long run of one token, and a stretch that is large enough to saturate."""
    x = random.normal(size=(2, length, WIDTH)).astype("float32")
    x[:, length // 4 : length // 2] = x[:, :1]
    x[1, length // 2 : -length // 4] *= 10
    return x


@pytest.mark.long
@pytest.mark.parametrize("name", PARALLEL)
def test_the_parallel_form_is_the_step_form_over_any_windows(name, monkeypatch):
    mixer, random = mixer_of(name), np.random.default_rng(1)
    mixer.set_weights([w + random.normal(0, 0.1, w.shape) for w in mixer.get_weights()])
    x = hard_text(random, 2000)

    def read(windows):
        call = backend.compiled(lambda x, r, *m: mixer(x, r, m)[:3], mixer.variables)
        (recent, *memory), outputs = fresh(mixer, 2), []
        for window in windows:
            y, recent, memory = call(np.ascontiguousarray(window), recent, *memory)
            outputs.append(np.asarray(y))
        return np.concatenate(outputs, axis=1)

    # A single token, an odd part of a chunk, and several chunks with some over.
    cuts = np.cumsum(random.permutation([1] * 10 + [13] * 30 + [200] * 8))
    in_windows = read(np.split(x, cuts[:-1], axis=1))
    monkeypatch.setattr(type(mixer), "recur", type(mixer).in_steps)
    by_step = read([x])
    scale = np.maximum(np.abs(by_step).max(axis=-1, keepdims=True), 1)
    np.testing.assert_allclose(in_windows / scale, by_step / scale, atol=1e-4)


@pytest.mark.long
@pytest.mark.parametrize("name", [*PARALLEL, "slstm"])
def test_saturated_gates_leave_outputs_and_gradients_finite(name):
    mixer, random = mixer_of(name), np.random.default_rng(2)
    x = hard_text(random, 80)
    values = [random.normal(0, 1 if w.name == "log_rate" else 10, w.shape) for w in mixer.weights]
    found = gradients(mixer, [value.astype("float32") for value in values], x, np.ones_like(x))
    assert all(np.isfinite(each).all() for each in found)


def test_one_key_written_again_and_again_flips_the_memory_and_no_more():
    mixer, length = mixer_of("deltanet_negative"), 64
    from keras import ops

    k = np.broadcast_to(np.float32([0.6, 0, 0.8, 0]), (1, length, HEADS, 4))
    gates = np.full((1, length, HEADS, 1), 2), np.zeros((1, length, HEADS))
    inputs = tuple(ops.array(x, "float32") for x in (k, k, np.ones_like(k), *gates))
    _, o = mixer.chunk((ops.zeros((1, HEADS, 4, 4)),), inputs)
    np.testing.assert_allclose(np.asarray(o)[0, :, 0, 0], [2, 0] * 32, atol=1e-4)


def test_a_block_is_the_mixer_and_then_swiglu_by_hand():
    model = small("deltanet", layers=1).build_model(11, 0, seed=1)
    (block,), tokens = model.blocks, np.array([[3, 1, 4, 1, 5]], np.int32)
    random = np.random.default_rng(0)
    model.set_weights([random.normal(0, 0.5, weight.shape) for weight in model.weights])

    def normed(x, gain):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * np.asarray(gain)

    x = 2 * np.asarray(model.embedding.embeddings)[tokens] @ np.asarray(model.widen)
    recent, *memory = fresh(block.mixer, 1)
    x = x + np.asarray(block.mixer(normed(x, block.mixer_gain), recent, tuple(memory))[0])
    gate, value = np.split(normed(x, block.mlp_gain) @ np.asarray(block.widen), 2, axis=-1)
    x = x + (gate / (1 + np.exp(-gate)) * value) @ np.asarray(block.narrow)
    found, _ = model.features(tokens, model.initial_state(1))
    np.testing.assert_allclose(found, normed(x, model.gain), atol=1e-5)


def test_weight_decay_spares_rates_and_gains():
    model = small("mamba2", layers=1).build_model(11, 0, seed=1)
    from keras import ops

    from zoo.training.neural.optimizers import optimizer_for

    model.set_weights([np.ones(weight.shape) for weight in model.weights])
    optimizer = optimizer_for(model, zoo.Train(learning_rate=0.5, weight_decay=0.5))
    optimizer.apply([ops.zeros_like(weight) for weight in model.weights], model.weights)
    left = {weight.name: float(ops.max(weight)) for weight in model.blocks[0].weights}
    assert {name for name, value in left.items() if value == 0.75} == {
        "convolution",
        "project",
        "merge",
    }
    assert [left[name] for name in ("step_bias", "log_rate", "skip", "gain")] == [1] * 4


def test_the_recipes_are_sized_like_lstm():
    def size(name):
        return sum(zoo.recipe(name).model.parameters_by_layer(1024).values())

    for name in ("mingru", "mamba2", "deltanet", "xlstm"):
        assert isinstance(zoo.recipe(name).model, Blocks)
        assert size(name) == pytest.approx(size("lstm"), rel=0.1)


@pytest.mark.parametrize(
    ("recipe", "change", "said"),
    [
        ("xlstm", "model.blocks=lstm", "write m for"),
        ("xlstm", "model.blocks=", "write m for"),
        ("xlstm", "model.blocks=mmmmms", "add layers"),
        ("mamba2", "model.heads=7", "does not divide"),
        ("deltanet", "model.convolution=0", "model.convolution"),
    ],
)
def test_a_shape_that_cannot_be_built_is_one_line(recipe, change, said, cli):
    assert said in cli("show", recipe, change, refused=True).err
