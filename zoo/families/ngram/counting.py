"""Fitting an n-gram model: counting in chunks, then smoothing."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from data_prep.errors import UserError
from data_prep.progress import Progress
from zoo.families.ngram.discounting import discounted
from zoo.families.ngram.model import NONE, Level, NGramModel, beginning_with, find, pick, walk
from zoo.families.ngram.settings import NGram
from zoo.machine.system import memory_limit

CHUNK_TOKENS = 1 << 21
_BYTES_PER_NGRAM = 80  # at the peak, while merging and smoothing
_ALPHAS = np.logspace(-6, 1, 71)


@dataclass
class Counts:
    """The trie of `zoo.families.ngram.model`, with each n-gram's count, before smoothing."""

    vocab_size: int
    stop: int  # the token at which contexts stop, or NONE if they run on
    keys: list[np.ndarray] = field(default_factory=list)
    counts: list[np.ndarray] = field(default_factory=list)

    def parents(self, level: int) -> np.ndarray:
        """For each n-gram of this level, the index of its context in the level before."""
        return self.keys[level] // self.vocab_size

    def contexts(self, level: int) -> int:
        """How many contexts the n-grams of this level can have."""
        return len(self.keys[level - 1]) if level else 1

    def by_context(self, level: int, values: np.ndarray) -> np.ndarray:
        """The sum of `values` over the n-grams that continue each context."""
        return np.bincount(self.parents(level), values, self.contexts(level)).astype(np.float64)


def fit_ngram(
    settings: NGram,
    train: np.ndarray,
    valid: np.ndarray,
    vocab_size: int,
    is_stream: bool,
    progress: Progress,
) -> tuple[NGramModel, dict[str, float]]:
    """Count and smooth. Returns the model, and figures about it for the run's metrics."""
    # A context stops at the start of its document. Only Kneser-Ney reads on across the lines of
    # a stream, since add-alpha has no shorter context to fall back on at the start of a text.
    runs_on = is_stream and settings.smoothing == "kneser-ney"
    boundary = int(train[0])
    counts = count(train, settings.order, vocab_size, NONE if runs_on else boundary, progress)
    held_out = np.asarray(valid[:CHUNK_TOKENS], np.int64)
    figures = {}
    for order, lookup in enumerate(_look_up(counts, held_out), 1):
        progress.advance("finding unseen contexts", order, settings.order)
        seen, totals = lookup
        figures[f"ngram/unseen_contexts_{order}"] = float(np.mean(totals == 0))
    if settings.smoothing == "kneser-ney":
        return kneser_ney(counts, boundary, progress), figures

    def log_likelihood(alpha: float) -> float:
        """The validation text's log-likelihood, by the counts of the top order."""
        return np.log((seen + alpha) / (totals + alpha * vocab_size)).sum()

    alpha = settings.alpha or max(_ALPHAS, key=log_likelihood)
    return add_alpha(counts, float(alpha), progress), {**figures, "ngram/alpha": float(alpha)}


def count(ids: np.ndarray, order: int, vocab_size: int, stop: int, progress: Progress) -> Counts:
    """Count the n-grams, in one pass for each order.

    The memory that it takes grows with the distinct n-grams, and not with the text.
    """
    result = Counts(vocab_size, stop)
    starts = range(1, len(ids), CHUNK_TOKENS)
    result.keys.append(np.arange(vocab_size))
    result.counts.append(np.zeros(vocab_size, np.int64))
    for start in starts:
        result.counts[0] += np.bincount(ids[start : start + CHUNK_TOKENS], minlength=vocab_size)
    walks: dict[int, Iterator[tuple[np.ndarray, np.ndarray]]] = {}
    for level in range(1, order):
        tallies: list[tuple[np.ndarray, np.ndarray]] = []
        known = sum(map(len, result.keys))
        for start in starts:
            progress.advance("counting", (level - 1) * len(ids) + start, (order - 1) * len(ids))
            lead = min(order, start)  # the tokens before the chunk, which are only its context
            chunk = np.asarray(ids[start - lead : start + CHUNK_TOKENS], np.int64)
            steps = walks.get(start)
            if steps is None:
                from_the_root = walk(result.keys, chunk[:-1], vocab_size)
                steps = itertools.islice(from_the_root, level - 1, None)
            # Walking from the root at every order is quadratic. Once the n-grams outweigh the
            # text, it costs little memory to carry on where the order before stopped.
            if known > len(ids):
                walks[start] = steps
            _, grams = next(steps)
            contexts = grams[lead - 1 :]  # of each token that is counted
            chunk = chunk[lead - 1 :]
            usable = contexts != NONE
            if level > 1:  # a context may begin with the stop, but not run across it
                usable &= chunk[:-1] != stop
            found = (contexts * vocab_size + chunk[1:])[usable]
            tallies.append(np.unique(found, return_counts=True))
            if sum(len(keys) for keys, _ in tallies[1:]) >= len(tallies[0][0]):
                tallies = [_merged(tallies)]
                _check_memory(known + len(tallies[0][0]), order)
        keys, counts = _merged(tallies)
        result.keys.append(keys)
        result.counts.append(counts)
        if stop == NONE:  # each order to come has as many n-grams as this, less one at the end
            _check_memory(known + (order - level) * (len(keys) - order), order)
    return result


