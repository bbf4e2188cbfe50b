"""The tokens that could be copied next, and the votes that the matches cast for each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from zoo.families.mixture.arrays import Array, Operations
from zoo.families.mixture.matches import Matches

CANDIDATES = 16  # for each token to come, at most
_TOKEN_BITS, _AGE_BITS, _RANK_BITS = 21, 21, 27  # each has room for any that the settings allow
_LONGEST_WRITTEN_COPY = 12

_LEAST_LENGTHS = np.array([[1], [2], [3], [4], [6], [10]], np.float32)
_HALF_WEIGHT_AGES = np.array([[60], [1000]], np.float32)
_FAR_AGE = 30_000  # at which a match is about as far away as any


class Candidates(NamedTuple):
    """The tokens that could be copied after each of N tokens."""

    tokens: Array  # [N, CANDIDATES], all different where `is_real`
    is_real: Array
    is_recent: Array  # whether its longest match is in the recent text


class Votes(NamedTuple):
    """Each match casts several kinds of vote for the token that followed it."""

    counts: Array  # [N, kinds, CANDIDATES]: for each candidate
    totals: Array  # [N, kinds, 1]: for any token
    plain_kinds: int  # the first so many are plain counts, and the rest stand for a maximum


def best_tokens(xp: Operations, tokens: Array, ranks: Array) -> tuple[Array, Array]:
    """From each row, the CANDIDATES different tokens of the highest rank, and those ranks.

    A token has the highest rank that it comes with. A rank of 0 stands for no token.
    """
    # Two numbers are sorted together by putting one in the high bits and the other in the low.
    by_token = xp.sort((tokens * 2**_RANK_BITS + ranks) * xp.ints(ranks > 0))
    tokens = xp.without_lowest_bits(by_token, _RANK_BITS)
    ranks = xp.lowest_bits(by_token, _RANK_BITS)
    is_its_highest = tokens != xp.concatenate([tokens[:, 1:], tokens[:, :1] - 1], 1)
    by_rank = xp.sort((ranks * 2**_TOKEN_BITS + tokens) * xp.ints(is_its_highest))[:, -CANDIDATES:]
    return xp.lowest_bits(by_rank, _TOKEN_BITS), xp.without_lowest_bits(by_rank, _TOKEN_BITS)


def candidates_of(xp: Operations, sources: Sequence[Matches]) -> Candidates:
    """The tokens that followed the longest matches. Of equally long matches, the latest win."""
    each_rank = []
    for _, lengths, ages in sources:
        rank = lengths * 2**_AGE_BITS
        if ages is not None:  # the low bits are higher for a later match, and 0 for none
            rank = rank + (2**_AGE_BITS - 1 - ages) * xp.minimum(lengths, 1)
        each_rank.append(rank)
    followers = xp.concatenate([matches.followers for matches in sources], 1)
    tokens, ranks = best_tokens(xp, followers, xp.concatenate(each_rank, 1))
    return Candidates(tokens, is_real=ranks > 0, is_recent=xp.lowest_bits(ranks, _AGE_BITS) > 0)


def votes_of(xp: Operations, matches: Matches, tokens: Array) -> Votes:
    """Count the votes that the matches cast for each of the candidate `tokens`.

    The first kind of vote is that of the longest matches. Then comes one for each least length.
    """
    lengths = xp.floats(matches.lengths)[:, None]
    is_longest = xp.floats(lengths >= xp.maximum(xp.reduce_max(lengths, 2), 1)[..., None])
    plain = [is_longest, xp.floats(lengths >= _LEAST_LENGTHS)]
    extremes = [lengths * lengths]
    if matches.ages is not None:
        ages = xp.floats(matches.ages)[:, None]
        plain += [lengths / (lengths + 1) * _HALF_WEIGHT_AGES / (_HALF_WEIGHT_AGES + ages)]
        nearness = 1 + _FAR_AGE / (ages + 1)
        extremes += [nearness * xp.minimum(lengths, 1), nearness * is_longest]
    # A sum of high powers is near its largest term, so these tell of the longest and latest match.
    votes = xp.concatenate([*plain, *(extreme * extreme for extreme in extremes)], 1)
    is_for = xp.floats(xp.floats(matches.followers)[..., None] == xp.floats(tokens)[:, None])
    totals = votes @ np.ones((votes.shape[2], 1), np.float32)  # which is quicker than a sum
    return Votes(votes @ is_for, totals, plain_kinds=votes.shape[1] - len(extremes))


def is_running_away(xp: Operations, sources: Sequence[Matches]) -> Array:
    """[N, 1]: whether a match is long, or so near that the text has just said a phrase twice.

    Each token that is copied makes the match longer and surer, so a sample that copied on from
    there would recite or loop for ever.
    """
    signs = []
    for _, lengths, ages in sources:
        signs.append(lengths >= _LONGEST_WRITTEN_COPY)
        if ages is not None:
            signs.append((lengths >= ages) & (ages > 0))
    return xp.reduce_max(xp.floats(xp.concatenate(signs, 1)), 1)[:, None]
