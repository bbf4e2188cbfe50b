"""How often each token has come lately: counts that decay, with H half-lives."""

from typing import NamedTuple

import numpy as np

from zoo.families.mixture.arrays import Array, Operations, flat_index

_HALF_LIVES_A_WINDOW = np.array([256, 32, 4])
_SHORTEST_HALF_LIFE = 8
_TINY = 1e-20  # keeps old counts from decaying into denormal numbers, which are slow
HALF_LIVES = len(_HALF_LIVES_A_WINDOW)


class Decay(NamedTuple):
    """What is left of a count, at each of T tokens in a row."""

    of_earlier: Array  # [T, H]: of one from before those tokens
    of_each: Array  # [T, T, H]: of each of those tokens; 0 if it is still to come
    of_all: Array  # [T, H]: of them all together

    @classmethod
    def for_window(cls, window: int, tokens: int) -> "Decay":
        half_lives = np.maximum(window / _HALF_LIVES_A_WINDOW, _SHORTEST_HALF_LIFE)
        left = (0.5 ** (np.arange(tokens + 1)[:, None] / half_lives)).astype(np.float32)
        ages = np.arange(tokens)[:, None] - np.arange(tokens)
        of_each = left[np.abs(ages)] * (ages >= 0)[..., None]
        return cls(left[1:], of_each, of_each.sum(1))

    def first(self, xp: Operations, count: Array) -> "Decay":
        """The decay over only the first `count` of the tokens."""
        of_earlier, of_each, of_all = map(xp.floats, self)
        return Decay(of_earlier[:count], of_each[:count, :count], of_all[:count])


class DecayedCounts(NamedTuple):
    """The counts as of each of T tokens in B rows, which makes N = B T.

    They stay as the counts before those tokens plus the tokens, since spelling them out for all V
    tokens of the vocabulary would take most of a mixture's time.
    """

    before: Array  # [B, H, V]
    tokens: Array  # [B, T]
    decay: Decay

    def totals(self, xp: Operations) -> Array:
        """[N, H]: what the counts add up to."""
        totals = xp.reduce_sum(self.before, 2)[:, None] * self.decay.of_earlier + self.decay.of_all
        return xp.reshape(totals, (-1, HALF_LIVES))

    def counts(self, xp: Operations, asked: Array) -> Array:
        """asked [N, Q] -> the counts of those tokens, [N, H, Q]."""
        by_row = xp.reshape(asked, (self._rows(xp), -1, asked.shape[1], 1))
        old = xp.take(xp.reshape(self.before, (-1,)), self._starts(xp)[:, None] + by_row)
        is_same = xp.floats(xp.floats(by_row) == xp.floats(self.tokens)[:, None, None])
        counts = old * self.decay.of_earlier[:, None] + is_same @ self.decay.of_each
        return xp.transposed(xp.reshape(counts, (-1, asked.shape[1], HALF_LIVES)))

    def weighted(self, xp: Operations, weights: Array) -> Array:
        """weights [N, H] -> the sum of the counts by those weights, [N, V]."""
        size = self.before.shape[2]
        by_row = xp.reshape(weights, (self._rows(xp), -1, HALF_LIVES))
        old = xp.reshape((by_row * self.decay.of_earlier) @ self.before, (-1, size))
        new = (self.decay.of_each @ by_row[..., None])[..., 0]  # [B, T, T]
        tokens = self.tokens[:, None] + xp.ints(0 * new)  # broadcast to that shape
        flat_rows = (-1, xp.shape(new)[2])  # [N, T]
        index = flat_index(xp, xp.reshape(tokens, flat_rows), size)
        return xp.scatter_add(old, index, xp.reshape(new, flat_rows))

    def after(self, xp: Operations) -> Array:
        """[B, H, V]: the counts after the last token."""
        old = self.before * self.decay.of_earlier[-1][:, None] + _TINY
        new = self.decay.of_each[-1] + xp.zeros(self._rows(xp), 1, 1)
        return xp.scatter_add(old, self._starts(xp) + self.tokens[..., None], new)

    def _rows(self, xp: Operations) -> Array:
        return xp.shape(self.tokens)[0]

    def _starts(self, xp: Operations) -> Array:
        """[B, 1, H]: where each row's counts of each half-life begin, in `before` made flat."""
        starts = xp.arange(self._rows(xp) * HALF_LIVES) * self.before.shape[2]
        return xp.reshape(starts, (-1, 1, HALF_LIVES))
