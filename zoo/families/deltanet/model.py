"""Gated DeltaNet (Yang et al. 2024), with the negative eigenvalues of Grazzi et al. (2024)."""

from typing import Any

import numpy as np
from keras import ops

from zoo.backend import Tensor
from zoo.families.base.matrix_memory import (
    first_step_biases,
    log_decays,
    outer,
    read,
    read_all,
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
from zoo.families.deltanet.settings import DeltaNet
from zoo.layers.precision import product


class DeltaNetMixer(Mixer):
    """The gated delta rule: S <- a S + beta k (v - a S' k)', which is read as o = S' q."""

    def __init__(self, settings: DeltaNet, name: str) -> None:
        width, heads = settings.hidden_size, settings.heads
        size = width // heads
        super().__init__(settings, name, 3 * width, (heads, size, size))
        self.width, self.heads = width, heads
        # A step multiplies the memory along its key by 1 - beta, which is negative past 1.
        self.largest_beta = 2 if settings.negative_eigenvalues else 1
        self.project = self.matrix("project", width, 4 * width + 2 * heads)
        self.step_bias = self.vector("step_bias", first_step_biases(heads))
        self.log_rate = self.vector("log_rate", np.log(16 * (np.arange(heads) + 0.5) / heads))
        self.gain = self.vector("gain", np.ones(size))
        self.merge = self.output_matrix("merge", width, width)

    def call(
        self, x: Tensor, recent: Tensor, memory: Memory, training: bool = False
    ) -> tuple[Tensor, Tensor, Memory, Gates]:
        width, heads = self.width, self.heads
        qkv, gate, beta, step = split(product(x, self.project), 3 * width, width, heads)
        qkv, recent = self.convolve(qkv, recent)
        q, k, v = (by_head(part, heads) for part in split(silu(qkv), width, width))
        q = _l2_norm(q) / (width // heads) ** 0.5
        k = _l2_norm(k)
        beta = self.largest_beta * ops.sigmoid(beta)
        log_a = -ops.exp(self.log_rate) * ops.softplus(step + self.step_bias)
        memory, o = self.recur(memory, (q, k, v, beta[..., None], log_a))
        y = product(heads_joined(rms_norm(o) * self.gain) * silu(gate), self.merge)
        return y, recent, memory, {"forget": ops.exp(log_a), "beta": beta}

    def step(self, memory: Memory, inputs: Memory) -> tuple[Memory, Tensor]:
        (S,) = memory
        q, k, v, beta, log_a = inputs
        a = ops.exp(log_a)[..., None, None]
        S = a * S
        S = S + outer(k, beta * (v - read(S, k)))  # the delta rule: move what k reads towards v
        return (S,), read(S, q)

    def chunk(self, memory: Memory, inputs: Memory) -> tuple[Memory, Tensor]:
        (S,) = memory
        q, k, v, beta, log_a = inputs
        G, log_M = log_decays(log_a)
        left, M = ops.exp(G), ops.exp(log_M)
        # What a token writes depends on what the earlier ones wrote: (I + A) u = errors.
        A = ops.einsum("bihn,bjhn->bhij", beta * k, k) * M
        errors = beta * (v - left[..., None] * read_all(S, k))
        u = ops.einsum("bhij,bjhp->bihp", _unit_lower_inverse(A), errors)
        S, o = write_and_read(S, q, k, u, left, M)
        return (S,), o


def _l2_norm(x: Tensor) -> Tensor:
    return x * ops.rsqrt(ops.sum(x * x, axis=-1, keepdims=True) + 1e-6)


@ops.custom_gradient
def _unit_lower_inverse(A: Tensor) -> tuple[Tensor, Any]:
    """The inverse of I + the part of A [..., T, T] that lies below its diagonal.

    Each round joins the exact inverses of two diagonal blocks into that of one twice the size.
    A power series would need as few products, but its terms cancel badly when keys repeat.
    """
    length = A.shape[-1]
    i, j = np.indices((length, length))

    def joining(size: int) -> Tensor:
        """The entries of A that lead from one block of this size to the other of its pair."""
        is_in_the_other_block = ((i // size) ^ (j // size)) == 1
        return A * ((i > j) & is_in_the_other_block).astype("float32")

    inverse = np.eye(length, dtype="float32") - joining(1)
    for doublings in range(1, (length - 1).bit_length()):
        inverse = inverse - ops.matmul(ops.matmul(inverse, joining(2**doublings)), inverse)

    def backward(upstream: Tensor) -> Tensor:
        transposed = ops.swapaxes(inverse, -1, -2)
        return -ops.matmul(ops.matmul(transposed, upstream), transposed) * (i > j).astype("float32")

    return inverse, backward
