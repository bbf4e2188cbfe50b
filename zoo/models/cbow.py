"""Continuous bag of words, as a language model."""

from keras import ops

from zoo.backend import Tensor
from zoo.models.layers.ends import Head
from zoo.models.windowed import WindowedModel
from zoo.settings.models import CBOW


class CBOWModel(WindowedModel):
    def __init__(self, settings: CBOW, vocab_size: int, boundary_id: int) -> None:
        super().__init__(settings, vocab_size, boundary_id)
        self.head = Head(settings, self.embedding, settings.embedding_size)

    def features(
        self, tokens: Tensor, state: Tensor, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        vectors, state = self.windows(tokens, state)  # [B, T, context, E]
        bag = ops.sum(vectors, axis=2)  # the order of the words is lost here
        return self.dropout(bag, training=training), state
