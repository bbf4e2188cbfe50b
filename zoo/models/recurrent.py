"""A stack of recurrent layers between an embedding and a head."""

import itertools
import math

from keras import ops

from zoo.backend import Tensor
from zoo.models.language_model import LanguageModel
from zoo.models.layers.dropout import Dropout
from zoo.models.layers.ends import Head, embedding_layer
from zoo.models.layers.penalties import ActivationPenalties
from zoo.models.layers.recurrence import Carry, Cell, Recurrence
from zoo.settings.models import Recurrent


class RecurrentModel(LanguageModel):
    """The state is every layer's vectors side by side: [B, carry_size * the sum of the widths]."""

    def __init__(
        self, settings: Recurrent, cell: Cell, vocab_size: int, kind: type[Recurrence] = Recurrence
    ) -> None:
        super().__init__(name=settings.family())
        self.cell, self.widths = cell, settings.widths
        self.embedding = embedding_layer(settings, vocab_size, settings.embedding_width)
        self.stack = [
            kind(settings, cell, input_size, width, f"{settings.family()}_{number}")
            for number, (input_size, width) in enumerate(settings.layer_sizes, 1)
        ]
        self.dropout = Dropout(settings.dropout, same_along_time=settings.locked_dropout)
        self.head = Head(settings, self.embedding, self.widths[-1])
        self.token_dropout = Dropout(settings.token_dropout)
        self.rates = settings.dropout_rates
        self.penalties = ActivationPenalties(settings)

    def initial_state(self, batch_size: int | Tensor) -> Tensor:
        return ops.zeros((batch_size, self.cell.carry_size * sum(self.widths)))

    def carries(self, state: Tensor) -> list[Carry]:
        ends = itertools.accumulate((self.cell.carry_size * w for w in self.widths), initial=0)
        layers = (state[:, start:end] for start, end in itertools.pairwise(ends))
        return [tuple(ops.split(layer, self.cell.carry_size, axis=-1)) for layer in layers]

    def features(
        self, tokens: Tensor, state: Tensor, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        tokens, ids = ops.transpose(tokens), None
        is_undropped = not (self.rates[0] or self.token_dropout.rate)
        if (
            training
            and is_undropped
            and 2 * self.embedding.input_dim < math.prod(n or 0 for n in tokens.shape)
        ):
            x, ids = ops.copy(self.embedding.embeddings), tokens  # fewer rows than the window has
        else:
            x = self.embedding(tokens)  # [T, B, E]
            x = self.token_dropout(x, groups=tokens[..., None], training=training)
            x = self.dropout(x, rate=self.rates[0], training=training)
        vectors: list[Tensor] = []
        for layer, carry, rate in zip(self.stack, self.carries(state), self.rates[1:], strict=True):
            whole, carry = layer(x, carry, ids=ids, training=training)  # [T, B, H]
            x, ids = self.dropout(whole, rate=rate, training=training), None
            vectors += carry
        x = self.penalties(x, whole, training=training)
        return ops.transpose(x, (1, 0, 2)), ops.concatenate(vectors, axis=-1)
