"""Several predictions of the same tokens, averaged as probabilities."""

import numpy as np

_ROUNDS = 60


def mixed(nats: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The nats [tokens] of the weighted mean, from the parts' nats [parts, tokens]."""
    least = nats.min(axis=0)
    return least - np.log(weights @ np.exp(least - nats))


def mixture_weights(nats: np.ndarray) -> np.ndarray:
    """The weights that make these tokens likeliest, by expectation maximization."""
    p = np.exp(nats.min(axis=0) - nats, dtype=np.float64)
    weights = np.full(len(nats), 1 / len(nats))
    for _ in range(_ROUNDS):
        weights = np.maximum(weights * (p / (weights @ p)).mean(axis=1), 1e-9)
    return weights / weights.sum()
