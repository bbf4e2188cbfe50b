"""Reading tokens with every part at once: their distributions, the candidates and the evidence."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from zoo.families.mixture import candidates as copying
from zoo.families.mixture import matches, recent
from zoo.families.mixture.arrays import Array, Operations
from zoo.families.mixture.gate import Evidence
from zoo.families.mixture.matches import DEPTH, Places
from zoo.families.mixture.parts import Parts
from zoo.families.mixture.recent import CACHE_PLACES, KEY_SIZE, Fadings

MOST_AT_ONCE = 256  # tokens in a row, since some of the work grows as their square


class Member(NamedTuple):
    read: Callable[[Array, Array], tuple[Array, Array]]  # tokens, state -> p [B, T, V], state
    first_state: np.ndarray  # of one row


class Opinions(NamedTuple):
    parts: Parts
    candidates: copying.Candidates
    evidence: Evidence


@dataclass(frozen=True)
class Reader:
    """A row of its state holds whether it is writing, how much of the window is filled, the window
    (latest token first), the cache's keys, the faded counts, and each member's own state.
    """

    xp: Operations
    stored: Mapping[str, Array]
    members: Sequence[Member]  # the mixture's own counts come first
    window: int
    forgets: bool = False  # whether to predict as though the window were empty

    @cached_property
    def vocab_size(self) -> int:
        return self.stored["frequencies"].shape[0]

    @cached_property
    def _fading(self) -> np.ndarray:
        return recent.fading_table(self.window, MOST_AT_ONCE)

    @cached_property
    def _band(self) -> np.ndarray:
        return recent.cache_band(min(self.window, CACHE_PLACES), MOST_AT_ONCE)

    @cached_property
    def has_cache(self) -> bool:
        return "key_map" in self.stored

    @cached_property
    def _first_pieces(self) -> list[np.ndarray]:
        """Of a row's state. The vocabulary's size stands for no token."""
        own = [np.zeros(1), np.zeros(1), np.full(self.window + DEPTH, self.vocab_size)]
        own += [np.zeros(min(self.window, CACHE_PLACES) * KEY_SIZE * self.has_cache)]
        own += [np.zeros(self._fading.shape[1] * self.vocab_size * bool(self.window))]
        return [piece.astype(np.float32) for piece in own] + [
            member.first_state.astype(np.float32).ravel() for member in self.members
        ]

    @cached_property
    def _spans(self) -> list[slice]:
        edges = itertools.accumulate(map(len, self._first_pieces), initial=0)
        return [slice(*pair) for pair in itertools.pairwise(edges)]

    def initial_state(self, rows: int) -> np.ndarray:
        return np.tile(np.concatenate(self._first_pieces), (rows, 1))

    def read(self, tokens: Array, state: Array) -> tuple[Opinions, Array]:
        """tokens [B, T] -> the opinions on the token after each, as N = B T rows, and the state."""
        xp, size = self.xp, self.vocab_size
        is_writing, filled, window, keys, counts, *rest = (state[:, span] for span in self._spans)
        rows, count = xp.shape(tokens)[0], xp.shape(tokens)[1]
        members, member_states = self._members(tokens, rest)
        masses, fadings, lately = list(members), None, []

        # A short text pays for no more of the window than it fills.
        used = 0 if self.forgets else xp.ints(xp.largest(filled[:, 0], 0))
        backwards = xp.floats(tokens[:, ::-1])
        history = xp.cast(xp.concatenate([backwards, window[:, : used + DEPTH]], 1), "int32")
        reach = xp.minimum(xp.ints(filled) + xp.arange(count), 0 if self.forgets else self.window)
        reach = xp.reshape(reach, (-1,))
        contexts, sources = self._matches(history, count, reach)

        if self.has_cache:
            new = xp.reshape(recent.keys_of(xp, self.stored, members[1:]), (rows, count, KEY_SIZE))
            places = keys.shape[1] // KEY_SIZE
            known = xp.concatenate([new[:, ::-1], xp.reshape(keys, (rows, places, KEY_SIZE))], 1)
            band, seen = xp.floats(self._band), known[:, : count + used]
            mass, total = recent.neural_cache(xp, seen, count, history, band, size)
            masses, lately = [*masses, mass], [total]
            keys = xp.reshape(known[:, :places], (rows, keys.shape[1]))
        if self.window:
            before = xp.reshape(counts, (rows, self._fading.shape[1], size))
            fadings = Fadings.of(xp, xp.ints(tokens), before, self._fading)
            lately, counts = [*lately, fadings.totals(xp)], fadings.after(xp)
        whole = xp.zeros(rows * count)[:, None] + np.ones(len(members), np.float32)
        totals = [whole, *(total * float(not self.forgets) for total in lately)]
        parts = Parts(masses, fadings, xp.concatenate(totals, 1))

        filled = xp.floats(xp.minimum(xp.ints(filled) + count, self.window))
        width = window.shape[1]
        kept = window[:, : xp.maximum(width - count, 0)]
        pieces = [is_writing, filled, backwards[:, :width], kept, keys, counts, *member_states]
        is_writing = xp.reshape(is_writing + xp.zeros(count), (-1, 1))
        opinions = self._opinions(parts, sources, contexts, reach, is_writing)
        return opinions, xp.concatenate(pieces, 1)

    def _matches(self, history: Array, count: Array, reach: Array) -> tuple[Array, list[Places]]:
        """The contexts that end at the `count` latest tokens of each row, and where they stood."""
        xp, (rows, width) = self.xp, (self.xp.shape(history)[axis] for axis in (0, 1))
        flat = xp.reshape(history, (-1,))
        latest = xp.reshape(xp.arange(rows)[:, None] * width + xp.arange(count)[::-1], (-1,))
        contexts = xp.runs(flat, latest, DEPTH)
        sources = [matches.in_training_text(xp, self.stored, contexts)]
        if self.window:
            sources += [matches.in_recent_text(xp, flat, latest, contexts, reach, self.vocab_size)]
        return contexts, sources

    def _members(self, tokens: Array, states: list[Array]) -> tuple[list[Array], list[Array]]:
        xp, predictions, after = self.xp, [], []
        for (read, first), flat in zip(self.members, states, strict=True):
            rows = xp.shape(flat)[0]
            p, state = read(
                tokens, xp.cast(xp.reshape(flat, (rows, *first.shape)), first.dtype.name)
            )
            predictions.append(xp.reshape(p, (-1, self.vocab_size)))
            after.append(xp.floats(xp.reshape(state, (rows, first.size))))
        return predictions, after

    def _opinions(
        self, parts: Parts, sources: list[Places], contexts: Array, reach: Array, is_writing: Array
    ) -> Opinions:
        """Every feature is bounded, so that a long text cannot take the gate out of its depth."""
        xp, frequencies, members = self.xp, self.stored["frequencies"], len(self.members)
        candidates = copying.candidates_of(xp, sources)
        is_real = xp.floats(candidates.is_real)
        p = parts.probabilities(xp, candidates.tokens)
        of_members = p[:, :members]
        own = [xp.log(of_members + 1e-7), xp.log(1.001 - of_members), xp.log(p[:, members:] + 1e-5)]
        own += [xp.take(frequencies, candidates.tokens)[:, None]]
        totals = parts.totals
        peaks = [
            measure[:, None]
            for mass in parts.masses[:members]
            for measure in (xp.largest(mass, 1), xp.squares(mass))
        ]
        missed = 1.01 - (p @ is_real[..., None])[..., 0]
        shared = [xp.log(xp.concatenate([*peaks, missed, totals[:, members:] + 1e-4], 1))]
        shared += [xp.take(frequencies, xp.minimum(contexts[:, :2], self.vocab_size - 1))]
        shared += [xp.log(1 + xp.floats(xp.minimum(reach, 2000))[:, None])]
        for places in sources:
            of_each, of_all = copying.support(xp, candidates.tokens, places)
            own, shared = own + of_each, shared + of_all
        is_running_away = copying.is_running_away(xp, sources)
        copying_parts = xp.concatenate([xp.floats(totals[:, members:] > 0), is_real], 1)
        is_open = xp.concatenate(
            [totals[:, :members], copying_parts * (1 - is_writing * is_running_away)], 1
        )
        evidence = Evidence(
            xp.concatenate(shared, 1), xp.transposed(xp.concatenate(own, 1)), is_open
        )
        return Opinions(parts, candidates, evidence)
