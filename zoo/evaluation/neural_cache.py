"""The neural cache (Grave et al. 2017): a token that lately followed a like state is likelier."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from zoo import backend
from zoo.families.base.interpolation import mixed, mixture_weights

if TYPE_CHECKING:
    from zoo.layers.language_model import LanguageModel

Chunk = tuple[np.ndarray, np.ndarray, np.ndarray]  # features [T, H], targets [T], nats [T]
ChunkReader = Callable[[np.ndarray], Iterator[Chunk]]  # reads ids with the model
_CHUNK = 256
_SHARPNESSES = np.geomspace(1, 64, 13)  # theta, times the mean squared length of the features
_USUAL_WINDOW = 500
_WINDOWS = (_USUAL_WINDOW, 100, 2000)


@dataclass(frozen=True)
class NeuralCache:
    window: int  # how many of the latest tokens it remembers
    theta: float  # how sharply it prefers the most alike of their states

    @classmethod
    def fit(cls, read: ChunkReader, ids: np.ndarray) -> "NeuralCache":
        """Chooses theta at the usual window, and then the window at that theta."""
        chunks = list(read(ids))
        model_nats = np.concatenate([nats for *_, nats in chunks])
        length = np.mean([np.square(features).sum(axis=1).mean() for features, *_ in chunks])

        def total(cached: np.ndarray) -> float:
            both = np.stack([model_nats, cached])
            return float(mixed(both, mixture_weights(both)).sum())

        thetas = (_SHARPNESSES / max(length, 1e-9)).tolist()
        totals = [total(row) for row in _cache_nats(chunks, _USUAL_WINDOW, thetas)]
        theta = thetas[np.argmin(totals)]
        window = min(_WINDOWS, key=lambda size: total(_cache_nats(chunks, size, [theta])[0]))
        return cls(window, theta)

    def nats(self, read: ChunkReader, ids: np.ndarray) -> np.ndarray:
        """Returns the nats of the cache alone, which are infinite for a token that it lacks."""
        return _cache_nats(read(ids), self.window, [self.theta])[0]


def reader_of(model: "LanguageModel") -> ChunkReader:
    """Returns a function that reads ids in chunks. It is compiled once, for all its texts."""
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
            padded = np.resize(chunk, _CHUNK + 1)
            size = len(chunk) - 1
            features, nats, state = compiled(padded[:-1], padded[1:], state)
            yield np.asarray(features)[:size], chunk[1:], np.asarray(nats)[:size]

    return read


def _cache_nats(chunks: Iterable[Chunk], window: int, thetas: Sequence[float]) -> np.ndarray:
    """Returns the cache's nats, [thetas, tokens].

    A token's probability is softmax(theta h . h_earlier), summed over the places that it followed.
    """
    results: list[list[np.ndarray]] = []
    keys = None  # the remembered features
    followers = np.zeros(0, np.int32)  # the token that came after each of them
    for features, targets, nats in chunks:
        keys = features if keys is None else np.concatenate([keys[-window:], features])
        followers = np.concatenate([followers[-window:], targets])
        age = np.arange(len(keys) - len(targets), len(keys))[:, None] - np.arange(len(keys))
        likeness = np.where((age >= 1) & (age <= window), features @ keys.T, np.float32(-1e30))
        likeness -= likeness.max(axis=1, keepdims=True)
        hits = followers == targets[:, None]
        rows = []
        for theta in thetas:
            weights = np.exp(theta * likeness)
            with np.errstate(divide="ignore"):
                rows.append(-np.log((weights * hits).sum(axis=1) / weights.sum(axis=1)))
            if not results:  # before the first token, there is nothing to remember
                rows[-1][0] = nats[0]
        results.append(rows)
    return np.concatenate(results, axis=1)
