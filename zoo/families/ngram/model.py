"""Counted models of any order, as a trie of sorted arrays.

Both smoothings have one form. Starting from p = 1 / V, each longer context that training saw gives

    p(w | context) = weight[context, w] + backoff[context] * p(w | shorter context)
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from data_prep.errors import UserError
from zoo.contract import Measure, Predictor, State
from zoo.families.base.sorted_search import searchsorted
from zoo.families.ngram.discounting import discounted, estimated_totals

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
    index = np.minimum(searchsorted(keys, wanted), len(keys) - 1)
    return np.where(keys[index] == wanted, index, NONE)


def walk(
    keys: Sequence[np.ndarray], ids: np.ndarray, vocab_size: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Walk down the trie with every position in `ids` at once.

    For each level, it yields two indexes for each position: that of the context before it, and that
    of the n-gram that ends there. NONE stands for one that the trie lacks.
    """
    contexts = np.zeros(ids.shape, np.int64)
    for level_keys in keys:
        wanted = np.where((contexts != NONE) & (ids != NONE), contexts * vocab_size + ids, NONE)
        grams = find(level_keys, wanted)
        yield contexts, grams
        contexts = np.full(grams.shape, NONE)
        contexts[..., 1:] = grams[..., :-1]


def pick(values: np.ndarray, index: np.ndarray, otherwise: float) -> np.ndarray:
    """Returns values[index], with `otherwise` wherever the index is NONE."""
    picked = np.full(index.shape, otherwise, np.float64)
    picked[index != NONE] = values[index[index != NONE]]
    return picked


def beginning_with(token: int, keys: Sequence[np.ndarray]) -> list[slice]:
    """For each level, its n-grams that begin with `token`. Sorted keys put them side by side."""
    size = len(keys[0])
    spans = [slice(token, token + 1)]
    for level_keys in keys[1:]:
        bounds = np.searchsorted(level_keys, [spans[-1].start * size, spans[-1].stop * size])
        spans.append(slice(*bounds.tolist()))
    return spans


