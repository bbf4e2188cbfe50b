"""A user's own cell: the docs' example, from training to every export."""

from pathlib import Path

import numpy as np
import pytest

import zoo
from tests.helpers import TINY, documented, python
from zoo import backend

TOKENS = np.random.default_rng(0).integers(11, size=(3, 7)).astype(np.int32)


def peephole(**settings):
    backend.start()
    names = {"__name__": __name__}
    exec(documented("own-model.md", "zoo.Recurrent"), names)
    return names["Peephole"](hidden_size=5, init="uniform", init_scale=0.8, **settings)


def check_exports(run):
    """ONNX, fed in two windows, and the Keras file, by its README in a new process."""
    session = pytest.importorskip("onnxruntime").InferenceSession
    onnx = session(run.export("onnx", "onnx") / "model.onnx")
    state = np.asarray(run.model.initial_state(3))
    expected, _ = run.model(TOKENS, state)
    first, state = onnx.run(["logits", "next_state"], {"tokens": TOKENS[:, :2], "state": state})
    second, _ = onnx.run(["logits", "next_state"], {"tokens": TOKENS[:, 2:], "state": state})
    np.testing.assert_allclose(np.concatenate([first, second], 1), expected, atol=1e-4)
    folder = run.export("keras", "keras")
    code = (folder / "README.md").read_text().split("```")[1].removeprefix("python")
    loading = code.partition("ids = ")[0] + f"np.save('out', model(np.array({TOKENS.tolist()})))"
    python(loading, cwd=folder)
    np.testing.assert_allclose(np.load(folder / "out.npy"), expected, atol=1e-4)


@pytest.mark.long
def test_the_documented_cell_trains_resumes_shows_its_gates_and_exports(cli):
    Path("peephole.py").write_text(documented("own-model.md", "zoo.Recurrent"))
    keys = [*TINY, "model.layers=2", "model.weight_drop=0.1", "model.change_penalty=0.01"]
    keys += ["train.max_steps=100", "train.learning_rate=0.05"]
    cli("run", "peephole.py", *keys, "--text", "story.txt", "--offline", "--name", "own")
    run = zoo.resume("own", {"train.max_steps": 200}, offline=True, quiet=True)
    assert run.metrics["valid/perplexity"] < 8  # by frequencies alone it would be 19
    assert run.parameters == sum(
        run.recipe.model.parameters_by_layer(len(run.model.head.bias.numpy())).values()
    )
    cli("inspect", "own", "--offline")
    report = (run.folder / "reports" / "inspect.html").read_text()
    assert "Gradient flow" in report and "peephole_2 forget" in report
    check_exports(run)


@pytest.mark.both_backends
def test_the_gates_and_outputs_against_numpy():
    model = peephole().build_model(11, 0, seed=0)
    kernel, matrix, bias, peep = model.stack[0].get_weights()
    h, c, outputs, forgets = np.zeros(5), np.zeros(5), [], []
    for x in np.asarray(model.embedding.embeddings)[TOKENS[0]]:
        i, f, g, o = np.split(x @ kernel + h @ matrix + bias, 4)
        i, f = (1 / (1 + np.exp(-gate)) for gate in (i + peep[0] * c, f + peep[1] * c))
        c = f * c + i * np.tanh(g)
        h = np.tanh(c) / (1 + np.exp(-o - peep[2] * c))
        outputs.append(h)
        forgets.append(f)
    found, _ = model.features(TOKENS[:1], model.initial_state(1))
    np.testing.assert_allclose(np.asarray(found)[0], outputs, atol=1e-5)
    gates = model.gate_activations(TOKENS[0])["peephole_1"]
    np.testing.assert_allclose(gates["forget"], forgets, atol=1e-5)


@pytest.mark.long
@pytest.mark.both_backends
def test_the_derived_gradient_is_that_of_the_plain_loop():
    model = peephole(layers=2).build_model(11, 0, seed=0)
    import keras

    def gradients(training):
        def loss(weights):
            with keras.StatelessScope(list(zip(model.weights, weights, strict=True))):
                nats, state = model.nats(
                    TOKENS, TOKENS[::-1].copy(), model.initial_state(3), training
                )
            return keras.ops.sum(nats) + keras.ops.sum(state * state)

        found = backend.gradient(loss, [*map(keras.ops.array, model.get_weights())])
        return map(backend.dense, found)

    for ours, plain in zip(gradients(True), gradients(False), strict=True):
        assert np.abs(plain).max() > 0
        np.testing.assert_allclose(ours, plain, atol=1e-4)


def test_a_replaced_step_loses_the_shortcuts_that_were_written_for_the_old_one():
    class Leaky(zoo.LSTM):
        def step(self, x, r, carry):
            (h, c), memo = super().step(x, r, carry)
            return (h, 0.5 * c), memo

    class Wider(zoo.LSTM):
        hidden_size: int = 7

    for settings, is_kept in ((Leaky(hidden_size=3), False), (Wider(), True)):
        model = settings.build_model(11, 0, seed=0)
        found = [settings.optional_method("step_back"), settings.has_cudnn("jax")]
        found += [model.as_stock_keras(), model.as_native_onnx()]
        assert [*map(bool, found)] == [is_kept] * 4


def test_a_wrong_backward_step_or_shape_is_refused_in_a_line():
    class Wrong(zoo.LSTM):
        def step_back(self, memo, d_next):
            d_products, (d_h, d_c) = super().step_back(memo, d_next)
            return d_products, (d_h, 2 * d_c)

    class Short(zoo.Recurrent):
        gate_names = ("a", "b")

        def step(self, x, r, carry):
            return (x + r,), ()

    for settings, cause in ((Wrong(), "step_back"), (Short(), "Short does not build")):
        with pytest.raises(zoo.UserError, match=cause):
            settings.build_model(11, 0, seed=0)


def test_listing_recipes_and_counting_load_no_framework():
    code = "import sys, zoo; zoo.run('bigram', text='story.txt', offline=True); zoo.recipe('lstm')"
    code += (
        ".model.parameters_by_layer(9); print({'keras', 'tensorflow', 'jax'} & set(sys.modules))"
    )
    assert python(code) == "set()\n"
