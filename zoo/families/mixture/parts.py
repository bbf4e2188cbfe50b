"""The parts of a mixture that each give a whole distribution, for N tokens."""

from typing import NamedTuple

from zoo.families.mixture.arrays import Array, Operations, flat_index
from zoo.families.mixture.decayed_counts import DecayedCounts

_LEAST_TOTAL = 1e-30


class Parts(NamedTuple):
    """The parts in the gate's order: the models, the neural cache, and the decayed counts."""

    models: list[Array]  # each [N, V]: Kneser-Ney, the members, and context mixing
    cache: Array | None  # [N, V]
    decayed: DecayedCounts | None
    totals: Array  # [N, parts]: what each adds up to. At 0, it has nothing to say

    def probabilities(self, xp: Operations, tokens: Array) -> Array:
        """tokens [N, Q] -> each one's probability under each part, [N, parts, Q]."""
        asked = flat_index(xp, tokens, self.models[0].shape[1])[:, None]
        found = [xp.take(xp.reshape(part, (-1,)), asked) for part in self._dense_parts()]
        if self.decayed is not None:
            found.append(self.decayed.counts(xp, tokens))
        return xp.concatenate(found, 1) * self._scales(xp)[..., None]

    def mixed(self, xp: Operations, candidates: Array, weights: Array) -> Array:
        """[N, V]: each part by its weight, and then each candidate's weight on its one token."""
        count = self.totals.shape[1]
        first, *others = self._dense_parts()
        scaled = weights[:, :count] * self._scales(xp)
        p = first * scaled[:, :1]
        for at, part in enumerate(others, 1):
            p += part * scaled[:, at : at + 1]
        if self.decayed is not None:
            p += self.decayed.weighted(xp, scaled[:, 1 + len(others) :])
        return xp.scatter_add(p, flat_index(xp, candidates, first.shape[1]), weights[:, count:])

    def _dense_parts(self) -> list[Array]:
        """The parts that are held as whole arrays [N, V], which the decayed counts are not."""
        return self.models if self.cache is None else [*self.models, self.cache]

    def _scales(self, xp: Operations) -> Array:
        """The factors that make each part add up to 1."""
        return xp.floats(self.totals > 0) / xp.maximum(self.totals, _LEAST_TOTAL)
