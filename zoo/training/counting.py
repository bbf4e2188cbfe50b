"""Fitting an n-gram model: counting in chunks, then smoothing."""

from collections import deque
from dataclasses import dataclass, field

import numpy as np
import psutil

from data_prep.errors import UserError
from data_prep.progress import Progress
from zoo.models.ngram import NONE, Level, NGramModel, find, pick, walk
from zoo.settings import NGram

CHUNK_TOKENS = 1 << 21
_BYTES_PER_NGRAM = 80  # at the peak, while merging and smoothing
_ALPHAS = np.logspace(-6, 1, 71)
_PLAIN_DISCOUNTS = np.array([0, 0.5, 1, 1.5])


@dataclass
class Counts:
    """The trie of `zoo.models.ngram`, before smoothing."""

    vocab_size: int
    stop: int  # the token at which contexts stop, or NONE if they run on
    keys: list[np.ndarray] = field(default_factory=list)
    counts: list[np.ndarray] = field(default_factory=list)

    def parents(self, level: int) -> np.ndarray:
        return self.keys[level] // self.vocab_size

    def by_context(self, level: int, values: np.ndarray) -> np.ndarray:
        """The sum of `values` over the n-grams that continue each context."""
        contexts = len(self.keys[level - 1]) if level else 1
        return np.bincount(self.parents(level), values, contexts).astype(np.float64)

    def begins_at_stop(self, level: int) -> np.ndarray:
        begins = self.keys[0] == self.stop
        for deeper in range(1, level + 1):
            begins = begins[self.parents(deeper)]
        return begins


def fit_ngram(
    settings: NGram,
    train: np.ndarray,
    valid: np.ndarray,
    vocab_size: int,
    is_stream: bool,
    progress: Progress,
) -> tuple[NGramModel, dict[str, float]]:
    """The model, and figures about it for the run's metrics."""
    # A context stops at the start of its document. Only Kneser-Ney reads on across the lines of
    # a stream, since add-alpha has no shorter context to fall back on at the start of a text.
    runs_on = is_stream and settings.smoothing == "kneser-ney"
    counts = count(train, settings.order, vocab_size, NONE if runs_on else int(train[0]), progress)
    held_out = np.asarray(valid[:CHUNK_TOKENS], np.int64)
    lookups = _look_up(counts, held_out)
    figures = {
        f"ngram/unseen_contexts_{order}": float(np.mean(totals == 0))
        for order, (_, totals) in enumerate(lookups, 1)
    }
    if settings.smoothing == "kneser-ney":
        return kneser_ney(counts), figures
    seen, totals = lookups[-1]
    alpha = settings.alpha or max(
        _ALPHAS, key=lambda alpha: np.log((seen + alpha) / (totals + alpha * vocab_size)).sum()
    )
    return add_alpha(counts, float(alpha)), {**figures, "ngram/alpha": float(alpha)}


def count(ids: np.ndarray, order: int, vocab_size: int, stop: int, progress: Progress) -> Counts:
    """One pass for each order. Memory follows the distinct n-grams, not the text."""
    result = Counts(vocab_size, stop)
    starts = range(1, len(ids), CHUNK_TOKENS)
    result.keys.append(np.arange(vocab_size))
    result.counts.append(np.zeros(vocab_size, np.int64))
    for start in starts:
        result.counts[0] += np.bincount(ids[start : start + CHUNK_TOKENS], minlength=vocab_size)
    for level in range(1, order):
        tallies: list[tuple[np.ndarray, np.ndarray]] = []
        for start in starts:
            progress.advance("counting", (level - 1) * len(ids) + start, (order - 1) * len(ids))
            # Each chunk begins with the context of its first token.
            chunk = np.asarray(ids[max(start - level, 0) : start + CHUNK_TOKENS], np.int64)
            ((_, grams),) = deque(walk(result.keys, chunk[:-1], vocab_size), maxlen=1)
            usable = (grams != NONE) & ((chunk[:-1] != stop) | (level == 1))
            tallies.append(np.unique((grams * vocab_size + chunk[1:])[usable], return_counts=True))
            if sum(len(keys) for keys, _ in tallies[1:]) >= len(tallies[0][0]):
                tallies = [_merged(tallies)]
                _check_memory(sum(map(len, result.keys)) + len(tallies[0][0]), order)
        keys, counts = _merged(tallies)
        result.keys.append(keys)
        result.counts.append(counts)
    return result


