"""The neural cache (Grave et al. 2017): tokens that followed like states lately are likelier."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from zoo import backend
from zoo.families.base.interpolation import mixed, mixture_weights

if TYPE_CHECKING:
    from zoo.layers.language_model import LanguageModel

Chunk = tuple[np.ndarray, np.ndarray, np.ndarray]  # features [T, H], targets [T], nats [T]
ChunkReader = Callable[[np.ndarray], Iterator[Chunk]]  # of ids
_CHUNK = 256
_SHARPNESSES = np.geomspace(1, 64, 13)  # theta, times the mean squared length of the features
_WINDOWS = (500, 100, 2000)


@dataclass(frozen=True)
class NeuralCache:
    window: int
    theta: float

    @classmethod
    def fit(cls, read: ChunkReader, ids: np.ndarray) -> "NeuralCache":
        """Theta at the usual window, then the window."""
        chunks = list(read(ids))
        own = np.concatenate([nats for *_, nats in chunks])
        length = np.mean([np.square(features).sum(axis=1).mean() for features, *_ in chunks])

        def total(cached: np.ndarray) -> float:
            both = np.stack([own, cached])
            return float(mixed(both, mixture_weights(both)).sum())

        thetas = (_SHARPNESSES / max(length, 1e-9)).tolist()
        theta = thetas[np.argmin([total(row) for row in _cached(chunks, _WINDOWS[0], thetas)])]
        return cls(min(_WINDOWS, key=lambda w: total(_cached(chunks, w, [theta])[0])), theta)

    def nats(self, read: ChunkReader, ids: np.ndarray) -> np.ndarray:
        """Of the cache alone, to be mixed in: infinite for a token that it does not hold."""
        return _cached(read(ids), self.window, [self.theta])[0]


def reader_of(model: "LanguageModel") -> ChunkReader:
    """Compiled once, for all the texts that it will read."""
    from zoo.layers.loss import softmax_nats

    def one_chunk(*arguments: backend.Tensor) -> tuple[backend.Tensor, ...]:
        tokens, targets, state = arguments
        features, state = model.features(tokens[None], state)
        return features[0], softmax_nats(model.head(features[0]), targets), state

    compiled = backend.compiled(one_chunk, model.variables)

    def read(ids: np.ndarray) -> Iterator[Chunk]:
        state = model.initial_state(1)
        for start in range(0, len(ids) - 1, _CHUNK):
            chunk = np.asarray(ids[start : start + _CHUNK + 1], np.int32)
            padded, size = np.resize(chunk, _CHUNK + 1), len(chunk) - 1
            features, nats, state = compiled(padded[:-1], padded[1:], state)
            yield np.asarray(features)[:size], chunk[1:], np.asarray(nats)[:size]

    return read


def _cached(chunks: Iterable[Chunk], window: int, thetas: Sequence[float]) -> np.ndarray:
    """[thetas, tokens]: softmax(theta h . h_earlier), added up where the same token followed."""
    results: list[list[np.ndarray]] = []
    keys, followers = None, np.zeros(0, np.int32)
    for features, targets, nats in chunks:
        keys = features if keys is None else np.concatenate([keys[-window:], features])
        followers = np.concatenate([followers[-window:], targets])
        age = np.arange(len(keys) - len(targets), len(keys))[:, None] - np.arange(len(keys))
        likeness = np.where((age >= 1) & (age <= window), features @ keys.T, np.float32(-1e30))
        likeness -= likeness.max(axis=1, keepdims=True)
        hits, rows = followers == targets[:, None], []
        for theta in thetas:
            weights = np.exp(theta * likeness)
            with np.errstate(divide="ignore"):
                rows.append(-np.log((weights * hits).sum(axis=1) / weights.sum(axis=1)))
            if not results:  # before the first token, there is nothing to remember
                rows[-1][0] = nats[0]
        results.append(rows)
    return np.concatenate(results, axis=1)
