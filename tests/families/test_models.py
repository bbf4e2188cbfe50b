"""The one contract, for every neural family, and the recurrence against Keras's own layers."""

import numpy as np
import pytest

import zoo
from tests.helpers import NEURAL_FAMILIES, long_except, small
from zoo import backend
from zoo.contract import log_softmax

pytestmark = pytest.mark.both_backends
VOCABULARY = 11
TOKENS = np.random.default_rng(0).integers(VOCABULARY, size=(3, 8)).astype(np.int32)
# Every neural family in the registry, small, and then the variants that take other code.
FAMILIES = {name: small(name) for name in NEURAL_FAMILIES}
FAMILIES |= {
    "mlp-direct": small("mlp", direct=True),
    "mlp-of-one": small("mlp", context=1, tied=False),
    "relu": small("rnn", activation="relu", tied=False),
    "two-widths": zoo.LSTM(hidden_size=(6, 3), layers=2, tied=True),
    "mogrifier-low-rank": small("mogrifier", rank=2, map_scale=0.5),
}


def built(settings, **changes):
    backend.start()

    settings = settings.changed({"init": "uniform", "init_scale": 0.8, **changes})
    return settings.build_model(VOCABULARY, boundary_id=0, seed=1)


def predictor_of(settings, **changes):
    model = built(settings, **changes)
    from zoo.layers.language_model import NeuralPredictor

    return NeuralPredictor(model)


def logits_of(predictor, tokens):
    return predictor.step(tokens, predictor.initial_state(len(tokens)))[0]


@pytest.mark.parametrize("family", long_except(FAMILIES, *NEURAL_FAMILIES))
def test_the_contract(family):
    predictor = predictor_of(FAMILIES[family], dropout=0.5)
    # The norm of a head that reads almost nothing magnifies rounding.
    rounding = 1e-4 if isinstance(FAMILIES[family], zoo.DeltaNet) else 2e-5
    whole = logits_of(predictor, TOKENS)
    assert whole.shape == (3, 8, VOCABULARY)
    assert predictor.keras_model.count_params() == sum(
        FAMILIES[family].parameters_by_layer(VOCABULARY).values()
    )

    np.testing.assert_allclose(logits_of(predictor, TOKENS[:1, :1]), whole[:1, :1], atol=rounding)
    first, state = predictor.step(TOKENS[:, :4], predictor.initial_state(3))
    second, _ = predictor.step(TOKENS[:, 4:], state)
    np.testing.assert_allclose(np.concatenate([first, second], 1), whole, atol=rounding)

    later_changed = np.where(np.arange(8) >= 5, (TOKENS + 1) % VOCABULARY, TOKENS)
    changed = logits_of(predictor, later_changed)
    np.testing.assert_array_equal(changed[:, :5], whole[:, :5])
    assert np.abs(changed[:, 5] - whole[:, 5]).max() > 1e-3

    nats, _ = predictor.nats(TOKENS, later_changed, predictor.initial_state(3))
    by_hand = -np.take_along_axis(log_softmax(whole), later_changed[..., None], -1)[..., 0]
    np.testing.assert_allclose(nats, by_hand, atol=rounding)


@pytest.mark.parametrize("family", long_except(["rnn", "relu", "gru", "lstm"], "lstm"))
def test_outputs_and_gradients_match_the_stock_layer(family):
    ours = built(FAMILIES[family]).stack[0]
    import keras
    from keras import ops

    kind = {"gru": keras.layers.GRU, "lstm": keras.layers.LSTM}.get(family, keras.layers.SimpleRNN)
    activation = "relu" if family == "relu" else "tanh"
    stock = kind(6, activation=activation, return_sequences=True, return_state=True)
    stock.build((3, 7, 4))
    random = np.random.default_rng(0)

    def normal(*shape):
        return ops.array(random.normal(size=shape).astype("float32"))

    carry = [normal(3, 6) for _ in range(ours.cell.carry_size)]
    arguments = [*(ops.array(weight) for weight in ours.get_weights()), normal(3, 7, 4), *carry]
    mixers = [normal(3, 7, 6), *(normal(3, 6) for _ in carry)]

    def results(layer, arguments, training=True):
        weights, x, carry = arguments[:3], arguments[3], arguments[4:]
        with keras.StatelessScope(list(zip(layer.weights, weights, strict=True))):
            if layer is stock:
                return layer(x, initial_state=carry)
            outputs, carry = layer(ops.transpose(x, (1, 0, 2)), tuple(carry), training=training)
            return ops.transpose(outputs, (1, 0, 2)), *carry

    def gradients(layer):
        return backend.gradient(
            lambda a: sum(ops.sum(r * m) for r, m in zip(results(layer, a), mixers, strict=True)),
            arguments,
        )

    expected = [*results(stock, arguments), *results(stock, arguments), *gradients(stock)]
    found = [*results(ours, arguments), *results(ours, arguments, False), *gradients(ours)]
    for mine, theirs in zip(found, expected, strict=True):
        assert np.abs(theirs).max() > 0
        np.testing.assert_allclose(mine, theirs, atol=5e-5, rtol=1e-4)


def test_the_loss_and_its_gradient_by_hand():
    backend.start()
    from keras import ops

    from zoo.layers.loss import softmax_nats

    logits = np.random.default_rng(0).normal(size=(8, VOCABULARY)).astype("float32") * 30
    gradient = backend.gradient(
        lambda x: ops.sum(softmax_nats(x, ops.array(TOKENS[0]))), ops.array(logits)
    )
    expected = np.exp(log_softmax(logits)) - np.eye(VOCABULARY)[TOKENS[0]]
    np.testing.assert_allclose(gradient, expected, atol=1e-5)


