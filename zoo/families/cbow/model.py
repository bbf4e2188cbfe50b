"""Continuous bag of words, as a language model."""

import keras
from keras import ops

from zoo.backend import Tensor
from zoo.families.base.windowed import WindowedModel
from zoo.families.cbow.settings import CBOW
from zoo.layers.head import Head


class CBOWModel(WindowedModel):
    def __init__(self, settings: CBOW, vocab_size: int, boundary_id: int) -> None:
        super().__init__(settings, vocab_size, boundary_id)
        self.head = Head(
            settings.initializers(), self.embedding, settings.embedding_size, settings.tied
        )

    def features(
        self, tokens: Tensor, state: Tensor, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        vectors, state = self.windows(tokens, state)  # [B, T, context, E]
        bag = ops.sum(vectors, axis=2)  # the order of the words is lost here
        return self.dropout(bag, training=training), state

    def stock_features(self, vectors: list[Tensor], dropout: keras.Layer) -> Tensor:
        return dropout(sum(vectors[1:], vectors[0]))
