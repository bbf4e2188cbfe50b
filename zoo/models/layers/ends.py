"""The two ends of a model: from tokens to vectors, and from features to logits."""

import keras
from keras import ops

from zoo.backend import Tensor
from zoo.models.layers.initializers import initializer
from zoo.models.layers.loss import mean_softmax_loss, softmax_nats
from zoo.models.layers.precision import product
from zoo.settings.models import Embedded


def embedding_layer(settings: Embedded, vocab_size: int, width: int) -> keras.layers.Embedding:
    layer = keras.layers.Embedding(
        vocab_size,
        width,
        embeddings_initializer=initializer(settings, "embedding"),
        name="embedding",
    )
    layer.build(None)
    return layer


class Head(keras.Layer):
    """logits = features W + b. When tied, W is the embedding table, after a projection if needed.

    The last `direct_size` features bypass that and have a matrix of their own.
    """

    def __init__(
        self, settings: Embedded, embedding: keras.layers.Embedding, size: int, direct_size: int = 0
    ) -> None:
        super().__init__(name="head")
        self.size = size
        # Behind a function, so that Keras does not count the table as this layer's too.
        self._table = lambda: embedding.embeddings
        vocab_size, width = embedding.input_dim, embedding.output_dim

        def matrix(name: str, *shape: int) -> keras.Variable:
            return self.add_weight(
                shape=shape, initializer=initializer(settings, "kernel"), name=name
            )

        with keras.name_scope(self.name):
            self.kernel = None if settings.tied else matrix("kernel", size, vocab_size)
            projected = settings.tied and size != width
            self.projection = matrix("projection", size, width) if projected else None
            self.direct = matrix("direct", direct_size, vocab_size) if direct_size else None
            self.bias = self.add_weight(
                shape=(vocab_size,), initializer=initializer(settings, "bias"), name="bias"
            )

    def call(self, features: Tensor) -> Tensor:
        logits = self.bias
        if self.direct is not None:
            logits = logits + product(features[..., self.size :], self.direct)
            features = features[..., : self.size]
        if self.projection is not None:
            features = product(features, self.projection)
        if self.kernel is None and all(size == 1 for size in features.shape[:-1]):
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
