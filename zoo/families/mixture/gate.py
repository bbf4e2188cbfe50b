"""A gate: a softmax over some whole parts and some candidates, from the context alone."""

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

from zoo.families.mixture.arrays import Array, Operations

_SHUT = 1e4  # taken from the score of what has nothing to offer
_LOWEST_SCORE = -60  # below the best; lower ones would give denormal numbers, which are slow

Found = TypeVar("Found")
Feature = Callable[[Operations, Found], list[Array]]


class Evidence(NamedTuple):
    """All that a gate sees, for N tokens. None of it depends on the token to come."""

    context: Array  # [N, features]
    candidates: Array  # [N, candidates, features]
    is_open: Array  # [N, parts + candidates], as 0 or 1


class Features(Generic[Found]):
    """The functions that make a gate's evidence, by name. Its methods decorate them."""

    def __init__(self) -> None:
        self._functions: dict[str, Feature[Found]] = {}
        self._of_candidates: set[str] = set()

    def of_the_context(self, feature: Feature[Found]) -> Feature[Found]:
        """Register a feature that returns arrays [N, numbers]."""
        self._functions[feature.__name__] = feature
        return feature

    def of_each_candidate(self, feature: Feature[Found]) -> Feature[Found]:
        """Register a feature that returns arrays [N, numbers, candidates]."""
        self._of_candidates.add(feature.__name__)
        return self.of_the_context(feature)

    def names(self) -> list[str]:
        return [*self._functions]

    def evidence(
        self, xp: Operations, names: Sequence[str], found: Found, is_open: Array
    ) -> Evidence:
        context: list[Array] = []
        candidates: list[Array] = []
        for name in names:
            own = candidates if name in self._of_candidates else context
            own.extend(self._functions[name](xp, found))
        of_each = xp.transposed(xp.concatenate(candidates, 1))
        return Evidence(xp.concatenate(context, 1), of_each, is_open)


class Layers(NamedTuple):
    """A gate's two hidden layers and its output, which its gradient needs."""

    of_context: Array  # [N, H]
    of_candidates: Array  # [N, candidates, H]
    softmax: Array  # [N, parts + candidates]


class Gate(NamedTuple):
    """A hidden layer of H units scores the parts, and another scores each candidate.

    The features also reach the scores directly, past both layers.
    """

    context: Array  # [context features, 2 H + parts + 1]: to both layers, and past both
    context_bias: Array
    parts: Array  # [H, parts]
    candidate: Array  # [candidate features, H]
    candidate_out: Array  # [H, 1]
    candidate_skip: Array  # [candidate features, 1]
    floor: Array  # [parts + candidates]: the least weight of each

    def layers(self, xp: Operations, evidence: Evidence) -> Layers:
        context, candidates, is_open = evidence
        units = self.parts.shape[0]
        # Each token has its own products, since a row's place in a matrix can change its rounding.
        projected = context[:, None] @ self.context + self.context_bias
        to_hidden, to_each = projected[..., :units], projected[..., units : 2 * units]
        to_parts, to_candidates = projected[..., 2 * units : -1], projected[..., -1:]

        hidden = xp.maximum(to_hidden, 0)
        part_scores = hidden @ self.parts + to_parts
        each = xp.maximum(candidates @ self.candidate + to_each, 0)
        skip = candidates @ self.candidate_skip
        candidate_scores = each @ self.candidate_out + skip + to_candidates

        # A softmax over the parts and the candidates that are open.
        scores = xp.concatenate([part_scores[:, 0], candidate_scores[..., 0]], 1)
        scores = scores + (is_open - 1) * _SHUT
        scores = xp.maximum(scores - xp.reduce_max(scores, 1)[:, None], _LOWEST_SCORE)
        odds = xp.exp(scores) * is_open
        return Layers(hidden[:, 0], each, odds / xp.reduce_sum(odds, 1)[:, None])

    def weights(self, xp: Operations, evidence: Evidence) -> Array:
        """The weight of each part and candidate, [N, parts + candidates]. A row adds up to 1."""
        return self.layers(xp, evidence).softmax * (1 - xp.reduce_sum(self.floor, 0)) + self.floor
