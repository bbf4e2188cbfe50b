"""What the gate sees. Each feature is a function, and a stored gate lists those that it knows.

To add one, write its function here with the decorator: new gates are then fitted on it. A feature
must be bounded, or a long text would take the gate outside what it was fitted on. It must also
never change, since stored gates rely on it.
"""

from typing import NamedTuple

import numpy as np

from zoo.families.mixture.arrays import Array, Operations
from zoo.families.mixture.candidates import CANDIDATES, Votes
from zoo.families.mixture.gate import Features
from zoo.families.mixture.parts import Parts

# The features of a stored gate that does not list its own.
FIRST_FEATURES = (
    *("model_probability", "model_doubt", "recent_probability", "frequency"),
    *("training_votes", "recent_votes", "model_sureness", "probability_of_the_rest"),
    *("recent_totals", "last_frequencies", "tokens_read", "training_turnout", "recent_turnout"),
)
_AMPLE_TOKENS = 2000  # once so many have been read, more tell the gate nothing
_KINDS_WITH_RIVALS = 3  # the longest matches, and those of at least 1 and 2 tokens


class Findings(NamedTuple):
    """What the parts and the matches have found for N tokens, from which the features are made."""

    parts: Parts
    candidates: Array  # [N, CANDIDATES]
    is_real: Array  # [N, CANDIDATES], as 0 or 1
    p: Array  # [N, parts, CANDIDATES]: of each candidate, under each part
    training_votes: Votes
    recent_votes: Votes | None
    last_tokens: Array  # [N, DEPTH], backwards
    reach: Array  # [N]: how much recent text there is
    log_frequencies: Array  # [V]: in the training text

    @property
    def models(self) -> int:
        return len(self.parts.models)


GATE: Features[Findings] = Features()


def _log(xp: Operations, x: Array, floor: float) -> Array:
    """ln(x + floor). The floor keeps it bounded, and says how small a value is as good as 0."""
    return xp.log(x + floor)


@GATE.of_each_candidate
def model_probability(xp: Operations, found: Findings) -> list[Array]:
    """How likely each model finds the candidate."""
    return [_log(xp, found.p[:, : found.models], floor=1e-7)]


@GATE.of_each_candidate
def model_doubt(xp: Operations, found: Findings) -> list[Array]:
    """How much each model leaves for other tokens, which tells 90% from 99%."""
    return [_log(xp, 1 - found.p[:, : found.models], floor=1e-3)]


@GATE.of_each_candidate
def recent_probability(xp: Operations, found: Findings) -> list[Array]:
    """How likely the neural cache and the decayed counts find the candidate."""
    return [_log(xp, found.p[:, found.models :], floor=1e-5)]


@GATE.of_each_candidate
def frequency(xp: Operations, found: Findings) -> list[Array]:
    """How common the candidate is in the training text.

    A rare token that has come once tends to come again.
    """
    return [xp.take(found.log_frequencies, found.candidates)[:, None]]


@GATE.of_each_candidate
def training_votes(xp: Operations, found: Findings) -> list[Array]:
    """How many matches in the training text vote for the candidate, and their share of all."""
    return _counts_and_shares(xp, found.training_votes)


@GATE.of_each_candidate
def recent_votes(xp: Operations, found: Findings) -> list[Array]:
    """How many matches in the recent text vote for the candidate, and their share of all."""
    return _counts_and_shares(xp, found.recent_votes) if found.recent_votes else []


@GATE.of_the_context
def model_sureness(xp: Operations, found: Findings) -> list[Array]:
    """How sure each model is: its highest probability, and the chance that two draws agree."""
    measures = []
    for p in found.parts.models:
        measures += [xp.reduce_max(p, 1), xp.sum_of_squares(p)]
    return [xp.log(xp.column_stack(measures))]


@GATE.of_the_context
def probability_of_the_rest(xp: Operations, found: Findings) -> list[Array]:
    """How much each part gives to tokens that are no candidates."""
    of_candidates = (found.p @ found.is_real[..., None])[..., 0]
    return [_log(xp, 1 - of_candidates, floor=1e-2)]


@GATE.of_the_context
def recent_totals(xp: Operations, found: Findings) -> list[Array]:
    """How much the neural cache and the decayed counts have to go on."""
    return [_log(xp, found.parts.totals[:, found.models :], floor=1e-4)]


@GATE.of_the_context
def last_frequencies(xp: Operations, found: Findings) -> list[Array]:
    """How common the last two tokens are. A match means more after rare ones."""
    tokens = xp.minimum(found.last_tokens[:, :2], found.log_frequencies.shape[0] - 1)
    return [xp.take(found.log_frequencies, tokens)]


@GATE.of_the_context
def tokens_read(xp: Operations, found: Findings) -> list[Array]:
    """How much recent text there is. With little, a lack of matches in it means nothing."""
    return [_log(xp, xp.floats(xp.minimum(found.reach, _AMPLE_TOKENS))[:, None], floor=1)]


@GATE.of_the_context
def training_turnout(xp: Operations, found: Findings) -> list[Array]:
    """How many matches in the training text vote, and for how many different candidates."""
    return [_turnout(xp, found.training_votes)]


@GATE.of_the_context
def recent_turnout(xp: Operations, found: Findings) -> list[Array]:
    """How many matches in the recent text vote, and for how many different candidates."""
    return [_turnout(xp, found.recent_votes)] if found.recent_votes else []


def _counts_and_shares(xp: Operations, votes: Votes) -> list[Array]:
    plain = slice(votes.plain_kinds)
    shares = votes.counts[:, plain] / (votes.totals[:, plain] + 0.5)  # so 1 of 1 is not certain
    return [_log(xp, votes.counts, floor=1), shares]


def _turnout(xp: Operations, votes: Votes) -> Array:
    has_a_vote = xp.minimum(votes.counts[:, :_KINDS_WITH_RIVALS], 1)
    rivals = has_a_vote @ np.ones((CANDIDATES, 1), np.float32)
    return _log(xp, xp.concatenate([votes.totals, rivals], 1)[..., 0], floor=1)
