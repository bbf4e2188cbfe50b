"""A model rebuilt from Keras's own layers, so that its file loads without this package."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from zoo.backend import Tensor


def model_around(body: Callable[..., Tensor], model: Any) -> keras.Model:
    """A model from tokens to logits: `model`'s embedding, `body(tokens, embed)`, and its head."""
    head = model.head
    tokens = keras.Input((None,), dtype="int32", name="tokens")
    table, bias = (ops.convert_to_numpy(v) for v in (model.embedding.embeddings, head.bias))
    if head.kernel is None:
        # The stock tied layer has no bias, so that is one more column, which a constant 1 picks up.
        shared = layers.ReversibleEmbedding(len(table), table.shape[1] + 1, name="embedding")
        both = np.column_stack([table, bias])
        features = body(tokens, lambda ids: call_with(shared, ids, both)[:, :, :-1])
    else:
        embedding = layers.Embedding(*table.shape, name="embedding")
        features = body(tokens, lambda ids: call_with(embedding, ids, table))
    x = features if head.direct is None else features[:, :, : head.size]
    if head.projection is not None:
        x = _linear(x, head.projection, "projection")
    if head.kernel is None:
        logits = shared(ops.pad(x, ((0, 0), (0, 0), (0, 1)), constant_values=1.0), reverse=True)
    else:
        logits = call_with(layers.Dense(len(table), name="head"), x, head.kernel, bias)
    if head.direct is not None:
        logits = logits + _linear(features[:, :, head.size :], head.direct, "direct")
    return keras.Model(tokens, logits, name=model.name)


def call_with(layer: keras.Layer, x: Tensor, *weights: Any) -> Tensor:
    """Returns `layer(x)`, and gives the layer `weights` once that call has built it."""
    result = layer(x)
    layer.set_weights([ops.convert_to_numpy(weight) for weight in weights])
    return result


def _linear(x: Tensor, matrix: Any, name: str) -> Tensor:
    return call_with(layers.Dense(matrix.shape[1], use_bias=False, name=name), x, matrix)
