"""Whole distributions made from the recent text: faded counts, and the neural cache."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from zoo.families.mixture.arrays import Array, Operations

CACHE_PLACES, KEY_SIZE = 1024, 32
_SHARPNESS = 10.0
_KEY_TOKENS = 384  # the commonest, whose predicted probabilities stand for a network's state
_TINY = 1e-20  # keeps old counts from fading into denormal numbers, which are slow


class Part(NamedTuple):
    """A distribution for each of N tokens. Where its total is 0, the part has nothing to say."""

    mass: Array  # [N, V]
    total: Array  # [N, 1]


def faded_counts(
    xp: Operations, tokens: Array, before: Array, half_life: float
) -> tuple[Part, Array]:
    """tokens [B, T] and the counts before them [B, V] -> the part, and the counts after them."""
    rows, size, time = xp.shape(tokens)[0], before.shape[1], xp.arange(xp.shape(tokens)[1])
    rate, ages = -math.log(2) / half_life, xp.floats(time[:, None] - time)
    fresh = xp.exp(xp.maximum(rate * xp.maximum(ages, 0), -40)) * xp.floats(ages >= 0)  # [T, T]
    kept = fresh[:, :1] * math.exp(rate)
    cells = (xp.arange(rows)[:, None] * xp.shape(time)[0] + time)[..., None] * size + tokens[:, None]
    counts = xp.added(before[:, None] * kept, cells, fresh + xp.zeros(rows)[:, None, None])
    total = xp.total(before, 1)[:, None] * kept[:, 0] + xp.total(fresh, 1)
    return Part(xp.reshape(counts, (-1, size)), xp.reshape(total, (-1, 1))), counts[:, -1] + _TINY


def key_map(p: np.ndarray, counts: np.ndarray) -> dict[str, np.ndarray]:
    """From predictions [N, V] to keys: their log-probabilities' main directions, whitened.

    The contract hides a network's features, but its logits are a linear map of them.
    """
    tokens = np.argsort(-counts, kind="stable")[:_KEY_TOKENS]
    logs = np.log(p[:, tokens].astype(np.float64) + _TINY)
    centring = np.eye(len(tokens)) - 1 / len(tokens)  # which takes out the softmax's divisor
    variances, directions = np.linalg.eigh(np.cov(logs @ centring, rowvar=False))
    main = centring @ (directions / np.sqrt(np.maximum(variances, 1e-2)))[:, ::-1][:, :KEY_SIZE]
    main = np.pad(main, [(0, 0), (0, KEY_SIZE - main.shape[1])]).astype(np.float32)
    return {"key_tokens": tokens, "key_map": main, "key_mean": logs.mean(0).astype(np.float32)}


def keys_of(xp: Operations, stored: Mapping[str, Array], members: list[Array]) -> Array:
    """The members' predictions, each [N, V] -> keys of length 1, [N, KEY_SIZE]."""
    logs = sum(xp.log(xp.take(p, stored["key_tokens"], 1) + _TINY) for p in members)
    keys = (logs / len(members) - stored["key_mean"]) @ stored["key_map"]
    return keys / xp.sqrt(xp.squares(keys) + 1e-12)[:, None]


def neural_cache(
    xp: Operations, keys: Array, count: Array, history: Array, reach: Array, size: int
) -> Part:
    """What followed like keys lately (Grave et al. 2017), for the `count` latest of each row.

    `keys` [B, S, KEY_SIZE] and `history` [B, at least S] run backwards. `reach` is [B, count].
    """
    rows, places = xp.shape(keys)[0], xp.arange(xp.shape(keys)[1])[1:]
    asking = xp.arange(count)[::-1]
    ages = places - asking[:, None]
    is_seen = (ages > 0) & (ages <= xp.minimum(reach, CACHE_PLACES)[..., None])
    likeness = xp.take(keys, asking, 1) @ xp.transposed(keys[:, 1:])
    weights = xp.exp(_SHARPNESS * (likeness - 1)) * xp.floats(is_seen)
    followers = xp.minimum(xp.ints(history[:, : xp.shape(places)[0]]), size - 1)
    cells = xp.reshape(xp.arange(rows * count), (rows, count, 1)) * size + followers[:, None]
    mass = xp.added(xp.zeros(rows * count * size), cells, weights)
    return Part(xp.reshape(mass, (-1, size)), xp.reshape(xp.total(weights, 2), (-1, 1)))
