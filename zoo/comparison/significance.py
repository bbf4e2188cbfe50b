"""Whether one model beats another by more than the luck of the validation text and of the seeds.

Each source of luck gets its own 95% margin, from Student's t, and the margins are added in squares.
Unlike Welch's test, that stays under one false alarm in twenty with only two or three seeds.
"""

import math
from dataclasses import dataclass

import numpy as np

from data_prep.tokenizers import Tokenizer

BLOCKS = 200
_SHORTEST_BLOCK_BYTES = 500


def block_nats(nats: np.ndarray, ids: np.ndarray, tokenizer: Tokenizer, size: int) -> np.ndarray:
    """Sums the nats in equal stretches of the text's `size` bytes, which line up across tokenizers.

    Neighbouring tokens are not independent, so it is long stretches that count as the samples.
    """
    lengths = np.array([len(spelling) for spelling in tokenizer.spellings])
    ends = np.concatenate([[0], np.cumsum(lengths[ids[1:]])])
    totals = np.concatenate([[0], np.cumsum(nats, dtype=np.float64)])
    blocks = min(max(size // _SHORTEST_BLOCK_BYTES, 5), BLOCKS)
    return np.diff(np.interp(np.linspace(0, ends[-1], blocks + 1), ends, totals))


@dataclass(frozen=True)
class BlockScores:
    """A model's bits per byte on one text. Further models may be stacked along a first axis."""

    by_block: np.ndarray  # the mean over its seeds
    seed_margin: np.ndarray  # 0 where there is only one

    @classmethod
    def of(cls, nats: np.ndarray, size: int) -> "BlockScores":
        """Makes them from nats[seeds, blocks], or nats[blocks], of a text of `size` bytes."""
        nats = np.atleast_2d(nats)
        bpb = nats / math.log(2) / (size / nats.shape[1])
        return cls(bpb.mean(axis=0), _margin(bpb.mean(axis=1)))

    def gap_from(self, other: "BlockScores") -> tuple[np.ndarray, np.ndarray]:
        """Returns these bits per byte less the other's, and the 95% margin of that gap."""
        gaps = self.by_block - other.by_block  # paired: a block that is hard for both cancels out
        margin = np.sqrt(_margin(gaps) ** 2 + self.seed_margin**2 + other.seed_margin**2)
        return gaps.mean(axis=-1), margin


def _margin(samples: np.ndarray) -> np.ndarray:
    """Half the 95% interval of the mean over the last axis."""
    count = samples.shape[-1]
    if count == 1:
        return np.zeros(samples.shape[:-1])
    from scipy.special import stdtrit  # Student's t

    return np.asarray(stdtrit(count - 1, 0.975) * samples.std(axis=-1, ddof=1) / math.sqrt(count))