class NGramModel(Predictor):
    """A smoothed n-gram model. Its state is the last `order` tokens.

    Kneser-Ney's lower levels count distinct predecessors, not occurrences, as they only serve a
    longer context. But a text's first tokens have no longer context. So where contexts run on
    across boundaries, `openings` stand in for those levels, with plain counts of how lines begin.
    """

    tokens_per_call = 1 << 16

    def __init__(
        self, levels: list[Level], boundary: int = NONE, opening_counts: np.ndarray | None = None
    ) -> None:
        """`opening_counts` are of the top level's contexts that begin with `boundary`."""
        self.levels, self._opening_counts = levels, opening_counts
        self.vocab_size = len(levels[0].keys)
        # By length of context: the index of its first context, and a level numbered from there.
        self.openings: dict[int, tuple[int, Level]] = {}
        if opening_counts is None:
            return
        counts = opening_counts
        spans = beginning_with(boundary, [level.keys for level in levels])
        for length in range(len(levels) - 2, 0, -1):
            first, stop = spans[length - 1].start, spans[length - 1].stop
            keys = levels[length].keys[spans[length]] - first * self.vocab_size
            parents = keys // self.vocab_size
            weights, backoffs = discounted(counts, parents, stop - first)
            self.openings[length] = first, Level(keys, weights, backoffs)
            counts = np.bincount(parents, counts, stop - first).astype(np.int64)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], boundary: int) -> "NGramModel":
        levels = [
            Level(arrays[f"keys_{n}"], arrays[f"weights_{n}"], arrays[f"backoffs_{n}"])
            for n in range(1, len(arrays) // 3 + 1)
        ]
        counts = arrays.get("opening_counts")
        if counts is None:
            counts = _estimated_opening_counts(levels, boundary)
        return cls(levels, boundary, counts)

    def arrays(self) -> dict[str, np.ndarray]:
        openings = {} if self._opening_counts is None else {"opening_counts": self._opening_counts}
        return openings | {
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
            backoff = pick(level.backoffs, contexts, 1)
            p = weight + backoff * p
        return -np.log(p), self._after(tokens, state)

    def step(self, tokens: np.ndarray, state: State) -> tuple[np.ndarray, State]:
        p = self._distributions(tokens, state, np.float64)
        return np.log(p).astype(np.float32), self._after(tokens, state)

    def probabilities(self, tokens: np.ndarray, state: State) -> tuple[np.ndarray, State]:
        return self._distributions(tokens, state, np.float32), self._after(tokens, state)

    def with_set_probabilities(self, sets: np.ndarray) -> Measure:
        """A set's probability has the same form as a token's, with the sum of its weights."""
        size = self.vocab_size
        distinct_sets, place_of_set = np.unique(sets, axis=1, return_inverse=True)
        openings = [opening for _, opening in self.openings.values()]
        sums = {}  # for each level, [contexts, distinct sets]
        for level in (*self.levels, *openings):
            contexts, last = np.divmod(level.keys, size)
            by_set = []
            for is_member in distinct_sets.T:
                total = np.bincount(contexts, level.weights * is_member[last], len(level.backoffs))
                by_set.append(total.astype(np.float32))
            sums[id(level)] = np.stack(by_set, 1)

        def measure(
            tokens: np.ndarray, targets: np.ndarray, state: State
        ) -> tuple[np.ndarray, State]:
            p = np.tile(np.append(1, distinct_sets.sum(0)) / size, (*targets.shape, 1))
            for level, contexts in self._contexts(tokens, state):
                is_seen = contexts != NONE
                seen = contexts[is_seen]
                own = pick(level.weights, find(level.keys, seen * size + targets[is_seen]), 0)
                weights = np.column_stack([own, sums[id(level)][seen]])
                p[is_seen] = weights + level.backoffs[seen, None] * p[is_seen]
            nats = -np.log(np.maximum(p, np.finfo(np.float64).tiny))
            return nats[..., np.append(0, 1 + place_of_set)], self._after(tokens, state)

        return Measure(measure, self.tokens_per_call)

    def as_backoff(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray | None]]:
        if self.openings:
            raise UserError(
                "this model's contexts run on across lines, and an ARPA reader starts anew at "
                "each: train it with data.documents=lines"
            )
        size = self.vocab_size
        found: list[tuple[np.ndarray, np.ndarray, np.ndarray | None]] = []
        # Of the order below: the keys, the probabilities, and the index of each n-gram's suffix.
        keys = np.zeros(0, np.int64)
        p = np.array([1 / size])
        suffixes = np.zeros(size, np.int64)
        for level, above in itertools.zip_longest(self.levels, self.levels[1:]):
            contexts = level.keys // size
            if found:
                suffixes = find(keys, suffixes[contexts] * size + level.keys % size)
            keys = level.keys
            p = level.weights + level.backoffs[contexts] * p[suffixes]
            found.append((keys, p, above.backoffs.astype(np.float64) if above else None))
        return found

    def as_tensorflow(self) -> tuple[Any, Any, Any]:
        from zoo.families.ngram.graph import NGramGraph

        graph = NGramGraph(self)
        return graph, graph.initial_state, graph.step

    def _distributions(
        self, tokens: np.ndarray, state: State, dtype: type[np.floating]
    ) -> np.ndarray:
        """The probability of every token to come, [B, T, V].

        It works from the longest context down, so that all V tokens are gone over only once.
        """
        size = self.vocab_size
        backoff = np.ones(tokens.size, dtype)  # the product of those of the longer contexts
        additions = []
        rows = np.arange(tokens.size) * size
        _, *above_unigrams = self._contexts(tokens, state)
        for level, contexts in reversed(above_unigrams):
            # The n-grams that continue a context stand side by side, from this key on.
            firsts = contexts.ravel() * size
            starts, stops = level.keys.searchsorted([firsts, firsts + size])
            counts = stops - starts
            if counts.any():
                ends = counts.cumsum()
                grams = np.arange(ends[-1]) + (stops - ends).repeat(counts)  # all those ranges
                cells = level.keys.take(grams) + (rows - firsts).repeat(counts)  # in p, made flat
                additions.append((cells, level.weights.take(grams) * backoff.repeat(counts)))
                backoff = np.where(counts, backoff * level.backoffs[contexts.ravel()], backoff)
        lowest = self.levels[0]
        unigram_p = lowest.weights.astype(dtype) + float(lowest.backoffs[0]) / size
        p = backoff[:, None] * unigram_p
        for cells, weights in additions:
            np.add.at(p.reshape(-1), cells, weights)
        return p.reshape(*tokens.shape, size)

    def _contexts(self, tokens: np.ndarray, state: State) -> Iterator[tuple[Level, np.ndarray]]:
        """Yields each level, and the index of the context that ends at each of `tokens`."""
        yield self.levels[0], np.zeros(tokens.shape, np.int64)
        ids = np.concatenate([state, tokens], axis=1)
        steps = walk([level.keys for level in self.levels[:-1]], ids, self.vocab_size)
        for length, (_, grams) in enumerate(steps, 1):
            contexts = grams[:, -tokens.shape[1] :]
            if length in self.openings:
                first, opening = self.openings[length]
                opens = ids[:, -tokens.shape[1] - length : -length] == NONE
                opens &= (first <= contexts) & (contexts < first + len(opening.backoffs))
                if opens.any():
                    yield opening, np.where(opens, contexts - first, NONE)
                    contexts = np.where(opens, NONE, contexts)
            yield self.levels[length], contexts

    def _after(self, tokens: np.ndarray, state: State) -> State:
        return np.concatenate([state, tokens], axis=1)[:, -len(self.levels) :]


def _estimated_opening_counts(levels: list[Level], boundary: int) -> np.ndarray | None:
    """The opening counts of a model that was stored without them, if it needs any."""
    size = len(levels[0].keys)
    top = levels[-1]
    # Contexts run on if a pair of tokens that ends in the boundary has been continued.
    if len(levels) < 3 or (levels[2].backoffs[levels[1].keys % size == boundary] == 1).all():
        return None
    *_, contexts, grams = beginning_with(boundary, [level.keys for level in levels])
    parents = top.keys[grams] // size - contexts.start
    return estimated_totals(top.weights[grams], top.backoffs[contexts], parents)
