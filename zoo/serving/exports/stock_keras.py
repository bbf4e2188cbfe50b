"""The same model from Keras's own layers, so that it loads anywhere: tokens in, logits out."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from zoo.backend import Tensor
from zoo.models.language_model import NeuralPredictor
from zoo.serving.exports.wrapped_keras import LanguageModelLayer
from zoo.settings.models import CBOW, MLP, RNN, Embedded, Mogrifier, Recurrent, Transformer
from zoo.store.loading import load_predictor, recipe_of
from zoo.store.run import Run


def stock_model(run: Run) -> keras.Model:
    settings, predictor = recipe_of(run).model, load_predictor(run)
    assert isinstance(settings, Embedded) and isinstance(predictor, NeuralPredictor)
    model = predictor.model
    tokens = keras.Input((None,), dtype="int32", name="tokens")
    if isinstance(settings, Mogrifier | Transformer):  # which Keras has no layers for
        sizes = {"vocab_size": run.record.vocab_size, "boundary_id": run.record.boundary_id}
        layer = LanguageModelLayer(
            family=settings.family(), settings=settings.model_dump(), **sizes
        )
        return keras.Model(tokens, _copy(layer, tokens, *model.weights))
    embed, unembed = _ends(model, settings.tied)

    def dropped(x: Tensor) -> Tensor:
        return layers.Dropout(settings.dropout)(x)

    if isinstance(settings, Recurrent):
        x = dropped(embed(tokens))
        for ours in model.stack:
            x = dropped(_copy(_recurrent_layer(settings, ours), x, *ours.weights))
    else:
        assert isinstance(settings, CBOW | MLP)
        context = settings.context
        padding = ((0, 0), (context - 1, 0))
        vectors = embed(ops.pad(tokens, padding, constant_values=run.record.boundary_id))
        shifted = [vectors[:, i : (1 + i - context) or None] for i in range(context)]
        if isinstance(settings, CBOW):
            x = dropped(sum(shifted[1:], shifted[0]))
        else:
            joined = dropped(ops.concatenate(shifted, axis=-1))
            hidden = layers.Dense(settings.hidden_size, "tanh", name="hidden")
            x = dropped(_copy(hidden, joined, *model.hidden.weights))
    if model.head.projection is not None:
        x = _linear(x, model.head.projection, "projection")
    logits = unembed(x)
    if model.head.direct is not None:
        logits = logits + _linear(joined, model.head.direct, "direct")
    return keras.Model(tokens, logits, name=settings.family())


def _ends(model: Any, tied: bool) -> tuple[Callable[..., Tensor], Callable[..., Tensor]]:
    table, bias = (ops.convert_to_numpy(v) for v in (model.embedding.embeddings, model.head.bias))
    if not tied:
        embedding = layers.Embedding(*table.shape, name="embedding")
        head = layers.Dense(len(table), name="head")
        return lambda t: _copy(embedding, t, table), lambda x: _copy(
            head, x, model.head.kernel, bias
        )
    # The stock tied layer has no bias, so that is one more column, which a constant 1 picks up.
    shared = layers.ReversibleEmbedding(len(table), table.shape[1] + 1, name="embedding")
    return (
        lambda tokens: _copy(shared, tokens, np.column_stack([table, bias]))[:, :, :-1],
        lambda x: shared(ops.pad(x, ((0, 0), (0, 0), (0, 1)), constant_values=1.0), reverse=True),
    )


def _recurrent_layer(settings: Recurrent, ours: Any) -> keras.Layer:
    shared = {"units": ours.recurrent_kernel.shape[0], "return_sequences": True, "name": ours.name}
    if isinstance(settings, RNN):
        return layers.SimpleRNN(activation=settings.activation, **shared)
    return {"gru": layers.GRU, "lstm": layers.LSTM}[settings.family()](**shared)


def _linear(x: Tensor, matrix: Any, name: str) -> Tensor:
    return _copy(layers.Dense(matrix.shape[1], use_bias=False, name=name), x, matrix)


def _copy(layer: keras.Layer, x: Tensor, *weights: Any) -> Tensor:
    """`layer(x)`, with the layer given `weights` once that call has built it."""
    result = layer(x)
    layer.set_weights([ops.convert_to_numpy(weight) for weight in weights])
    return result
