"""The head, from features to logits, and the embedding table that it may share."""

import keras
from keras import ops

from zoo.backend import Tensor, is_step_compiled
from zoo.layers.initializers import Initializers
from zoo.layers.loss import mean_softmax_loss, sampled_softmax_loss, softmax_nats
from zoo.layers.precision import product


def embedding_layer(
    initializers: Initializers, vocab_size: int, width: int
) -> keras.layers.Embedding:
    layer = keras.layers.Embedding(vocab_size, width, initializers("embedding"), name="embedding")
    layer.build(None)
    return layer


class Head(keras.Layer):
    """logits = features W + b. When tied, W is the embedding table, after a projection if needed.

    The last `direct` features bypass that and have a matrix of their own.
    """

    def __init__(
        self,
        initializers: Initializers,
        embedding: keras.Layer,
        size: int,
        tied: bool,
        direct: int = 0,
    ) -> None:
        super().__init__(name="head")
        self.size = size
        # Behind a function, so that Keras does not count the table as this layer's too.
        self._table = lambda: embedding.embeddings
        vocab_size, width = embedding.input_dim, embedding.output_dim

        def matrix(name: str, *shape: int) -> keras.Variable:
            return self.add_weight(shape=shape, initializer=initializers("kernel"), name=name)

        with keras.name_scope(self.name):
            self.kernel = None if tied else matrix("kernel", size, vocab_size)
            projected = tied and size != width
            self.projection = matrix("projection", size, width) if projected else None
            self.direct = matrix("direct", direct, vocab_size) if direct else None
            self.bias = self.add_weight(
                shape=(vocab_size,), initializer=initializers("bias"), name="bias"
            )

    def call(self, features: Tensor) -> Tensor:
        logits = self.bias
        if self.direct is not None:
            logits = logits + product(features[..., self.size :], self.direct)
            features = features[..., : self.size]
        if self.projection is not None:
            features = product(features, self.projection)
        is_one_token = all(size == 1 for size in features.shape[:-1])
        if self.kernel is None and is_one_token and is_step_compiled():
            # For one token, XLA would transpose the whole table before a product.
            return ops.sum(self._table() * features[..., None, :], axis=-1) + logits
        kernel = ops.transpose(self._table()) if self.kernel is None else self.kernel
        return product(features, kernel) + logits

    def mean_loss(self, features: Tensor, targets: Tensor) -> Tensor:
        """features [N, H], targets [N] -> the mean of the nats, as training needs it."""
        if self.direct is not None:
            return ops.mean(softmax_nats(self(features), targets))
        if self.projection is not None:
            features = product(features, self.projection)
        is_tied = self.kernel is None
        kernel = ops.copy(self._table() if is_tied else self.kernel)
        return mean_softmax_loss(features, kernel, ops.copy(self.bias), targets, is_tied)

    def sampled_loss(
        self, features: Tensor, targets: Tensor, candidates: Tensor, log_weights: Tensor
    ) -> Tensor:
        """An estimate of `mean_loss` that reads only the targets' and the candidates' weights."""
        ids = ops.concatenate([targets, candidates])

        def columns(matrix: Tensor) -> Tensor:
            return ops.transpose(ops.take(matrix, ids, axis=1))

        x = features[:, : self.size]
        if self.projection is not None:
            x = product(x, self.projection)
        rows = ops.take(self._table(), ids, axis=0) if self.kernel is None else columns(self.kernel)
        if self.direct is not None:
            x = ops.concatenate([x, features[:, self.size :]], axis=1)
            rows = ops.concatenate([rows, columns(self.direct)], axis=1)
        biases = ops.take(self.bias, ids, axis=0)
        return sampled_softmax_loss(x, rows, biases, ids, log_weights)
