"""The neural cache (Grave et al. 2017): what followed when the members predicted as they do now."""

import math
from collections.abc import Mapping

import numpy as np

from zoo.families.mixture.arrays import Array, Operations

CACHE_PLACES, KEY_SIZE = 1024, 32
_SHARPNESS = 12.0
_KEY_TOKENS = 384  # the commonest, whose predicted probabilities stand for a network's state
_LEAST_P, _LEAST_VARIANCE, _LEAST_SQUARE = 1e-20, 1e-2, 1e-12


def key_map(p: np.ndarray, counts: np.ndarray) -> dict[str, np.ndarray]:
    """From predictions [N, V] to keys: their log-probabilities' main directions, whitened.

    The contract hides a network's features, but its logits are a linear map of them.
    """
    tokens = np.argsort(-counts, kind="stable")[:_KEY_TOKENS]
    logs = np.log(p[:, tokens].astype(np.float64) + _LEAST_P)
    centring = np.eye(len(tokens)) - 1 / len(tokens)  # which takes out the softmax's divisor
    variances, directions = np.linalg.eigh(np.cov(logs @ centring, rowvar=False))
    whitened = directions / np.sqrt(np.maximum(variances, _LEAST_VARIANCE))
    main = centring @ whitened[:, ::-1][:, :KEY_SIZE]
    main = np.pad(main, [(0, 0), (0, KEY_SIZE - main.shape[1])]).astype(np.float32)
    return {"key_tokens": tokens, "key_map": main, "key_mean": logs.mean(0).astype(np.float32)}


def keys_of(xp: Operations, stored: Mapping[str, Array], members: list[Array]) -> Array:
    """The members' predictions, each [N, V] -> keys of length 1, [N, KEY_SIZE]."""
    logs = sum(xp.log(xp.take(p, stored["key_tokens"], 1) + _LEAST_P) for p in members)
    keys = ((logs / len(members) - stored["key_mean"])[:, None] @ stored["key_map"])[:, 0]
    return keys / xp.sqrt(xp.sum_of_squares(keys) + _LEAST_SQUARE)[:, None]


def visible_keys(places: int, at_once: int) -> np.ndarray:
    """Which earlier keys each of the latest may look at. Both axes run backwards."""
    ages = np.arange(1, places + at_once) - np.arange(at_once)[:, None]
    return ((ages > 0) & (ages <= places)).astype(np.float32)


def cached_weights(
    xp: Operations, keys: Array, count: Array, history: Array, is_visible: Array, size: int
) -> Array:
    """[N, V]: the weight of each token, after each of the `count` latest tokens of each row.

    `keys` [B, S, KEY_SIZE] and `history` [B, at least S] run backwards. In `history`, the
    vocabulary's `size` stands for no token.
    """
    rows, places = xp.shape(keys)[0], xp.shape(keys)[1] - 1
    likeness = (keys[:, :count][:, ::-1] * _SHARPNESS) @ xp.transposed(keys[:, 1:])
    weights = xp.exp(likeness)
    weights *= is_visible[:count, :places][::-1]
    weights *= xp.floats(history[:, None, 1 : places + 1] < size) * math.exp(-_SHARPNESS)
    followers = xp.minimum(xp.ints(history[:, None, :places]), size - 1)
    starts = xp.reshape(xp.arange(rows * count), (rows, count, 1)) * size
    return xp.scatter_add(xp.zeros(rows * count, size), starts + followers, weights)
