"""Counted models of any order, as a trie of sorted arrays.

Both smoothings have one form. Starting from p = 1 / V, each longer context that training saw gives

    p(w | context) = weight[context, w] + backoff[context] * p(w | shorter context)
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from zoo.models.contract import Predictor, State

NONE = -1  # no token, or no such n-gram


@dataclass(frozen=True)
class Level:
    """The n-grams of one length.

    A key is (the index of the context in the level before) * V + the last token, which fits in
    64 bits at any order, where the ids side by side would not.
    """

    keys: np.ndarray
    weights: np.ndarray  # one for each key
    backoffs: np.ndarray  # one for each key of the level before


def find(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The index in sorted `keys` of each of `wanted`, or NONE."""
    if not len(keys):
        return np.full(wanted.shape, NONE)
    order = np.argsort(wanted, axis=None)  # searching in order is several times faster
    index = np.empty(wanted.size, np.int64)
    index[order] = np.searchsorted(keys, wanted.ravel()[order])
    index = np.minimum(index.reshape(wanted.shape), len(keys) - 1)
    return np.where(keys[index] == wanted, index, NONE)


def walk(
    keys: Sequence[np.ndarray], ids: np.ndarray, vocab_size: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each level, and each position in `ids`: the context before it, and the n-gram it ends."""
    contexts = np.zeros(ids.shape, np.int64)
    for level_keys in keys:
        wanted = np.where((contexts != NONE) & (ids != NONE), contexts * vocab_size + ids, NONE)
        grams = find(level_keys, wanted)
        yield contexts, grams
        contexts = np.roll(grams, 1, axis=-1)
        contexts[..., 0] = NONE


def pick(values: np.ndarray, index: np.ndarray, otherwise: float) -> np.ndarray:
    picked = np.full(index.shape, otherwise, np.float64)
    picked[index != NONE] = values[index[index != NONE]]
    return picked


class NGramModel(Predictor):
    """The state is the last `order` tokens."""

    tokens_per_call = 1 << 16

    def __init__(self, levels: list[Level]) -> None:
        self.levels = levels
        self.vocab_size = len(levels[0].keys)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "NGramModel":
        orders = range(1, len(arrays) // 3 + 1)
        return cls(
            [
                Level(arrays[f"keys_{n}"], arrays[f"weights_{n}"], arrays[f"backoffs_{n}"])
                for n in orders
            ]
        )

    def arrays(self) -> dict[str, np.ndarray]:
        return {
            f"{name}_{order}": array
            for order, level in enumerate(self.levels, 1)
            for name, array in vars(level).items()
        }

    def initial_state(self, batch_size: int) -> State:
        return np.full((batch_size, len(self.levels)), NONE, np.int32)

    def nats(
        self, tokens: np.ndarray, targets: np.ndarray, state: State
    ) -> tuple[np.ndarray, State]:
        p = np.full(targets.shape, 1 / self.vocab_size)
        for level, contexts in self._contexts(tokens, state):
            wanted = np.where(contexts != NONE, contexts * self.vocab_size + targets, NONE)
            weight = pick(level.weights, find(level.keys, wanted), 0)
            p = weight + pick(level.backoffs, contexts, 1) * p
        return -np.log(p), self._after(tokens, state)

    def step(self, tokens: np.ndarray, state: State) -> tuple[np.ndarray, State]:
        size = self.vocab_size
        p = np.full((tokens.size, size), 1 / size)
        for level, contexts in self._contexts(tokens, state):
            for row, context in enumerate(contexts.ravel()):
                if context != NONE:
                    start, stop = np.searchsorted(
                        level.keys, [context * size, (context + 1) * size]
                    )
                    p[row] *= level.backoffs[context]
                    p[row, level.keys[start:stop] % size] += level.weights[start:stop]
        return np.log(p).astype(np.float32).reshape(*tokens.shape, size), self._after(tokens, state)

    def _contexts(self, tokens: np.ndarray, state: State) -> Iterator[tuple[Level, np.ndarray]]:
        """Each level, with the context that each of `tokens` ends for the token to come."""
        yield self.levels[0], np.zeros(tokens.shape, np.int64)
        ids = np.concatenate([state, tokens], axis=1)
        steps = walk([level.keys for level in self.levels[:-1]], ids, self.vocab_size)
        for level, (_, grams) in zip(self.levels[1:], steps, strict=True):
            yield level, grams[:, -tokens.shape[1] :]

    def _after(self, tokens: np.ndarray, state: State) -> State:
        return np.concatenate([state, tokens], axis=1)[:, -len(self.levels) :]
