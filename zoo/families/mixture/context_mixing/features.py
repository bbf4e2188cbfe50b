"""What context mixing's own gate sees. As with the mixture's, a stored one lists its features."""

from collections.abc import Sequence
from typing import NamedTuple

from zoo.families.mixture.arrays import Array, Operations
from zoo.families.mixture.context_mixing.token_kinds import NO_DIGIT, TokenKinds
from zoo.families.mixture.gate import Features

# Their latest follower is the token at the same point of an earlier line.
_ALIGNED_CONTEXTS = ("like_line", "column", "number_in_like_line")


class Findings(NamedTuple):
    """What K contexts have found for N tokens."""

    contexts: Sequence[str]
    last_token: Array  # [N]
    candidates: Array  # [N, CANDIDATES]
    is_real: Array  # [N, CANDIDATES], as 0 or 1
    votes: Array  # [N, K, CANDIDATES]: at how many of the context's places each candidate followed
    turnout: Array  # [N, K]: how many places were found
    latest: Array  # [N, K]: the follower at the latest place, or V if there is none
    is_latest: Array  # [N, K, CANDIDATES]: whether that is the candidate, as 0 or 1
    nearness: Array  # [N, K]: of that place; 0 if it is far off or there is none
    kinds: TokenKinds
    log_frequencies: Array  # [V]


MIXER: Features[Findings] = Features()


@MIXER.of_each_candidate
def has_followed(xp: Operations, found: Findings) -> list[Array]:
    """Whether the candidate has followed each context."""
    return [xp.minimum(found.votes, 1)]


@MIXER.of_each_candidate
def odds(xp: Operations, found: Findings) -> list[Array]:
    """The log-odds of a candidate at each context that it has followed.

    They are smoothed, so that 1 of 1 is not certain.
    """
    against = found.turnout[..., None] - found.votes
    return [xp.log((found.votes + 0.1) / (against + 0.3)) * xp.minimum(found.votes, 1)]


@MIXER.of_each_candidate
def followed_last(xp: Operations, found: Findings) -> list[Array]:
    """Whether the candidate followed each context the last time, and how near that was."""
    return [found.is_latest, found.is_latest * found.nearness[..., None]]


@MIXER.of_each_candidate
def step_from_the_digit_above(xp: Operations, found: Findings) -> list[Array]:
    """How a digit compares with the one in the line above, since times and counters go up."""
    rows = [found.contexts.index(name) for name in _ALIGNED_CONTEXTS]
    above = xp.take(found.kinds.digit, xp.take(found.latest, rows, 1))[..., None]
    digit = xp.take(found.kinds.digit, found.candidates)[:, None]
    are_digits = xp.floats((above != NO_DIGIT) & (digit != NO_DIGIT))
    rise = xp.floats(digit - above) * are_digits
    has_fallen = xp.floats(rise < 0)
    steps = rise + 10 * has_fallen  # as on a counter, which goes from 9 to 0
    smallness_of_rise = xp.floats(rise > 0) / xp.maximum(rise, 1)
    return [xp.floats(steps == 1), smallness_of_rise, has_fallen, steps / 5]


@MIXER.of_each_candidate
def kind(xp: Operations, found: Findings) -> list[Array]:
    """How common the candidate is, whether it is a line break, word or digit, and which digit."""
    tokens = found.candidates[:, None]
    kinds = found.kinds
    digit = xp.take(kinds.digit, tokens)
    flags = [xp.take(kinds.breaks_the_line, tokens), xp.take(kinds.is_in_a_word, tokens)]
    flags += [digit != NO_DIGIT, digit == 0]
    return [xp.take(found.log_frequencies, tokens), *map(xp.floats, flags), xp.floats(digit) / 5]


@MIXER.of_the_context
def turnout(xp: Operations, found: Findings) -> list[Array]:
    """How often each context has come, how near the last time was, and how many tokens followed."""
    rivals = xp.reduce_sum(found.is_real, 1)[:, None]
    return [xp.log(1 + found.turnout), found.nearness, rivals / 8]


@MIXER.of_the_context
def last_kind(xp: Operations, found: Findings) -> list[Array]:
    """Whether the text stops in a number, and whether in a word."""
    kinds = found.kinds.ends_in_a_number, found.kinds.ends_in_a_word
    return [xp.floats(xp.take(kind, found.last_token))[:, None] for kind in kinds]
