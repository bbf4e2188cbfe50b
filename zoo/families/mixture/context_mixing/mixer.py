"""Predicting a token from what followed each of many contexts the last few times that it came.

Those times are looked for in the recent text, and then in the end of the training text. So it
learns as it reads, in every context. A gate of its own weighs the tokens that it finds.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from zoo.families.mixture.arrays import Array, Operations, flat_index
from zoo.families.mixture.candidates import CANDIDATES, best_tokens
from zoo.families.mixture.context_mixing.contexts import keys_of
from zoo.families.mixture.context_mixing.features import MIXER, Findings
from zoo.families.mixture.context_mixing.text import LOOK_BACK, Text
from zoo.families.mixture.context_mixing.token_kinds import TokenKinds
from zoo.families.mixture.gate import Evidence, Gate
from zoo.families.mixture.index import Index
from zoo.families.mixture.state import MixtureState, pushed

PLACES = 16  # the latest so many of each context vote
_MOST_RECENT = 4096  # tokens; the state holds a key for each of them in each context
_RECENT_KEY_BITS = 24  # as many as the state's float32 holds
_SIEVE_BITS = 16
_LEAST_TOTAL = 1e-30


class History(NamedTuple):
    """What followed each of K contexts, for N tokens."""

    followers: Array  # [N, K, PLACES], from the latest; V where the context has not come so often
    age: Array  # [N, K]: of the latest


class Choices(NamedTuple):
    """What the gate chooses among. Its one whole part stands for any token that is no candidate."""

    candidates: Array  # [N, CANDIDATES]
    evidence: Evidence


@dataclass(frozen=True)
class ContextMixer:
    """The part of a mixture that gives context mixing's distribution."""

    xp: Operations
    stored: Mapping[str, Array]  # the mixture's arrays
    contexts: Sequence[str]
    features: Sequence[str]
    window: int  # the mixture's

    def read(
        self, tokens: Array, kneser_ney: Array, reach: Array, state: MixtureState
    ) -> tuple[Array, MixtureState]:
        """tokens [B, T] -> p [N, V] of the token after each, and the state."""
        xp = self.xp
        tokens = xp.ints(tokens)
        keys = self.keys(tokens, xp.ints(state.context_text[:, : LOOK_BACK + 1]))
        short_keys = xp.lowest_bits(keys, _RECENT_KEY_BITS)
        by_row = xp.reshape(short_keys, (xp.shape(tokens)[0], -1, len(self.contexts)))
        reach = xp.minimum(reach, self.keys_shape[0])
        history = self._in_recent_text(tokens, by_row, reach, state)
        history = self._with_training_text(history, keys, reach)

        candidates, evidence = self.choices(history, xp.reshape(tokens, (-1,)))
        gate = Gate(*(self.stored[f"mixer/gate/{name}"] for name in Gate._fields))
        weights = gate.weights(xp, evidence)
        p = self._spread(candidates, evidence.is_open[:, 1:], weights, kneser_ney)
        return p, state._replace(
            context_text=pushed(xp, state.context_text, tokens),
            context_keys=pushed(xp, state.context_keys, by_row),
        )

    def keys(self, tokens: Array, before: Array) -> Array:
        """[N, K]: the contexts that end at `tokens` [B, T]. The text `before` runs backwards."""
        xp = self.xp
        rows, count = xp.shape(tokens)[0], xp.shape(tokens)[1]
        forwards = xp.reshape(xp.concatenate([before[:, ::-1], tokens], 1), (-1,))
        starts = xp.arange(rows)[:, None] * (LOOK_BACK + 1 + count) + LOOK_BACK + 1
        now = xp.reshape(starts + xp.arange(count), (-1,))
        return keys_of(Text(xp, self._kinds, forwards, now), self.contexts)

    def history_in(self, text: Array, places: Array, is_found: Array, now: Array) -> History:
        """What followed `places` [N, K, PLACES] of a text that runs backwards."""
        xp = self.xp
        followers = xp.ints(xp.take(text, xp.maximum(places - 1, 0)))
        return History(xp.where(is_found, followers, self._no_token), places[..., 0] - now)

    def choices(self, history: History, last_token: Array) -> Choices:
        """Pick the candidates from what followed the contexts, and make the gate's evidence."""
        xp = self.xp
        size = self._vocab_size
        contexts = len(self.contexts)
        is_found = history.followers < size
        followers = xp.reshape(history.followers, (-1, contexts * PLACES))
        ranks = xp.reshape(self._ranks * xp.ints(is_found), (-1, contexts * PLACES))
        candidates, ranks = best_tokens(xp, followers, ranks)
        is_real = xp.floats(ranks > 0)

        latest = history.followers[..., 0]
        age = xp.floats(xp.minimum(xp.maximum(history.age, 1), _MOST_RECENT))
        nearness = (math.log(2 * _MOST_RECENT) - xp.log(age)) / 5 * xp.floats(latest < size)
        found = Findings(
            contexts=self.contexts,
            last_token=last_token,
            candidates=candidates,
            is_real=is_real,
            votes=self._votes(followers, candidates, is_real),
            turnout=xp.floats(xp.count_leading(is_found)),
            latest=latest,
            is_latest=xp.floats(xp.floats(latest)[..., None] == xp.floats(candidates)[:, None]),
            nearness=nearness,
            kinds=self._kinds,
            log_frequencies=self.stored["frequencies"],
        )
        is_open = xp.concatenate([xp.ones_like(is_real[:, :1]), is_real], 1)
        return Choices(candidates, MIXER.evidence(xp, self.features, found, is_open))

    def _in_recent_text(
        self, tokens: Array, keys: Array, reach: Array, state: MixtureState
    ) -> History:
        """What followed each of the contexts `keys` [B, T, K] in the recent text."""
        xp = self.xp
        contexts = len(self.contexts)
        rows = xp.shape(tokens)[0]
        count = xp.shape(tokens)[1]
        used = xp.reduce_max(reach, 0)
        # Each row's text runs backwards, and the rows are laid end to end.
        text = xp.concatenate([tokens[:, ::-1], xp.ints(state.context_text[:, :used])], 1)
        known = xp.concatenate([keys[:, ::-1], xp.ints(state.context_keys[:, :used])], 1)
        text, known = xp.reshape(text, (-1,)), xp.reshape(known, (-1,))
        now = xp.arange(rows)[:, None] * (count + used) + xp.arange(count)[::-1]
        now = xp.reshape(now, (-1, 1))
        keys = xp.reshape(keys, (-1, contexts))

        # A sieve leaves out most of the keys that nobody asks for, so they need not be sorted.
        asked = xp.lowest_bits(keys, _SIEVE_BITS)
        sieve = xp.scatter_add(xp.zeros(2**_SIEVE_BITS), asked, xp.ones_like(xp.floats(asked))) > 0
        kept = xp.nonzero(xp.take(sieve, xp.lowest_bits(known, _SIEVE_BITS)))
        index = Index.of(xp, xp.take(known, kept), kept // contexts)
        places, is_found = index.before(xp, keys, now, np.arange(PLACES))
        is_found &= places <= (now + reach[:, None])[..., None]
        return self.history_in(text, places, is_found, now)

    def _with_training_text(self, recent: History, keys: Array, reach: Array) -> History:
        """Fill up the places from the training text, as though that had come just before."""
        xp = self.xp
        is_recent = recent.followers < self._vocab_size
        ranks = xp.maximum(np.arange(PLACES) - xp.count_leading(is_recent)[..., None], 0)
        places, is_found = Index(self.stored["mixer/index"]).before(xp, keys, 0, ranks)
        earlier = self.history_in(self.stored["text"], places, is_found, -reach[:, None])
        return History(
            xp.where(is_recent, recent.followers, earlier.followers),
            xp.where(is_recent[..., 0], recent.age, earlier.age),
        )

    def _votes(self, followers: Array, candidates: Array, is_real: Array) -> Array:
        """Count each context's votes for each candidate: [N, K PLACES] -> [N, K, CANDIDATES]."""
        xp = self.xp
        size = self._vocab_size + 1
        contexts = len(self.contexts)
        rows = xp.shape(followers)[0]
        # The candidates are numbered from 1, and the votes for other tokens go to number 0.
        numbers = np.arange(1, CANDIDATES + 1, dtype=np.float32) * is_real
        number_of = xp.scatter_add(xp.zeros(rows * size), flat_index(xp, candidates, size), numbers)
        chosen = xp.ints(xp.take(number_of, flat_index(xp, followers, size)))
        ballots = flat_index(xp, xp.reshape(chosen, (-1, PLACES)), CANDIDATES + 1)
        votes = xp.zeros(rows, contexts, CANDIDATES + 1)
        return xp.scatter_add(votes, ballots, xp.ones(rows * contexts, PLACES))[..., 1:]

    def _spread(self, candidates: Array, is_real: Array, weights: Array, others: Array) -> Array:
        """[N, V]: the weight that no candidate gets is shared out as `others` [N, V] would."""
        xp = self.xp
        at = flat_index(xp, candidates, self._vocab_size)
        taken = xp.take(xp.reshape(others, (-1,)), at) * is_real
        rest = xp.scatter_add(xp.copy(others), at, -taken)
        rest *= weights[:, :1] / xp.maximum(xp.reduce_sum(rest, 1), _LEAST_TOTAL)[:, None]
        p = xp.scatter_add(rest, at, weights[:, 1:])
        return p / xp.reduce_sum(p, 1)[:, None]  # in case that every token is a candidate

    @property
    def keys_shape(self) -> tuple[int, int]:
        """The shape of the keys in one row of the state."""
        return min(self.window, _MOST_RECENT), len(self.contexts)

    @property
    def text_length(self) -> int:
        """The length of the text in one row of the state."""
        return max(self.keys_shape[0], LOOK_BACK + 1)

    @cached_property
    def _kinds(self) -> TokenKinds:
        return TokenKinds(*(self.stored[f"mixer/kinds/{name}"] for name in TokenKinds._fields))

    @cached_property
    def _vocab_size(self) -> int:
        return self.stored["frequencies"].shape[0]

    @cached_property
    def _no_token(self) -> np.int64:
        return np.int64(self._vocab_size)

    @cached_property
    def _ranks(self) -> np.ndarray:
        """[K, PLACES]: every context's latest place comes first, and then their second latest."""
        count = len(self.contexts) * PLACES
        return count - np.arange(count).reshape(PLACES, -1).T.copy()
