"""Measurements of what a trained model does inside."""

from typing import TYPE_CHECKING

import numpy as np

from zoo import backend
from zoo.backend import Tensor
from zoo.contract import Predictor

if TYPE_CHECKING:
    from zoo.layers.language_model import LanguageModel

CONTEXTS = (1, 2, 3, 4, 6, 8, 12, 16, 32, 64)
FEWEST_PASSAGES = 30  # a mean over fewer says more about the text than about the model


def passages(ids: np.ndarray, count: int, length: int) -> np.ndarray:
    """Returns [count, length] tokens from all over a text, or fewer if it is short."""
    length = min(length, len(ids))
    starts = np.unique(np.linspace(0, len(ids) - length, count).astype(int))
    return np.asarray(ids[starts[:, None] + np.arange(length)], np.int32)


def loss_by_context(predictor: Predictor, ids: np.ndarray) -> dict[int, float]:
    """The mean bits of the same tokens, when only so many tokens before each are read.

    A short text gets only the contexts that leave enough tokens to average over.
    """
    contexts = [context for context in CONTEXTS if context + FEWEST_PASSAGES <= len(ids)]
    texts = passages(ids, 512, max(contexts, default=0) + 1)
    losses = {}
    for context in contexts:
        state = predictor.initial_state(len(texts))
        text = texts[:, -context - 1 :]
        for t in range(context):
            nats, state = predictor.nats(text[:, t : t + 1], text[:, t + 1 : t + 2], state)
        losses[context] = float(nats.mean() / np.log(2))
    return losses


def retention(forget_gates: np.ndarray) -> dict[int, np.ndarray]:
    """Returns, for distances 1, 2, 4, ..., the mean share of a memory that each head has left.

    `forget_gates` is [B, T, H].
    """
    # G is the running sum of the gates' logs, so exp(G[t + k] - G[t]) is a product of k gates.
    G = np.cumsum(np.log(np.maximum(forget_gates.astype(float), 1e-30)), axis=1)
    distances = (2**power for power in range((G.shape[1] // 2).bit_length()))
    return {k: np.exp(G[:, k:] - G[:, :-k]).mean(axis=(0, 1)) for k in distances}


def gradient_flow(model: "LanguageModel", ids: np.ndarray, steps: int = 50) -> np.ndarray:
    """The norm of a token's loss's gradient at the state 1, 2, ... `steps` tokens before it.

    It is the geometric mean over passages, which the few that explode cannot swamp.
    """
    from keras import ops

    texts = passages(ids, 32, steps + 21)
    steps = min(steps, texts.shape[1] - 2)
    lead = texts.shape[1] - steps - 1
    _, first = model.features(ops.array(texts[:, :lead]), model.initial_state(len(texts)))
    tokens = [ops.array(texts[:, t : t + 1]) for t in range(lead, texts.shape[1])]

    def loss_gradient(token: Tensor, target: Tensor, state: Tensor) -> Tensor:
        return backend.gradient(lambda s: ops.sum(model.nats(token, target, s)[0]), state)

    def earlier_gradient(token: Tensor, state: Tensor, later: Tensor) -> Tensor:
        """Carries `later`, the gradient at the state after `token`, back to `state`."""
        return backend.gradient(lambda s: ops.sum(model.features(token, s)[1] * later), state)

    forward = backend.compiled(model.features, model.variables)
    last = backend.compiled(loss_gradient, model.variables)
    back = backend.compiled(earlier_gradient, model.variables)
    states = [first]
    for token in tokens[:-2]:
        states.append(forward(token, states[-1])[1])
    gradient = np.asarray(last(tokens[-2], tokens[-1], states.pop()))
    log_norm = 0.0
    logs = []
    for token in [*reversed(tokens[:-2]), None]:
        # Rescaled at each step, since float32 would run out long before the gradient does.
        norms = np.maximum(np.linalg.norm(gradient.reshape(len(texts), -1), axis=1), 1e-18)
        log_norm += float(np.log(norms).mean())
        logs.append(log_norm)
        if token is not None:
            gradient = np.asarray(back(token, states.pop(), (gradient.T / norms).T))
    return np.exp(logs)
