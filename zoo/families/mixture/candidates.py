"""The tokens that could be copied next, and what speaks for each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from zoo.families.mixture.arrays import Array, Operations
from zoo.families.mixture.matches import DEPTH, Places

COUNT = 16
_LENGTHS = np.array([1, 2, 3, 4, 6, 10])  # places are counted that match at least so far
_HALF_LIVES = np.array([60, 1000], np.float32)
_OLDEST = 2**21  # past any window
_RANKS, _TOKENS = (DEPTH + 1) * _OLDEST, 2**21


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
    best = xp.sort((by_token % _RANKS * _TOKENS + tokens) * xp.ints(is_best))[:, -COUNT:]
    return Candidates(best % _TOKENS, best > 0, best // _TOKENS % _OLDEST > 0)


def support(xp: Operations, tokens: Array, places: Places) -> tuple[list[Array], list[Array]]:
    """Features of each candidate [N, COUNT, ...] and of the context [N, ...], from one source."""
    lengths = xp.floats(places.lengths)[..., None]
    longest = xp.largest(lengths, 1)
    kinds = [xp.floats(lengths >= xp.maximum(longest, 1)[:, None])]
    kinds += [xp.floats(lengths >= _LENGTHS.astype(np.float32))]
    measures = [xp.log1p(lengths)]
    if places.ages is not None:
        ages = xp.floats(places.ages)[..., None]
        matches = xp.minimum(lengths, 1)
        kinds += [lengths / (lengths + 1) / (1 + ages / _HALF_LIVES)]
        nearness = 12 - xp.minimum(xp.log1p(ages), 11)
        measures += [nearness * matches, nearness * kinds[0]]
    votes = xp.concatenate(kinds, 2)  # [N, P, kinds]
    is_for = xp.floats(places.followers[:, :, None] == tokens[:, None])  # [N, P, COUNT]
    counts, totals = xp.transposed(is_for) @ votes, xp.total(votes, 1)
    best = [xp.largest(is_for * measure, 1)[..., None] for measure in measures]
    rivals = xp.total(xp.minimum(counts[..., :3], 1), 1)
    own = [xp.log1p(counts), counts / (totals[:, None] + 0.5), *best]
    return own, [xp.log1p(xp.concatenate([totals, rivals, longest], 1))]
