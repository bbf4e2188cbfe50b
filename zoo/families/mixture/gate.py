"""The gate: a softmax over the whole parts and the copied candidates, from the context alone."""

from typing import NamedTuple

from zoo.families.mixture.arrays import Array, Operations

_SHUT = 1e4  # taken from the score of what has nothing to offer


class Evidence(NamedTuple):
    """All that the gate sees, for N tokens. None of it depends on the token to come."""

    context: Array  # [N, features]
    candidates: Array  # [N, candidates, features]
    is_open: Array  # [N, parts + candidates], as 0 or 1


class Gate(NamedTuple):
    """A hidden layer that scores the parts, and one that scores each candidate, with skips."""

    context: Array  # [context features, 2 H + parts + 1]: to both layers, and past both
    context_bias: Array
    parts: Array  # [H, parts]
    candidate: Array  # [candidate features, H]
    candidate_out: Array  # [H, 1]
    candidate_skip: Array  # [candidate features, 1]
    floor: Array  # [parts + candidates]: the least weight of each

    def layers(self, xp: Operations, evidence: Evidence) -> tuple[Array, Array, Array]:
        """The two hidden layers, and the softmax.

        Each token has its own products, since a row's place in a matrix can change its rounding.
        """
        size, (context, candidates, _) = self.parts.shape[0], evidence
        shared = context[:, None] @ self.context + self.context_bias
        hidden = xp.maximum(shared[..., :size], 0)
        own = xp.maximum(candidates @ self.candidate + shared[..., size : 2 * size], 0)
        copies = own @ self.candidate_out + candidates @ self.candidate_skip + shared[..., -1:]
        wholes = hidden @ self.parts + shared[..., 2 * size : -1]
        scores = xp.concatenate([wholes[:, 0], copies[..., 0]], 1)
        scores = scores + (evidence.is_open - 1) * _SHUT
        odds = xp.exp(xp.maximum(scores - xp.largest(scores, 1)[:, None], -60)) * evidence.is_open
        return hidden[:, 0], own, odds / xp.total(odds, 1)[:, None]

    def weights(self, xp: Operations, evidence: Evidence) -> Array:
        """[N, parts + candidates]. Each row adds up to 1."""
        return self.layers(xp, evidence)[2] * (1 - xp.total(self.floor, 0)) + self.floor
