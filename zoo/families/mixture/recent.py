"""Whole distributions made from the recent text: faded counts, and the neural cache."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from zoo.families.mixture.arrays import Array, Operations

CACHE_PLACES, KEY_SIZE = 1024, 32
_FADINGS = (256, 32, 4)  # the window's length over each half-life
_SHARPNESS = 12.0
_KEY_TOKENS = 384  # the commonest, whose predicted probabilities stand for a network's state
_TINY = 1e-20  # keeps old counts from fading into denormal numbers, which are slow


class Fadings(NamedTuple):
    """How often each token has come, with H half-lives, as of each of T tokens in B rows.

    They stay as sums, since spelling them out for all V tokens would take most of the time.
    """

    before: Array  # [B, H, V]: the counts before those tokens
    kept: Array  # [T, H]: what is left of them
    tokens: Array  # [B, T]
    fresh: Array  # [T, T, H]: what is left at each of the tokens of each other one

    @classmethod
    def of(cls, xp: Operations, tokens: Array, before: Array, fading: Array) -> "Fadings":
        """`fading` [ages, H] is what is left of a count, and its last row is 0."""
        time = xp.arange(xp.shape(tokens)[1])
        ages = time[:, None] - time
        fresh = xp.take(fading, xp.where(ages < 0, fading.shape[0] - 1 + 0 * ages, ages))
        return cls(before, xp.take(fading, time + 1), tokens, fresh)

    def totals(self, xp: Operations) -> Array:
        """[N, H]"""
        totals = xp.total(self.before, 2)[:, None] * self.kept + xp.total(self.fresh, 1)
        return xp.reshape(totals, (-1, self.kept.shape[1]))

    def counts(self, xp: Operations, asked: Array) -> Array:
        """asked [N, Q] -> [N, Q, H]."""
        (_, lives, size), rows = self.before.shape, xp.shape(self.tokens)[0]
        by_row = xp.reshape(asked, (rows, -1, asked.shape[1], 1))
        cells = xp.reshape(xp.arange(rows * lives), (rows, 1, 1, lives)) * size + by_row
        old = xp.take(xp.reshape(self.before, (-1,)), cells) * self.kept[:, None]
        new = xp.floats(xp.floats(by_row) == xp.floats(self.tokens)[:, None, None]) @ self.fresh
        return xp.reshape(old + new, (-1, asked.shape[1], lives))

    def weighted(self, xp: Operations, weights: Array) -> Array:
        """weights [N, H] -> the sum of the counts by them, [N, V]."""
        (_, lives, size), rows = self.before.shape, xp.shape(self.tokens)[0]
        by_row = xp.reshape(weights, (rows, -1, lives))
        cells = xp.reshape(xp.arange(xp.shape(weights)[0]), (rows, -1, 1)) * size
        new = (self.fresh @ by_row[..., None])[..., 0]
        counts = xp.added((by_row * self.kept) @ self.before, cells + self.tokens[:, None], new)
        return xp.reshape(counts, (-1, size))

    def after(self, xp: Operations) -> Array:
        """[B, H V]"""
        (_, lives, size), rows = self.before.shape, xp.shape(self.tokens)[0]
        cells = (
            xp.reshape(xp.arange(rows * lives), (rows, 1, lives)) * size + self.tokens[..., None]
        )
        old = self.before * self.kept[-1][:, None] + _TINY
        counts = xp.added(old, cells, self.fresh[-1] + xp.zeros(rows)[:, None, None])
        return xp.reshape(counts, (rows, lives * size))


def fading_table(window: int, ages: int) -> np.ndarray:
    half_lives = np.maximum(window / np.array(_FADINGS), 8)
    return np.pad(0.5 ** (np.arange(ages + 1)[:, None] / half_lives), [(0, 1), (0, 0)]).astype("f4")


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
    keys = ((logs / len(members) - stored["key_mean"])[:, None] @ stored["key_map"])[:, 0]
    return keys / xp.sqrt(xp.squares(keys) + 1e-12)[:, None]


def cache_band(places: int, at_once: int) -> np.ndarray:
    """Which earlier keys each of the latest may look at. Both axes run backwards."""
    ages = np.arange(1, places + at_once) - np.arange(at_once)[:, None]
    return ((ages > 0) & (ages <= places)).astype(np.float32)


def neural_cache(
    xp: Operations, keys: Array, count: Array, history: Array, band: Array, size: int
) -> tuple[Array, Array]:
    """What followed like keys lately (Grave et al. 2017), for the `count` latest of each row.

    `keys` [B, S, KEY_SIZE] and `history` [B, at least S] run backwards.
    Returns the weight of each token [N, V], and their totals [N, 1].
    """
    rows, places = xp.shape(keys)[0], xp.shape(keys)[1] - 1
    likeness = (keys[:, :count][:, ::-1] * _SHARPNESS) @ xp.transposed(keys[:, 1:])
    weights = xp.exp(likeness)
    weights *= band[:count, :places][::-1]
    weights *= xp.floats(history[:, None, 1 : places + 1] < size) * math.exp(-_SHARPNESS)
    followers = xp.minimum(xp.ints(history[:, None, :places]), size - 1)
    cells = xp.reshape(xp.arange(rows * count), (rows, count, 1)) * size + followers
    mass = xp.added(xp.zeros(rows * count * size), cells, weights)
    return xp.reshape(mass, (-1, size)), xp.reshape(xp.total(weights, 2), (-1, 1))
