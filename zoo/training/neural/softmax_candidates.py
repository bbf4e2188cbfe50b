"""The tokens that a step of the sampled softmax scores: the commonest, and draws from the rest."""

from dataclasses import dataclass

import numpy as np

ALWAYS_SCORED = 256
_FLATTENING = 0.75  # a rare token is drawn more often than it occurs


@dataclass(frozen=True)
class Candidates:
    common: np.ndarray
    rare: np.ndarray  # the other ids, commonest first
    shares: np.ndarray  # each one's chance in a draw
    draws: int

    @classmethod
    def of(cls, counts: np.ndarray, draws: int) -> "Candidates":
        common, rare = np.split(np.argsort(-counts, kind="stable"), [ALWAYS_SCORED])
        weights = (counts[rare] + 0.5) ** _FLATTENING  # one that never occurs must fall too
        return cls(common, rare, weights / weights.sum(), draws)

    def at(self, offset: float) -> tuple[np.ndarray, np.ndarray]:
        """Draw the candidates: their ids, and the log of how many tokens each stands for.

        The draws are evenly spaced from `offset`, in [0, 1), which is steadier than drawing each
        alone. On average over offsets, every token is stood for exactly once.
        """
        points = (offset + np.arange(self.draws)) / self.draws
        drawn = np.searchsorted(np.cumsum(self.shares)[:-1], points, side="right")
        ids = np.concatenate([self.common, self.rare[drawn]])
        log_weights = np.pad(-np.log(self.draws * self.shares[drawn]), (len(self.common), 0))
        return ids.astype(np.int32), log_weights.astype(np.float32)
