"""The parts that each give a whole distribution, for N tokens."""

from typing import NamedTuple

from zoo.families.mixture.arrays import Array, Operations
from zoo.families.mixture.recent import Fadings


class Parts(NamedTuple):
    masses: list[Array]  # [N, V]: of each member, and then of the neural cache
    fadings: Fadings | None
    totals: Array  # [N, parts]: what each adds up to. At 0, it has nothing to say

    def probabilities(self, xp: Operations, tokens: Array) -> Array:
        """tokens [N, Q] -> each one's probability under each part, [N, parts, Q]."""
        cells = self._cells(xp, tokens)[:, None]
        found = [xp.take(xp.reshape(mass, (-1,)), cells) for mass in self.masses]
        found += [xp.transposed(self.fadings.counts(xp, tokens))] if self.fadings else []
        return xp.concatenate(found, 1) * self._scales(xp)[..., None]

    def mixed(self, xp: Operations, candidates: Array, weights: Array) -> Array:
        """[N, V]: each part by its weight, and then each candidate's weight on its one token."""
        count = self.totals.shape[1]
        scaled = weights[:, :count] * self._scales(xp)
        p = self.masses[0] * scaled[:, :1]
        for at, mass in enumerate(self.masses[1:], 1):
            p += mass * scaled[:, at : at + 1]
        if self.fadings:
            p += self.fadings.weighted(xp, scaled[:, len(self.masses) :])
        return xp.added(p, self._cells(xp, candidates), weights[:, count:])

    def _scales(self, xp: Operations) -> Array:
        return xp.floats(self.totals > 0) / xp.maximum(self.totals, 1e-30)

    def _cells(self, xp: Operations, tokens: Array) -> Array:
        return xp.arange(xp.shape(tokens)[0])[:, None] * self.masses[0].shape[1] + tokens
