"""A stack of recurrent layers between an embedding and a head."""

from keras import ops

from zoo.backend import Tensor
from zoo.models.language_model import LanguageModel
from zoo.models.layers.dropout import Dropout
from zoo.models.layers.ends import Head, embedding_layer
from zoo.models.layers.recurrence import Carry, Cell, Recurrence
from zoo.settings.models import Recurrent


class RecurrentModel(LanguageModel):
    """The state is every layer's vectors side by side: [B, layers * carry_size * H]."""

    def __init__(self, settings: Recurrent, cell: Cell, vocab_size: int) -> None:
        super().__init__(name=settings.family())
        self.cell, self.hidden_size = cell, settings.hidden_size
        self.embedding = embedding_layer(settings, vocab_size, settings.embedding_width)
        input_sizes = [settings.embedding_width] + [settings.hidden_size] * (settings.layers - 1)
        self.stack = [
            Recurrence(settings, cell, size, f"{settings.family()}_{number}")
            for number, size in enumerate(input_sizes, 1)
        ]
        self.dropout = Dropout(settings.dropout)
        self.head = Head(settings, self.embedding, settings.hidden_size)

    def initial_state(self, batch_size: int | Tensor) -> Tensor:
        return ops.zeros((batch_size, len(self.stack) * self.cell.carry_size * self.hidden_size))

    def carries(self, state: Tensor) -> list[Carry]:
        layers = ops.split(state, len(self.stack), axis=-1)
        return [tuple(ops.split(layer, self.cell.carry_size, axis=-1)) for layer in layers]

    def features(
        self, tokens: Tensor, state: Tensor, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        x = self.dropout(self.embedding(ops.transpose(tokens)), training=training)  # [T, B, E]
        vectors: list[Tensor] = []
        for layer, carry in zip(self.stack, self.carries(state), strict=True):
            x, carry = layer(x, carry, training=training)  # [T, B, H]
            x = self.dropout(x, training=training)
            vectors += carry
        return ops.transpose(x, (1, 0, 2)), ops.concatenate(vectors, axis=-1)