@pytest.mark.parametrize("by_rows", [False, True])
@pytest.mark.parametrize("at_once", [1, 50, 1000])
def test_the_output_layers_loss_in_blocks_by_hand(by_rows, at_once, monkeypatch):
    backend.start()
    from keras import ops

    from zoo.layers import loss

    monkeypatch.setattr(loss, "LOGITS_AT_ONCE", at_once)
    random = np.random.default_rng(0)
    x, w, b = (random.normal(size=s).astype("float32") for s in ((8, 3), (3, 11), (11,)))

    def twice(arrays):
        value = loss.mean_softmax_loss(*arrays, ops.array(TOKENS[0]), by_rows)
        return 2 * value, value

    found, value = backend.gradient_with_aux(
        twice, [*map(ops.array, (x, w.T if by_rows else w, b))]
    )
    log_p = log_softmax(x @ w + b)
    assert float(value) == pytest.approx(-log_p[np.arange(8), TOKENS[0]].mean(), rel=1e-5)
    d = (np.exp(log_p) - np.eye(11)[TOKENS[0]]) / 4
    for mine, expected in zip(
        found, (d @ w.T, d.T @ x if by_rows else x.T @ d, d.sum(0)), strict=True
    ):
        np.testing.assert_allclose(mine, expected, atol=1e-5)


def test_cbow_ignores_word_order_and_the_mlp_does_not():
    orders = np.array([[1, 2, 3], [3, 1, 2]], np.int32)
    bag, row = (logits_of(predictor_of(FAMILIES[f]), orders)[:, -1] for f in ("cbow", "mlp"))
    np.testing.assert_allclose(bag[0], bag[1], atol=1e-6)
    assert np.abs(row[0] - row[1]).max() > 0.1


def test_the_mlp_is_bengios_equation():
    predictor = predictor_of(FAMILIES["mlp-direct"], tied=False)
    model = predictor.keras_model
    x = np.asarray(model.embedding.embeddings)[[0, 4, 7]].ravel()  # padded with the boundary
    hidden = np.tanh(np.asarray(model.hidden.bias) + x @ np.asarray(model.hidden.kernel))
    kernel, direct, bias = map(np.asarray, (model.head.kernel, model.head.direct, model.head.bias))
    found = logits_of(predictor, np.array([[4, 7]], np.int32))[0, -1]
    np.testing.assert_allclose(found, bias + x @ direct + hidden @ kernel, atol=1e-5)


def test_dropout_keeps_the_mean_and_draws_independent_masks():
    backend.start()
    from zoo.layers.dropout import Dropout

    with backend.seeded(0):
        layer = Dropout(0.3)
    first, second = (np.asarray(layer(np.ones((300, 300), "float32"), training=True)) for _ in "ab")
    assert (first == 0).mean() == pytest.approx(0.3, abs=0.01)
    assert first.mean() == pytest.approx(1, abs=0.01)
    for a, b in ((first, second), (first[1:], first[:-1]), (first[:, 1:], first[:, :-1])):
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 0.015


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


@pytest.mark.parametrize("rank", [None, 2])
def test_the_mogrifier_against_numpy(rank):
    model = built(FAMILIES["mogrifier-low-rank"], layers=1, rank=rank)
    kernel, matrix, bias, *maps = model.stack[0].get_weights()
    maps = [a @ b for a, b in zip(maps[::2], maps[1::2], strict=True)] if rank else maps
    maps = [0.5 * each for each in maps]
    h, c, expected = np.zeros(6), np.zeros(6), []
    for x in np.asarray(model.embedding.embeddings)[TOKENS[0]]:
        for q, r in ((maps[0], maps[1]), (maps[2], maps[3])):
            x = 2 * sigmoid(h @ q) * x
            h = 2 * sigmoid(x @ r) * h
        x = 2 * sigmoid(h @ maps[4]) * x
        i, f, g, o = np.split(x @ kernel + h @ matrix + bias, 4)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
        expected.append(h)
    found, _ = model.features(TOKENS[:1], model.initial_state(1))
    np.testing.assert_allclose(np.asarray(found)[0], expected, atol=1e-5)


def test_the_transformer_against_numpy():
    model = built(FAMILIES["transformer"], layers=1)
    w = {weight.name: np.asarray(weight) for weight in model.blocks[0].weights}

    def normed(x):
        return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)

    x = np.asarray(model.embedding.embeddings)[TOKENS[0]] * 6**0.5
    queries, (keys, values) = normed(x) @ w["query"], np.split(normed(x) @ w["key_value"], 2, 1)
    mixed = np.zeros_like(x)
    for t, head in np.ndindex(8, 2):
        seen, own = np.arange(max(t - 2, 0), t + 1), slice(3 * head, 3 * head + 3)
        scores = keys[seen, own] @ queries[t, own] / 3**0.5 + w["distance_bias"][t - seen, head]
        mixed[t, own] = np.exp(log_softmax(scores)) @ values[seen, own]
    x = x + mixed @ w["merge"]
    x = x + np.maximum(normed(x) @ w["widen"], 0) @ w["narrow"]
    found, _ = model.features(TOKENS[:1], model.initial_state(1))
    np.testing.assert_allclose(np.asarray(found)[0], normed(x), atol=1e-4)