def unigram_logits(ids: np.ndarray, vocab_size: int) -> np.ndarray:
    counts = count(ids, 1, vocab_size, NONE, Progress()).counts[0] + 0.5
    return np.log(counts / counts.sum()).astype(np.float32)


def add_alpha(counts: Counts, alpha: float) -> NGramModel:
    """p(w | context) = (count + alpha) / (total + alpha V)."""
    levels = []
    for level, keys in enumerate(counts.keys):
        # A shorter context serves only where it reaches back to the boundary.
        is_top = level == len(counts.keys) - 1
        used = counts.counts[level] * (is_top or (level > 0 and counts.begins_at_stop(level)))
        mass = alpha * counts.vocab_size
        totals = counts.by_context(level, used) + mass
        levels.append(_level(keys, used / totals[counts.parents(level)], mass / totals))
    return NGramModel(levels)


def kneser_ney(counts: Counts) -> NGramModel:
    """Interpolated, with three discounts an order (Chen and Goodman 1998)."""
    levels, size = [], counts.vocab_size
    suffixes = np.zeros(size, np.int64)  # of each n-gram: itself less its first token
    for level, keys in enumerate(counts.keys):
        used = counts.counts[level]
        if level + 1 < len(counts.keys):
            # Below the top order, an n-gram counts once for each distinct token before it...
            longer = counts.keys[level + 1]
            suffixes = find(keys, suffixes[longer // size] * size + longer % size)
            continuations = np.bincount(suffixes, minlength=len(keys))
            # ...unless it starts a document, where there is none.
            used = np.where(level > 0 and counts.begins_at_stop(level), used, continuations)
        discount = _discounts(used)[np.minimum(used, 3)]
        totals = counts.by_context(level, used)
        freed = counts.by_context(level, discount)
        backoffs = np.divide(freed, totals, out=np.ones_like(totals), where=totals > 0)
        weights = (used - discount) / np.maximum(totals, 1)[counts.parents(level)]
        levels.append(_level(keys, weights, backoffs))
    return NGramModel(levels)


def _discounts(counts: np.ndarray) -> np.ndarray:
    """What to take from a count of 0, 1, 2, and 3 or more."""
    n = np.bincount(np.minimum(counts, 5), minlength=6)  # how many n-grams have each count
    if not n[1:5].all():
        return _PLAIN_DISCOUNTS  # too little text to estimate them
    y = n[1] / (n[1] + 2 * n[2])
    discounts = np.array([0, *(k - (k + 1) * y * n[k + 1] / n[k] for k in (1, 2, 3))])
    return discounts if (discounts[1:] > 0).all() else _PLAIN_DISCOUNTS


def _look_up(counts: Counts, ids: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each order and each token after the first: the counts of its n-gram and its context."""
    results = []
    seen = totals = np.zeros(len(ids))
    stopped = np.zeros(len(ids), bool)
    for level, (contexts, grams) in enumerate(walk(counts.keys, ids, counts.vocab_size)):
        context_totals = counts.by_context(level, counts.counts[level])
        seen = np.where(stopped, seen, pick(counts.counts[level], grams, 0))
        totals = np.where(stopped, totals, pick(context_totals, contexts, 0))
        results.append((seen[1:], totals[1:]))
        if level:
            stopped[level:] |= ids[: max(len(ids) - level, 0)] == counts.stop
    return results


def _merged(tallies: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    keys, counts = (np.concatenate(arrays) for arrays in zip(*tallies, strict=True))
    order = np.argsort(keys, kind="stable")  # which merges sorted runs
    keys = keys[order]
    firsts = np.flatnonzero(np.diff(keys, prepend=NONE))
    return keys[firsts], np.add.reduceat(counts[order], firsts)


def _check_memory(ngrams: int, order: int) -> None:
    if ngrams * _BYTES_PER_NGRAM > psutil.virtual_memory().total:
        raise UserError(
            f"this text has over {ngrams:,} distinct n-grams up to order {order}, too many for "
            "this machine's memory: lower model.order, or set data.max_bytes"
        )


def _level(keys: np.ndarray, weights: np.ndarray, backoffs: np.ndarray) -> Level:
    return Level(keys, weights.astype(np.float32), backoffs.astype(np.float32))
