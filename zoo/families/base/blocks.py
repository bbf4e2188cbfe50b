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
    """A model of residual blocks. Its state is every block's, flattened and side by side."""

    def __init__(self, settings: Blocks, vocab_size: int) -> None:
        super().__init__(name=settings.short_name())
        initializers = settings.initializers()
        width = settings.hidden_size
        self.embedding = embedding_layer(initializers, vocab_size, settings.embedding_width)
        self.widen = None
        if settings.embedding_width != width:
            shape = (settings.embedding_width, width)
            self.widen = self.add_weight(shape, initializers("kernel"), name="widen")
        self.dropout = Dropout(settings.dropout)
        self.blocks = [Block(settings, layer) for layer in range(settings.layers)]
        self.gain = self.add_weight((width,), "ones", name="gain")
        self.head = Head(initializers, self.embedding, width, settings.tied)

    def initial_state(self, batch_size: int | Tensor) -> Tensor:
        return ops.zeros((batch_size, sum(sum(block.sizes) for block in self.blocks)))

    def features(
        self, tokens: Tensor, state: Tensor, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        features, state, _ = self._through_blocks(tokens, state, training)
        return features, state

    def _through_blocks(
        self, tokens: Tensor, state: Tensor, training: bool = False
    ) -> tuple[Tensor, Tensor, dict[str, Gates]]:
        x = self.embedding(tokens) * self.embedding.output_dim**0.5  # [B, T, E]
        x = self.dropout(x, training=training)
        if self.widen is not None:
            x = product(x, self.widen)
        sizes = [sum(block.sizes) for block in self.blocks]
        after: list[Tensor] = []
        gates: dict[str, Gates] = {}
        for block, block_state in zip(self.blocks, split(state, *sizes[:-1]), strict=True):
            x, parts, block_gates = block(x, block_state, training=training)
            after += parts
            gates[block.mixer.name] = block_gates
        return rms_norm(x) * self.gain, ops.concatenate(after, axis=-1), gates

    def undecayed_weights(self) -> list[keras.Variable]:
        return [weight for weight in self.trainable_weights if len(weight.shape) == 1]

    def gate_activations(self, tokens: Tensor) -> dict[str, dict[str, Tensor]]:
        _, _, layers = self._through_blocks(tokens[None], self.initial_state(1))
        return {name: {k: gate[0] for k, gate in gates.items()} for name, gates in layers.items()}

    def forget_gates(self, tokens: Tensor) -> dict[str, Tensor]:
        _, _, layers = self._through_blocks(tokens, self.initial_state(tokens.shape[0]))
        return {name: gates["forget"] for name, gates in layers.items()}


class Block(Part):
    """A residual block: x + mixer(norm(x)), and then, if it has an MLP, x + mlp(norm(x))."""

    def __init__(self, settings: Blocks, layer: int) -> None:
        super().__init__(settings, f"block_{layer + 1}")
        width = settings.hidden_size
        self.mlp_width = settings.mlp_width(layer)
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

        normed = rms_norm(x) * self.mixer_gain
        y, recent, after, gates = self.mixer(normed, recent, tuple(memory), training=training)
        x = x + self.dropout(y, training=training)

        if self.mlp_width:
            normed = rms_norm(x) * self.mlp_gain
            gate, value = split(product(normed, self.widen), self.mlp_width)
            y = product(silu(gate) * value, self.narrow)  # SwiGLU
            x = x + self.dropout(y, training=training)

        parts = zip((recent, *after), self.sizes, strict=True)
        return x, [ops.reshape(part, (-1, size)) for part, size in parts], gates
