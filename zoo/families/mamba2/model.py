"""Mamba-2 (Dao and Gu 2024): S <- a S + B (delta x)', and y = S' C + skip x."""

import numpy as np
from keras import ops

from zoo.backend import Tensor
from zoo.families.base.matrix_memory import (
    first_step_biases,
    log_decays,
    outer,
    read,
    write_and_read,
)
from zoo.families.base.mixer import (
    Gates,
    Memory,
    Mixer,
    by_head,
    heads_joined,
    rms_norm,
    silu,
    split,
)
from zoo.families.mamba2.settings import Mamba2
from zoo.layers.precision import product


class Mamba2Mixer(Mixer):
    def __init__(self, settings: Mamba2, name: str) -> None:
        width, heads, size = settings.hidden_size, settings.heads, settings.state_size
        inner = settings.expansion * width
        channels = inner + 2 * size
        super().__init__(settings, name, channels, (heads, size, inner // heads))
        self.heads, self.size, self.inner = heads, size, inner
        self.project = self.matrix("project", width, inner + channels + heads)
        self.convolution_bias = self.vector("convolution_bias", np.zeros(channels))
        self.step_bias = self.vector("step_bias", first_step_biases(heads))
        self.log_rate = self.vector("log_rate", np.log(np.arange(1, heads + 1)))
        self.skip = self.vector("skip", np.ones(heads))
        self.gain = self.vector("gain", np.ones(inner))
        self.merge = self.output_matrix("merge", inner, width)

    def call(
        self, x: Tensor, recent: Tensor, memory: Memory, training: bool = False
    ) -> tuple[Tensor, Tensor, Memory, Gates]:
        z, xBC, delta = split(product(x, self.project), self.inner, self.inner + 2 * self.size)
        xBC, recent = self.convolve(xBC, recent)
        x, B, C = split(silu(xBC + self.convolution_bias), self.inner, self.size)
        x = by_head(x, self.heads)
        delta = ops.softplus(delta + self.step_bias)  # [B, T, heads]
        log_a = -delta * ops.exp(self.log_rate)
        v = delta[..., None] * x
        memory, y = self.recur(memory, (C, B, v, log_a))
        y = heads_joined(y + self.skip[:, None] * x)
        y = product(rms_norm(y * silu(z)) * self.gain, self.merge)
        return y, recent, memory, {"forget": ops.exp(log_a), "step": delta}

    def step(self, memory: Memory, inputs: Memory) -> tuple[Memory, Tensor]:
        (S,) = memory
        C, B, v, log_a = inputs  # all heads share B and C
        a = ops.exp(log_a)[..., None, None]
        S = a * S + outer(B[:, None], v)
        y = read(S, C[:, None])
        return (S,), y

    def chunk(self, memory: Memory, inputs: Memory) -> tuple[Memory, Tensor]:
        (S,) = memory
        C, B, v, log_a = inputs
        q, k = (ops.tile(x[:, :, None], (1, 1, self.heads, 1)) for x in (C, B))
        G, log_M = log_decays(log_a)
        S, y = write_and_read(S, q, k, v, left=ops.exp(G), M=ops.exp(log_M))
        return (S,), y
