"""A stack of recurrent layers between an embedding and a head."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from zoo.backend import Tensor
from zoo.families.base.cell import Recurrent
from zoo.layers import stock
from zoo.layers.dropout import Dropout
from zoo.layers.head import Head, embedding_layer
from zoo.layers.language_model import LanguageModel
from zoo.layers.penalties import ActivationPenalties
from zoo.layers.recurrence import Carry, Recurrence


class RecurrentModel(LanguageModel):
    """A model of recurrent layers.

    Its state is every layer's vectors side by side: [B, carry_size * the sum of the widths].
    """

    def __init__(
        self,
        settings: Recurrent,
        vocab_size: int,
        layer_class: Callable[..., Recurrence] = Recurrence,
    ) -> None:
        super().__init__(name=settings.short_name())
        self.cell, self.widths = settings, settings.widths
        self.embedding = embedding_layer(
            settings.initializers(), vocab_size, settings.embedding_width
        )
        self.stack = [
            layer_class(settings, input_size, width, f"{self.name}_{number}")
            for number, (input_size, width) in enumerate(settings.layer_sizes, 1)
        ]
        self.dropout = Dropout(settings.dropout, same_along_time=settings.locked_dropout)
        self.head = Head(settings.initializers(), self.embedding, self.widths[-1], settings.tied)
        self.token_dropout = Dropout(settings.token_dropout)
        self.rates = settings.dropout_rates
        self.penalties = ActivationPenalties(settings.activation_penalty, settings.change_penalty)
        if settings.is_custom():
            self.stack[0].check_step_back()

    def initial_state(self, batch_size: int | Tensor) -> Tensor:
        return ops.zeros((batch_size, self.cell.carry_size * sum(self.widths)))

    def carries(self, state: Tensor) -> list[Carry]:
        """Cut the state into each layer's carry."""
        ends = itertools.accumulate((self.cell.carry_size * w for w in self.widths), initial=0)
        layers = (state[:, start:end] for start, end in itertools.pairwise(ends))
        return [tuple(ops.split(layer, self.cell.carry_size, axis=-1)) for layer in layers]

    def features(
        self, tokens: Tensor, state: Tensor, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        tokens = ops.transpose(tokens)  # [T, B]
        ids = None
        if training and self._table_is_cheaper(tokens):
            x = ops.copy(self.embedding.embeddings)  # [V, E]
            ids = tokens
        else:
            x = self.embedding(tokens)  # [T, B, E]
            x = self.token_dropout(x, groups=tokens[..., None], training=training)
            x = self.dropout(x, rate=self.rates[0], training=training)
        vectors: list[Tensor] = []
        for layer, carry, rate in zip(self.stack, self.carries(state), self.rates[1:], strict=True):
            whole, carry = layer(x, carry, ids=ids, training=training)  # [T, B, H]
            x = self.dropout(whole, rate=rate, training=training)
            ids = None  # only the first layer can be given the table
            vectors += carry
        x = self.penalties(x, whole, training=training)
        return ops.transpose(x, (1, 0, 2)), ops.concatenate(vectors, axis=-1)

    def _table_is_cheaper(self, tokens: Tensor) -> bool:
        """Whether the first layer should project the embedding table, and not the whole window."""
        if self.rates[0] or self.token_dropout.rate:  # which need the window itself
            return False
        window_rows = math.prod(size or 0 for size in tokens.shape)
        return 2 * self.embedding.input_dim < window_rows

    def gate_activations(self, tokens: Tensor) -> dict[str, dict[str, Tensor]]:
        x = self.embedding(tokens[:, None])
        activations = {}
        for layer, carry in zip(self.stack, self.carries(self.initial_state(1)), strict=True):
            activations[layer.name] = {k: gate[:, 0] for k, gate in layer.gates(x, carry).items()}
            x, _ = layer(x, carry)
        return activations

    def recurrent_matrices(self) -> dict[str, dict[str, Tensor]]:
        names = self.cell.gate_names
        matrices = {}
        for layer in self.stack:
            by_gate = ops.split(layer.recurrent_kernel, len(names), 1)
            matrices[layer.name] = dict(zip(names, by_gate, strict=True))
        return matrices

    def train_on_cudnn(self) -> None:
        for layer in self.stack:
            layer.train_on_stock_layer()

    def as_stock_keras(self) -> keras.Model | None:
        def body(tokens: Tensor, embed: Callable[[Tensor], Tensor]) -> Tensor:
            x = keras.layers.Dropout(self.dropout.rate)(embed(tokens))
            for layer in self.stack:
                x = stock.call_with(layer.stock_layer(name=layer.name), x, *layer.weights)
                x = keras.layers.Dropout(self.dropout.rate)(x)
            return x

        return stock.model_around(body, self) if self.cell.optional_method("stock_layer") else None

    def as_native_onnx(self) -> Any:
        from zoo.families.base.native_onnx import onnx_model

        return onnx_model(self) if self.cell.optional_method("onnx_operator") else None