def add_alpha(counts: Counts, alpha: float, progress: Progress) -> NGramModel:
    """Smooth by p(w | context) = (count + alpha) / (total + alpha V)."""
    levels = []
    order = len(counts.keys)
    openings = beginning_with(counts.stop, counts.keys)
    for level, keys in enumerate(counts.keys):
        progress.advance("smoothing", level, order)
        if level == order - 1:
            used = counts.counts[level]
        else:
            used = np.zeros_like(counts.counts[level])
            if level:  # a shorter context serves only where it reaches back to the boundary
                used[openings[level]] = counts.counts[level][openings[level]]
        mass = alpha * counts.vocab_size
        totals = counts.by_context(level, used) + mass
        weights = used / totals[counts.parents(level)]
        backoffs = mass / totals
        levels.append(Level(keys, weights.astype(np.float32), backoffs.astype(np.float32)))
    return NGramModel(levels)


def kneser_ney(counts: Counts, boundary: int, progress: Progress) -> NGramModel:
    """Smooth by interpolated Kneser-Ney, with three discounts an order (Chen and Goodman 1998)."""
    levels = []
    size = counts.vocab_size
    order = len(counts.keys)
    openings = beginning_with(boundary, counts.keys)
    suffixes = np.zeros(size, np.int64)  # of each n-gram: itself less its first token
    for level, keys in enumerate(counts.keys):
        progress.advance("smoothing", level, order)
        used = counts.counts[level]
        if level + 1 < order:
            # Below the top order, an n-gram counts once for each distinct token before it. That
            # is its continuation count.
            longer = counts.keys[level + 1]
            suffixes = find(keys, suffixes[longer // size] * size + longer % size)
            used = np.bincount(suffixes, minlength=len(keys))
            # One that starts a document has no token before it, and keeps its plain count.
            if level and counts.stop != NONE:
                used[openings[level]] = counts.counts[level][openings[level]]
        weights, backoffs = discounted(used, counts.parents(level), counts.contexts(level))
        levels.append(Level(keys, weights, backoffs))
    if counts.stop == NONE and order > 2:
        return NGramModel(levels, boundary, counts.counts[-2][openings[-2]])
    return NGramModel(levels)


def _look_up(counts: Counts, ids: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each order and each token after the first: the counts of its n-gram and its context."""
    seen = totals = np.zeros(len(ids))
    stopped = np.zeros(len(ids), bool)
    for level, (contexts, grams) in enumerate(walk(counts.keys, ids, counts.vocab_size)):
        context_totals = counts.by_context(level, counts.counts[level])
        seen = np.where(stopped, seen, pick(counts.counts[level], grams, 0))
        totals = np.where(stopped, totals, pick(context_totals, contexts, 0))
        yield seen[1:], totals[1:]
        if level:
            stopped[level:] |= ids[: max(len(ids) - level, 0)] == counts.stop


def _merged(tallies: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Join several tallies of (keys, counts) into one, in which each key stands once."""
    keys, counts = (np.concatenate(arrays) for arrays in zip(*tallies, strict=True))
    order = np.argsort(keys, kind="stable")  # which merges sorted runs
    keys = keys[order]
    firsts = np.flatnonzero(np.diff(keys, prepend=NONE))
    return keys[firsts], np.add.reduceat(counts[order], firsts)


def _check_memory(ngrams: int, order: int) -> None:
    if ngrams * _BYTES_PER_NGRAM > memory_limit():
        raise UserError(
            f"this text has over {ngrams:,} distinct n-grams up to order {order}, too many for "
            f"the {memory_limit() / 2**30:.1f} GB of memory here: lower model.order, or set "
            "data.max_bytes"
        )
