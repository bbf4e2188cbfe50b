"""The tokens that could be copied next, and what speaks for each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from zoo.families.mixture.arrays import Array, Operations
from zoo.families.mixture.matches import DEPTH, Places

COUNT = 16
_LENGTHS = np.array([[1], [2], [3], [4], [6], [10]], np.float32)  # places that match so far
_HALF_LIVES = np.array([[60], [1000]], np.float32)
_LONGEST_WRITTEN_COPY = 12
_OLDEST = 2**21  # past any window
_RANKS, _TOKENS = 2 * DEPTH * _OLDEST, 2**21


class Candidates(NamedTuple):
    tokens: Array  # [N, COUNT], all different where `is_real`
    is_real: Array
    is_recent: Array  # whether its longest match is in the recent text


def candidates_of(xp: Operations, sources: Sequence[Places]) -> Candidates:
    """The followers of the longest matches. Of equal ones, the latest come first."""
    keys = []
    for followers, lengths, ages in sources:
        rank = lengths * _OLDEST + (0 if ages is None else _OLDEST - 1 - ages)
        keys.append((followers * _RANKS + rank) * xp.ints(lengths > 0))
    by_token = xp.sort(xp.concatenate(keys, 1))
    tokens = by_token // _RANKS
    is_best = tokens != xp.concatenate([tokens[:, 1:], tokens[:, :1] - 1], 1)
    ranked = (xp.masked(by_token, _RANKS - 1) * _TOKENS + tokens) * xp.ints(is_best)
    best = xp.sort(ranked)[:, -COUNT:]
    is_recent = xp.masked(best, (_OLDEST - 1) * _TOKENS) > 0
    return Candidates(xp.masked(best, _TOKENS - 1), best > 0, is_recent)


def is_running_away(xp: Operations, sources: Sequence[Places]) -> Array:
    """[N, 1]: whether a match is long, or so near that the text has just said a phrase twice.

    Each token that is copied makes the match longer and surer, so a sample that copied on from
    there would recite or loop for ever.
    """
    signs = [places.lengths >= _LONGEST_WRITTEN_COPY for places in sources]
    signs += [(lengths >= ages) & (ages > 0) for _, lengths, ages in sources if ages is not None]
    return xp.largest(xp.floats(xp.concatenate(signs, 1)), 1)[:, None]


def support(xp: Operations, tokens: Array, places: Places) -> tuple[list[Array], list[Array]]:
    """Features of each candidate [N, ..., COUNT] and of the context [N, ...], from one source.

    Each place casts several kinds of vote for its follower. The logarithm of a sum of high powers
    is near that of its largest term, so the last kinds stand for the longest and latest match.
    """
    lengths = xp.floats(places.lengths)[:, None]
    is_longest = xp.floats(lengths >= xp.maximum(xp.largest(lengths, 2), 1)[..., None])
    kinds, extremes = [is_longest, xp.floats(lengths >= _LENGTHS)], [lengths * lengths]
    if places.ages is not None:
        ages = xp.floats(places.ages)[:, None]
        kinds += [lengths / (lengths + 1) * _HALF_LIVES / (_HALF_LIVES + ages)]
        nearness = 1 + 30_000 / (ages + 1)
        extremes += [nearness * xp.minimum(lengths, 1), nearness * is_longest]
    votes = xp.concatenate([*kinds, *(x * x for x in extremes)], 1)  # [N, kinds, P]
    counts = votes @ xp.floats(xp.floats(places.followers)[..., None] == xp.floats(tokens)[:, None])
    totals = votes @ np.ones((votes.shape[2], 1), np.float32)
    rivals = xp.minimum(counts[:, :3], 1) @ np.ones((COUNT, 1), np.float32)
    shares = (counts / (totals + 0.5))[:, : -len(extremes)]
    return [xp.log(1 + counts), shares], [xp.log(1 + xp.concatenate([totals, rivals], 1)[..., 0])]
