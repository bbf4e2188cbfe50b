"""The memory of Mamba-2, DeltaNet and the mLSTM: a matrix S for each head.

A token writes S <- a S + k v', and reads o = S' q.
The letters of the axes: b batch, t i j time, h head, n a key's width, p a value's.
"""

import numpy as np
from keras import ops

from zoo.backend import Tensor

NEVER = -1e30  # the logarithm of 0, but finite


def outer(k: Tensor, v: Tensor) -> Tensor:
    """k v', for each head."""
    return k[..., :, None] * v[..., None, :]


def read(S: Tensor, q: Tensor) -> Tensor:
    """S' q, for each head."""
    return ops.sum(S * q[..., :, None], axis=-2)


def log_decays(log_a: Tensor) -> tuple[Tensor, Tensor]:
    """log a [B, T, H] -> its running sum G, and G_i - G_j [B, H, T, T], which is NEVER for i < j.

    Each difference is summed by itself: after one shut gate, subtracting would lose the digits.
    """
    is_past = np.tri(log_a.shape[1], dtype="float32")
    terms = ops.swapaxes(log_a, 1, 2)[:, :, None, :] * is_past
    between = ops.einsum("bhit,tj->bhij", terms, np.tril(is_past, -1))
    return ops.swapaxes(ops.sum(terms, axis=-1), 1, 2), ops.where(is_past > 0, between, NEVER)


def read_all(S: Tensor, q: Tensor) -> Tensor:
    """S' q, for each head and each token of a chunk."""
    return ops.einsum("bthn,bhnp->bthp", q, S)


def write_and_read(
    S: Tensor, q: Tensor, k: Tensor, v: Tensor, left: Tensor, M: Tensor
) -> tuple[Tensor, Tensor]:
    """Take a whole chunk at once. Returns the matrix after it, and what each token reads.

    At token i, `left` [B, T, H] of S remains, and M_ij [B, H, T, T] of what token j wrote.
    """
    attention = ops.einsum("bihn,bjhn->bhij", q, k) * M
    o = left[..., None] * read_all(S, q) + ops.einsum("bhij,bjhp->bihp", attention, v)
    faded_k = k * ops.swapaxes(M[:, :, -1], 1, 2)[..., None]  # as of the chunk's last token
    S = left[:, -1, :, None, None] * S + ops.einsum("bthn,bthp->bhnp", faded_k, v)
    return S, o


def first_step_biases(heads: int) -> np.ndarray:
    """Biases whose softplus is spread evenly, on a logarithmic scale, over 0.001 to 0.1."""
    return np.log(np.expm1(0.001 * 100 ** ((np.arange(heads) + 0.5) / heads)))
