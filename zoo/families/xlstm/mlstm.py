"""The mLSTM (Beck et al. 2024): a matrix memory, with an exponential input gate.

exp(I) would overflow, so S and n are kept divided by exp(m), where m is the largest logarithm so
far. Any m gives the same output, which is why no gradient need pass through it.
"""

import numpy as np
from keras import ops

from zoo.backend import Tensor
from zoo.families.base.matrix_memory import log_decays, outer, read, write_and_read
from zoo.families.base.mixer import (
    Gates,
    Memory,
    Mixer,
    by_head,
    heads_joined,
    layer_norm,
    silu,
    split,
)
from zoo.families.xlstm.settings import XLSTM
from zoo.layers.precision import product

_LARGEST_EXPONENT = 40.0


class MLSTMMixer(Mixer):
    """S <- f S + i k v' and n <- f n + i k, which are read as h = S' q / max(|q . n|, 1)."""

    def __init__(self, settings: XLSTM, name: str) -> None:
        width, heads = settings.hidden_size, settings.heads
        inner = settings.expansion * width
        size = inner // heads
        super().__init__(settings, name, inner, (heads, size, size), (heads, size), (heads,))
        self.heads, self.size, self.inner = heads, size, inner
        self.project = self.matrix("project", width, 2 * inner)
        self.convolution_bias = self.vector("convolution_bias", np.zeros(inner))
        self.query_key = self.matrix("query_key", heads, size, 2 * size)
        self.value = self.matrix("value", heads, size, size)
        self.gates = self.matrix("gates", 3 * inner, 2 * heads, start="zeros")
        biases = np.concatenate([np.zeros(heads), np.linspace(3, 6, heads)])
        self.gate_bias = self.vector("gate_bias", biases)
        self.gain = self.vector("gain", np.ones(inner))
        self.skip = self.vector("skip", np.ones(inner))
        self.merge = self.output_matrix("merge", inner, width)

    def call(
        self, x: Tensor, recent: Tensor, memory: Memory, training: bool = False
    ) -> tuple[Tensor, Tensor, Memory, Gates]:
        u, z = split(product(x, self.project), self.inner)
        convolved, recent = self.convolve(u, recent)
        convolved = silu(convolved + self.convolution_bias)
        q, k = split(self._within_heads(convolved, self.query_key), self.size)
        v = self._within_heads(u, self.value)
        qkv = ops.concatenate([heads_joined(part) for part in (q, k, v)], axis=-1)
        log_i, F = split(product(qkv, self.gates) + self.gate_bias, self.heads)
        memory, h = self.recur(memory, (q, k / self.size**0.5, v, log_i, ops.log_sigmoid(F)))
        h = heads_joined(layer_norm(h)) * self.gain + self.skip * convolved
        return product(h * silu(z), self.merge), recent, memory, {"forget": ops.sigmoid(F)}

    def step(self, memory: Memory, inputs: Memory) -> tuple[Memory, Tensor]:
        S, n, m_before = memory
        q, k, v, log_i, log_f = inputs
        m = ops.stop_gradient(ops.maximum(log_f + m_before, log_i))
        f = ops.exp(log_f + m_before - m)[..., None]
        i = ops.exp(log_i - m)[..., None]
        S = f[..., None] * S + outer(i * k, v)
        n = f * n + i * k
        h = _normalised(read(S, q), ops.sum(q * n, axis=-1), m)
        return (S, n, m), h

    def chunk(self, memory: Memory, inputs: Memory) -> tuple[Memory, Tensor]:
        S, n, m_before = memory
        q, k, v, log_i, log_f = inputs
        G, log_M = log_decays(log_f)
        log_left = G + m_before[:, None]
        log_M = log_M + ops.swapaxes(log_i, 1, 2)[:, :, None]
        m = ops.stop_gradient(ops.maximum(log_left, ops.swapaxes(ops.max(log_M, axis=-1), 1, 2)))
        left = ops.exp(log_left - m)
        M = ops.exp(log_M - ops.swapaxes(m, 1, 2)[..., None])
        # n is what S would hold if every value were 1, so it rides along as one more column.
        S = ops.concatenate([S, n[..., None]], axis=-1)
        v = ops.concatenate([v, ops.ones_like(v[..., :1])], axis=-1)
        S, o = write_and_read(S, q, k, v, left, M)
        memory = (S[..., :-1], S[..., -1], m[:, -1])
        return memory, _normalised(o[..., :-1], o[..., -1], m)

    def _within_heads(self, x: Tensor, matrices: Tensor) -> Tensor:
        return ops.einsum("bthp,hpn->bthn", by_head(x, self.heads), matrices)


def _normalised(o: Tensor, q_dot_n: Tensor, m: Tensor) -> Tensor:
    """h = o / max(|q . n|, 1)."""
    one = ops.exp(ops.minimum(-m, _LARGEST_EXPONENT))  # 1, on the scale of S and n
    return o * (1 / (ops.maximum(ops.abs(q_dot_n), one) + 1e-6))[..., None]
