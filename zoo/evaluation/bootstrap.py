"""Whether one run beats another by more than the luck of the validation text."""

import math

import numpy as np

from data_prep.tokenizers import Tokenizer

BLOCKS = 200
_RESAMPLES = 10_000
_SHORTEST_BLOCK_BYTES = 500


def block_nats(nats: np.ndarray, ids: np.ndarray, tokenizer: Tokenizer, size: int) -> np.ndarray:
    """Nats in equal stretches of the text's `size` bytes, which line up across tokenizers.

    Neighbouring tokens are not independent, so it is long stretches that are resampled.
    """
    lengths = np.array([len(spelling) for spelling in tokenizer.spellings])
    ends = np.concatenate([[0], np.cumsum(lengths[ids[1:]])])
    totals = np.concatenate([[0], np.cumsum(nats, dtype=np.float64)])
    blocks = min(max(size // _SHORTEST_BLOCK_BYTES, 5), BLOCKS)
    return np.diff(np.interp(np.linspace(0, ends[-1], blocks + 1), ends, totals))


def paired_interval(first: np.ndarray, second: np.ndarray, size: int) -> tuple[float, float, float]:
    """Bits per byte of `second` less `first`, and the ends of its 95% interval."""
    differences = (second - first) / math.log(2) / size
    picks = np.random.default_rng(0).integers(len(differences), size=(_RESAMPLES, len(differences)))
    low, high = np.quantile(differences[picks].sum(axis=1), [0.025, 0.975])
    return float(differences.sum()), float(low), float(high)
