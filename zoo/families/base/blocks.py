"""A stack of residual blocks between an embedding and a head."""

import math

import keras
import numpy as np
from keras import ops

from zoo.backend import Tensor
from zoo.families.base.block_settings import Blocks
from zoo.families.base.mixer import Gates, Part, rms_norm, silu, split
from zoo.layers.dropout import Dropout
from zoo.layers.head import Head, embedding_layer
from zoo.layers.language_model import LanguageModel
from zoo.layers.precision import product


class BlockModel(LanguageModel):
    """The state is every block's, flattened and side by side."""

    def __init__(self, settings: Blocks, vocab_size: int) -> None:
        super().__init__(name=settings.short_name())
        start, width = settings.initializers(), settings.hidden_size
        self.embedding = embedding_layer(start, vocab_size, settings.embedding_width)
        self.widen = None
        if settings.embedding_width != width:
            shape = (settings.embedding_width, width)
            self.widen = self.add_weight(shape, start("kernel"), name="widen")
        self.dropout = Dropout(settings.dropout)
        self.blocks = [Block(settings, layer) for layer in range(settings.layers)]
        self.gain = self.add_weight((width,), "ones", name="gain")
        self.head = Head(start, self.embedding, width, settings.tied)

    def initial_state(self, batch_size: int | Tensor) -> Tensor:
        return ops.zeros((batch_size, sum(sum(block.sizes) for block in self.blocks)))

    def features(
        self, tokens: Tensor, state: Tensor, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        return self._through_blocks(tokens, state, training)[:2]

    def _through_blocks(
        self, tokens: Tensor, state: Tensor, training: bool = False
    ) -> tuple[Tensor, Tensor, dict[str, Gates]]:
        x = self.embedding(tokens) * self.embedding.output_dim**0.5  # [B, T, E]
        x = self.dropout(x, training=training)
        x = x if self.widen is None else product(x, self.widen)
        states, after, gates = split(state, *(sum(b.sizes) for b in self.blocks[:-1])), [], {}
        for block, own in zip(self.blocks, states, strict=True):
            x, parts, gates[block.mixer.name] = block(x, own, training=training)
            after += parts
        return rms_norm(x) * self.gain, ops.concatenate(after, axis=-1), gates

    def undecayed_weights(self) -> list[keras.Variable]:
        return [weight for weight in self.trainable_weights if len(weight.shape) == 1]

    def gate_activations(self, tokens: Tensor) -> dict[str, dict[str, Tensor]]:
        layers = self._through_blocks(tokens[None], self.initial_state(1))[2]
        return {name: {k: gate[0] for k, gate in gates.items()} for name, gates in layers.items()}

    def forget_gates(self, tokens: Tensor) -> dict[str, Tensor]:
        layers = self._through_blocks(tokens, self.initial_state(tokens.shape[0]))[2]
        return {name: gates["forget"] for name, gates in layers.items()}


class Block(Part):
    """x + mixer(norm(x)), and then, if it has one, x + mlp(norm(x))."""

    def __init__(self, settings: Blocks, layer: int) -> None:
        super().__init__(settings, f"block_{layer + 1}")
        width, self.mlp_width = settings.hidden_size, settings.mlp_width(layer)
        self.mixer_gain = self.vector("mixer_gain", np.ones(width))
        self.mixer = settings.mixer(layer, f"{settings.short_name()}_{layer + 1}")
        self.sizes = tuple(map(math.prod, self.mixer.state_shapes))
        self.dropout = Dropout(settings.dropout)
        if self.mlp_width:
            self.mlp_gain = self.vector("mlp_gain", np.ones(width))
            self.widen = self.matrix("widen", width, 2 * self.mlp_width)
            self.narrow = self.output_matrix("narrow", self.mlp_width, width)

    def call(
        self, x: Tensor, state: Tensor, training: bool = False
    ) -> tuple[Tensor, list[Tensor], Gates]:
        flat = zip(split(state, *self.sizes[:-1]), self.mixer.state_shapes, strict=True)
        recent, *memory = (ops.reshape(part, (-1, *shape)) for part, shape in flat)
        y, recent, after, gates = self.mixer(
            rms_norm(x) * self.mixer_gain, recent, tuple(memory), training=training
        )
        x = x + self.dropout(y, training=training)
        if self.mlp_width:  # SwiGLU
            gate, value = split(product(rms_norm(x) * self.mlp_gain, self.widen), self.mlp_width)
            x = x + self.dropout(product(silu(gate) * value, self.narrow), training=training)
        parts = zip((recent, *after), self.sizes, strict=True)
        return x, [ops.reshape(part, (-1, size)) for part, size in parts], gates
