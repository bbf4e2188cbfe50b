"""What models of a fixed context share: their state is their last tokens."""

from keras import ops

from zoo.backend import Tensor
from zoo.models.language_model import LanguageModel
from zoo.models.layers.dropout import Dropout
from zoo.models.layers.ends import embedding_layer
from zoo.settings.models import CBOW, MLP


class WindowedModel(LanguageModel):
    def __init__(self, settings: CBOW | MLP, vocab_size: int, boundary_id: int) -> None:
        super().__init__(name=settings.family())
        self.context, self.boundary_id = settings.context, boundary_id
        self.embedding = embedding_layer(settings, vocab_size, settings.embedding_size)
        self.dropout = Dropout(settings.dropout)

    def initial_state(self, batch_size: int | Tensor) -> Tensor:
        # One token more than is needed, so that a context of 1 does not have an empty state.
        return ops.zeros((batch_size, self.context), "int32") + self.boundary_id

    def windows(self, tokens: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """The embeddings of each position's context, oldest first: [B, T, context, E]."""
        seen = ops.concatenate([state, tokens], axis=1)
        shifted = [seen[:, 1 + i : (1 + i - self.context) or None] for i in range(self.context)]
        return self.embedding(ops.stack(shifted, axis=-1)), seen[:, -self.context :]
