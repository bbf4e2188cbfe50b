"""What models of a fixed context share: their state is their last tokens."""

from collections.abc import Callable

import keras
from keras import ops

from zoo.backend import Tensor
from zoo.families.base.settings import Windowed
from zoo.layers import stock
from zoo.layers.dropout import Dropout
from zoo.layers.head import embedding_layer
from zoo.layers.language_model import LanguageModel


class WindowedModel(LanguageModel):
    """The base of CBOW and the MLP, which see only the last `context` tokens."""

    def __init__(self, settings: Windowed, vocab_size: int, boundary_id: int) -> None:
        super().__init__(name=settings.short_name())
        self.context, self.boundary_id = settings.context, boundary_id
        self.embedding = embedding_layer(
            settings.initializers(), vocab_size, settings.embedding_size
        )
        self.dropout = Dropout(settings.dropout)

    def initial_state(self, batch_size: int | Tensor) -> Tensor:
        # One token more than is needed, so that a context of 1 does not have an empty state.
        return ops.zeros((batch_size, self.context), "int32") + self.boundary_id

    def windows(self, tokens: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the embeddings of each place's context, and the new state.

        The embeddings are [B, T, context, E], with the oldest token of a context first.
        """
        seen = ops.concatenate([state, tokens], axis=1)
        shifted = [seen[:, 1 + i : (1 + i - self.context) or None] for i in range(self.context)]
        return self.embedding(ops.stack(shifted, axis=-1)), seen[:, -self.context :]

    def as_stock_keras(self) -> keras.Model:
        def body(tokens: Tensor, embed: Callable[[Tensor], Tensor]) -> Tensor:
            padding = ((0, 0), (self.context - 1, 0))
            vectors = embed(ops.pad(tokens, padding, constant_values=self.boundary_id))
            shifted = [vectors[:, i : (1 + i - self.context) or None] for i in range(self.context)]
            return self.stock_features(shifted, keras.layers.Dropout(self.dropout.rate))

        return stock.model_around(body, self)

    def stock_features(self, vectors: list[Tensor], dropout: keras.Layer) -> Tensor:
        """`features` in Keras's own layers, from the embeddings at each place of the context."""
        raise NotImplementedError
