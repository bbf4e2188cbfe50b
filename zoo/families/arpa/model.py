"""A backoff model, on the same trie of sorted arrays as our own n-grams.

log p(w | context) = the entry for context w, if there is one,
                     or else backoff[context] + log p(w | shorter context)
"""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from zoo.contract import Predictor, State
from zoo.families.arpa.parsing import END, START, Section, malformed
from zoo.families.ngram.model import NONE, find, pick, walk


def trie_of(path: Path, sections: list[Section], words: int) -> dict[str, np.ndarray]:
    """The arrays of a `BackoffModel`, with the file's figures as natural logarithms.

    Ids fall by one, as <s> and </s> become the one boundary, 0. A context that pruning took from
    the file is put back, with NaN for its own probability.
    """
    size = words - 1
    arrays = {}
    grams = [np.array(s.ids, np.int64).reshape(-1, n) for n, s in enumerate(sections, 1)]
    # An n-gram that goes on after a sentence's end, or begins it again, can never be used.
    kept = [(g[:, :-1] != END).all(1) & (g[:, 1:] != START).all(1) for g in grams]
    grams = [g[rows] for g, rows in zip(grams, kept, strict=True)]
    nodes = [np.zeros(len(g), np.int64) for g in grams]  # of each n-gram's first words
    for level, section in enumerate(sections):
        # Every n-gram of this order or a higher one goes one word further down the trie.
        wanted = [
            n * size + np.maximum(g[:, level] - 1, 0)
            for n, g in zip(nodes[level:], grams[level:], strict=True)
        ]
        keys = np.unique(np.concatenate(wanted))
        nodes[level:] = (find(keys, of_an_order) for of_an_order in wanted)

        # <s> and </s> share a node, which takes its backoff from <s> and its probability from </s>.
        places = nodes[level]
        last = grams[level][:, -1]
        has_p, has_backoff = last != START, last != END
        _, firsts = np.unique(np.where(has_p, 2 * places, 2 * places + 1), return_index=True)
        if len(firsts) < len(places):
            line = np.delete(np.array(section.lines)[kept[level]], firsts)[0]
            raise malformed(path, line, f"this {level + 1}-gram stands twice")
        log_p = np.full(len(keys), np.nan)
        log_p[places[has_p]] = np.array(section.log_p)[kept[level]][has_p]
        backoffs = np.zeros(len(keys))
        backoffs[places[has_backoff]] = np.array(section.backoffs)[kept[level]][has_backoff]
        arrays[f"keys_{level + 1}"] = keys
        arrays[f"log_p_{level + 1}"] = (log_p * math.log(10)).astype(np.float32)
        arrays[f"backoffs_{level + 1}"] = (backoffs * math.log(10)).astype(np.float32)
    return arrays


class BackoffModel(Predictor):
    """An ARPA file's model, whose state is the last tokens.

    The file's figures are used as they stand, even if they do not sum to 1.
    """

    tokens_per_call = 1 << 16

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        orders = range(1, len(arrays) // 3 + 1)
        self._keys = [arrays[f"keys_{order}"] for order in orders]
        self._log_p = [arrays[f"log_p_{order}"] for order in orders]
        self._backoffs = [arrays[f"backoffs_{order}"] for order in orders]
        self._size = len(self._keys[0])

    def initial_state(self, batch_size: int) -> State:
        return np.full((batch_size, len(self._keys)), NONE, np.int32)

    def nats(
        self, tokens: np.ndarray, targets: np.ndarray, state: State
    ) -> tuple[np.ndarray, State]:
        log_p = self._log_p[0][targets].astype(np.float64)
        for level, contexts in self._contexts(tokens, state):
            wanted = np.where(contexts != NONE, contexts * self._size + targets, NONE)
            entry = pick(self._log_p[level], find(self._keys[level], wanted), np.nan)
            backed_off = pick(self._backoffs[level - 1], contexts, 0) + log_p
            log_p = np.where(np.isnan(entry), backed_off, entry)
        return -log_p, self._after(tokens, state)

    def step(self, tokens: np.ndarray, state: State) -> tuple[np.ndarray, State]:
        size = self._size
        logits = np.tile(self._log_p[0], (tokens.size, 1))
        for level, contexts in self._contexts(tokens, state):
            keys, log_p = self._keys[level], self._log_p[level]
            for row, context in enumerate(contexts.ravel()):
                if context != NONE:
                    start, stop = np.searchsorted(keys, [context * size, (context + 1) * size])
                    grams = np.arange(start, stop)
                    grams = grams[~np.isnan(log_p[grams])]
                    logits[row] += self._backoffs[level - 1][context]
                    logits[row, keys[grams] % size] = log_p[grams]
        return logits.reshape(*tokens.shape, size), self._after(tokens, state)

    def probabilities(self, tokens: np.ndarray, state: State) -> tuple[np.ndarray, State]:
        log_p, state = self.step(tokens, state)
        return np.exp(log_p, dtype=np.float64), state

    def _contexts(self, tokens: np.ndarray, state: State) -> Iterator[tuple[int, np.ndarray]]:
        """Yields each level from the second, and the context that ends at each of `tokens`."""
        steps = walk(self._keys[:-1], np.concatenate([state, tokens], axis=1), self._size)
        for level, (_, grams) in enumerate(steps, 1):
            yield level, grams[:, -tokens.shape[1] :]

    def _after(self, tokens: np.ndarray, state: State) -> State:
        return np.concatenate([state, tokens], axis=1)[:, -len(self._keys) :]
