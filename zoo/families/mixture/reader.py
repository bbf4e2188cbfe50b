"""Reading tokens with every part of a mixture, in the order in which docs/mixture.md tells it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from zoo.families.mixture import matches, neural_cache
from zoo.families.mixture.arrays import Array, Operations
from zoo.families.mixture.candidates import Candidates, candidates_of, is_running_away, votes_of
from zoo.families.mixture.context_mixing.mixer import ContextMixer
from zoo.families.mixture.decayed_counts import HALF_LIVES, Decay, DecayedCounts
from zoo.families.mixture.features import GATE, Findings
from zoo.families.mixture.gate import Evidence
from zoo.families.mixture.matches import DEPTH, Matches
from zoo.families.mixture.neural_cache import CACHE_PLACES, KEY_SIZE
from zoo.families.mixture.parts import Parts
from zoo.families.mixture.state import MixtureState, pushed

MOST_AT_ONCE = 256  # tokens in a row, since some of the work grows as their square


class Member(NamedTuple):
    """A model inside the mixture, as the reader calls it."""

    read: Callable[[Array, Array], tuple[Array, Array]]  # tokens, state -> p [B, T, V], state
    first_state: np.ndarray  # of one row


class Predictions(NamedTuple):
    """What the gate chooses among, and what it chooses by, for N tokens."""

    parts: Parts
    candidates: Candidates
    evidence: Evidence


class _Recent(NamedTuple):
    """The text that N = B T tokens may copy from: those tokens, and the window before them."""

    history: Array  # [B, T + used + DEPTH], backwards
    used: Array  # how much of the window that takes
    places: Array  # [N]: of each token, in the history's rows laid end to end
    reach: Array  # [N]: how far back each may look


@dataclass(frozen=True)
class Reader:
    """Reads tokens and gathers all that the gate needs, on NumPy or on TensorFlow."""

    xp: Operations
    stored: Mapping[str, Array]
    members: Sequence[Member]  # the mixture's own Kneser-Ney comes first
    mixer: ContextMixer | None
    features: Sequence[str]  # the names of those that its gate was fitted on
    window: int
    forgets: bool = False  # whether to predict as though the window were empty

    def read(self, tokens: Array, state: MixtureState) -> tuple[Predictions, MixtureState]:
        """tokens [B, T] -> the predictions of the token after each, as N = B T rows."""
        xp = self.xp
        recent = self._recent_text(tokens, state)

        # The parts that give a whole distribution.
        members, state = self._read_with_members(tokens, state)
        mixed, state = self._mix_contexts(tokens, members[0], recent, state)
        cache, state = self._look_in_the_cache(tokens, members[1:], recent, state)
        decayed, state = self._decayed_counts(tokens, state)
        parts = self._parts([*members, *mixed], cache, decayed)

        # The matches, and the candidates that they name.
        history = xp.reshape(recent.history, (-1,))
        contexts = xp.slices(history, recent.places, DEPTH)
        sources = [matches.in_training_text(xp, self.stored, contexts)]
        if self.window:
            recent_matches = matches.in_recent_text(
                xp, history, recent.places, contexts, recent.reach, self.vocab_size
            )
            sources.append(recent_matches)
        candidates = candidates_of(xp, sources)

        # What the gate sees.
        votes = [votes_of(xp, source, candidates.tokens) for source in sources]
        found = Findings(
            parts=parts,
            candidates=candidates.tokens,
            is_real=xp.floats(candidates.is_real),
            p=parts.probabilities(xp, candidates.tokens),
            training_votes=votes[0],
            recent_votes=votes[1] if self.window else None,
            last_tokens=contexts,
            reach=recent.reach,
            log_frequencies=self.stored["frequencies"],
        )
        is_open = self._is_open(found, sources, state.is_writing)
        evidence = GATE.evidence(xp, self.features, found, is_open)

        filled = xp.minimum(state.filled + xp.shape(tokens)[1], self.window)
        state = state._replace(filled=filled, window=pushed(xp, state.window, tokens))
        return Predictions(parts, candidates, evidence), state

    def read_flat(self, tokens: Array, flat: Array) -> tuple[Predictions, Array]:
        """Like `read`, with the state as the one array that the contract asks for."""
        predictions, state = self.read(tokens, self.first_state.filled_from(self.xp, flat))
        return predictions, state.flat(self.xp)

    def _recent_text(self, tokens: Array, state: MixtureState) -> _Recent:
        xp = self.xp
        rows, count = xp.shape(tokens)[0], xp.shape(tokens)[1]
        most = 0 if self.forgets else self.window
        # A short text pays for no more of the window than it fills.
        used = xp.minimum(xp.reduce_max(state.filled[:, 0], 0), most)
        backwards = xp.cast(tokens[:, ::-1], np.int32)
        history = xp.concatenate([backwards, state.window[:, : used + DEPTH]], 1)
        places = xp.arange(rows)[:, None] * (count + used + DEPTH) + xp.arange(count)[::-1]
        reach = xp.minimum(state.filled + xp.arange(count), most)
        return _Recent(history, used, xp.reshape(places, (-1,)), xp.reshape(reach, (-1,)))

    def _read_with_members(
        self, tokens: Array, state: MixtureState
    ) -> tuple[list[Array], MixtureState]:
        predictions, states = [], []
        for member, before in zip(self.members, state.members, strict=True):
            p, after = member.read(tokens, before)
            predictions.append(self.xp.reshape(p, (-1, self.vocab_size)))
            states.append(after)
        return predictions, state._replace(members=tuple(states))

    def _mix_contexts(
        self, tokens: Array, kneser_ney: Array, recent: _Recent, state: MixtureState
    ) -> tuple[list[Array], MixtureState]:
        if not self.mixer:
            return [], state
        p, state = self.mixer.read(tokens, kneser_ney, recent.reach, state)
        return [p], state

    def _look_in_the_cache(
        self, tokens: Array, networks: list[Array], recent: _Recent, state: MixtureState
    ) -> tuple[Array | None, MixtureState]:
        if not self._cache_places:
            return None, state
        xp = self.xp
        rows, count = xp.shape(tokens)[0], xp.shape(tokens)[1]
        new = xp.reshape(neural_cache.keys_of(xp, self.stored, networks), (rows, count, KEY_SIZE))
        keys = xp.concatenate([new[:, ::-1], state.cache_keys[:, : recent.used]], 1)
        weights = neural_cache.cached_weights(
            xp, keys, count, recent.history, xp.floats(self._visible_keys), self.vocab_size
        )
        return weights, state._replace(cache_keys=pushed(xp, state.cache_keys, new))

    def _decayed_counts(
        self, tokens: Array, state: MixtureState
    ) -> tuple[DecayedCounts | None, MixtureState]:
        if not self.window:
            return None, state
        decay = self._decay.first(self.xp, self.xp.shape(tokens)[1])
        decayed = DecayedCounts(state.decayed_counts, self.xp.ints(tokens), decay)
        return decayed, state._replace(decayed_counts=decayed.after(self.xp))

    def _parts(
        self, models: list[Array], cache: Array | None, decayed: DecayedCounts | None
    ) -> Parts:
        xp = self.xp
        recent_totals = []
        if cache is not None:
            recent_totals.append(xp.reduce_sum(cache, 1)[:, None])
        if decayed is not None:
            recent_totals.append(decayed.totals(xp))
        if self.forgets:
            recent_totals = [0 * total for total in recent_totals]
        ones = xp.ones(xp.shape(models[0])[0], len(models))
        return Parts(models, cache, decayed, xp.concatenate([ones, *recent_totals], 1))

    def _is_open(self, found: Findings, sources: list[Matches], is_writing: Array) -> Array:
        """[N, parts + candidates]: 1 for each that may get weight, having something to offer.

        All but the members can copy, so they are shut while the copying in a sample is running
        away.
        """
        xp = self.xp
        members = len(self.members)
        by_row = xp.reshape(is_running_away(xp, sources), (xp.shape(is_writing)[0], -1))
        may_copy = 1 - xp.reshape(is_writing * by_row, (-1, 1))
        has_an_offer = xp.concatenate([xp.floats(found.parts.totals > 0), found.is_real], 1)
        return xp.concatenate([has_an_offer[:, :members], has_an_offer[:, members:] * may_copy], 1)

    @cached_property
    def first_state(self) -> MixtureState:
        """The state of one row that has read nothing. The vocabulary's size stands for no token."""
        size, mixer = self.vocab_size, self.mixer
        return MixtureState(
            is_writing=np.zeros((1, 1), np.float32),
            filled=np.zeros((1, 1), np.int64),
            window=np.full((1, self.window + DEPTH), size, np.int32),
            cache_keys=np.zeros((1, self._cache_places, KEY_SIZE), np.float32),
            decayed_counts=np.zeros((1, HALF_LIVES if self.window else 0, size), np.float32),
            context_text=np.full((1, mixer.text_length if mixer else 0), size, np.int32),
            context_keys=np.zeros((1, *(mixer.keys_shape if mixer else (0, 0))), np.float32),
            members=tuple(member.first_state for member in self.members),
        )

    @cached_property
    def vocab_size(self) -> int:
        return self.stored["frequencies"].shape[0]

    @cached_property
    def _cache_places(self) -> int:
        return min(self.window, CACHE_PLACES) if "key_map" in self.stored else 0

    @cached_property
    def _visible_keys(self) -> np.ndarray:
        return neural_cache.visible_keys(self._cache_places, MOST_AT_ONCE)

    @cached_property
    def _decay(self) -> Decay:
        return Decay.for_window(self.window, MOST_AT_ONCE)
