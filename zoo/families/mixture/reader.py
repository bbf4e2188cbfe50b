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
from zoo.families.mixture.matches import DEPTH
from zoo.families.mixture.recent import CACHE_PLACES, KEY_SIZE, Part

FADINGS = (256, 32, 4)  # the window's length over each half-life


class Member(NamedTuple):
    read: Callable[[Array, Array], tuple[Array, Array]]  # tokens, state -> p [B, T, V], state
    first_state: np.ndarray  # of one row


class Opinions(NamedTuple):
    parts: list[Part]
    candidates: copying.Candidates
    evidence: Evidence


@dataclass(frozen=True)
class Reader:
    """A row of its state holds how much of the window is filled, the window (latest token first),
    the faded counts, the cache's keys, and each member's own state.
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
    def half_lives(self) -> list[float]:
        return [max(self.window / fading, 1) for fading in FADINGS] if self.window else []

    @cached_property
    def has_cache(self) -> bool:
        return "key_map" in self.stored

    @cached_property
    def first_state(self) -> list[np.ndarray]:
        """In its pieces. The vocabulary's size stands for no token."""
        own = [np.zeros(1), np.full(self.window + DEPTH, self.vocab_size)]
        own += [np.zeros(min(self.window, CACHE_PLACES) * KEY_SIZE * self.has_cache)]
        own += [np.zeros(self.vocab_size) for _ in self.half_lives]
        return [piece.astype(np.float32) for piece in own] + [
            member.first_state.astype(np.float32).ravel() for member in self.members
        ]

    @cached_property
    def _spans(self) -> list[slice]:
        edges = itertools.accumulate(map(len, self.first_state), initial=0)
        return [slice(*pair) for pair in itertools.pairwise(edges)]

    def read(self, tokens: Array, state: Array) -> tuple[Opinions, Array]:
        """tokens [B, T] -> the opinions on the token after each, as N = B T rows, and the state."""
        xp, size = self.xp, self.vocab_size
        filled, window, keys, *rest = (state[:, span] for span in self._spans)
        rows, count = xp.shape(tokens)[0], xp.shape(tokens)[1]
        members, member_states = self._members(tokens, rest[len(self.half_lives) :])
        parts = [Part(p, xp.zeros(rows * count)[:, None] + 1) for p in members]

        used = xp.ints(xp.largest(filled[:, 0], 0))  # a short text pays for no more than it has
        backwards = xp.floats(tokens[:, ::-1])
        history = xp.cast(xp.concatenate([backwards, window[:, : used + DEPTH]], 1), "int32")
        flat, time = xp.reshape(history, (-1,)), xp.arange(count)
        latest = xp.reshape(xp.arange(rows)[:, None] * xp.shape(history)[1] + time[::-1], (-1,))
        contexts = xp.runs(flat, latest, DEPTH)
        reach = xp.minimum(xp.ints(filled) + time, 0 if self.forgets else self.window)
        sources = [matches.in_training_text(xp, self.stored, contexts)]
        if self.window:
            reaches = xp.reshape(reach, (-1,))
            sources += [matches.in_recent_text(xp, flat, latest, contexts, reaches, size)]

        fadings = []
        for half_life, before in zip(self.half_lives, rest, strict=False):
            part, after = recent.faded_counts(xp, xp.ints(tokens), before, half_life)
            parts.append(Part(part.mass, part.total * float(not self.forgets)))
            fadings.append(after)
        if self.has_cache:
            new = xp.reshape(recent.keys_of(xp, self.stored, members[1:]), (rows, count, KEY_SIZE))
            places = keys.shape[1] // KEY_SIZE
            known = xp.concatenate([new[:, ::-1], xp.reshape(keys, (rows, places, KEY_SIZE))], 1)
            cached = known[:, : count + used]
            parts.append(recent.neural_cache(xp, cached, count, history, reach, size))
            keys = xp.reshape(known[:, :places], (rows, keys.shape[1]))

        filled = xp.floats(xp.minimum(xp.ints(filled) + count, self.window))
        # What has left the window is cut off, and at first that is only empty places.
        width = window.shape[1]
        kept = window[:, : xp.maximum(width - count, 0)]
        pieces = [filled, backwards[:, :width], kept, keys, *fadings, *member_states]
        return self._opinions(parts, sources, contexts, reach), xp.concatenate(pieces, 1)

    def mixed(self, opinions: Opinions, weights: Array) -> Array:
        """[N, V]: each part by its weight, and each candidate's weight on its one token."""
        xp, parts, tokens = self.xp, opinions.parts, opinions.candidates.tokens
        p = parts[0].mass * weights[:, :1]
        for at, part in enumerate(parts[1:], 1):
            p += part.mass * (weights[:, at : at + 1] * _inverse(xp, part.total))
        return xp.added(p, self._cells(tokens), weights[:, len(parts) :])

    def probabilities(self, parts: Sequence[Part], tokens: Array) -> Array:
        """tokens [N, Q] -> each one's probability under each part, [N, Q, parts]."""
        xp, cells = self.xp, self._cells(tokens)[..., None]
        masses = xp.concatenate([xp.take(xp.reshape(p.mass, (-1,)), cells) for p in parts], 2)
        return masses * _inverse(xp, xp.concatenate([part.total for part in parts], 1))[:, None]

    def _cells(self, tokens: Array) -> Array:
        return self.xp.arange(self.xp.shape(tokens)[0])[:, None] * self.vocab_size + tokens

    def _members(self, tokens: Array, states: list[Array]) -> tuple[list[Array], list[Array]]:
        xp, predictions, after = self.xp, [], []
        for (read, first), flat in zip(self.members, states, strict=True):
            rows = xp.shape(flat)[0]
            p, state = read(tokens, xp.cast(xp.reshape(flat, (rows, *first.shape)), first.dtype.name))
            predictions.append(xp.reshape(p, (-1, self.vocab_size)))
            after.append(xp.floats(xp.reshape(state, (rows, first.size))))
        return predictions, after

    def _opinions(
        self, parts: list[Part], sources: list[matches.Places], contexts: Array, reach: Array
    ) -> Opinions:
        """Every feature is bounded, so that no text takes the gate far from what it was fitted on."""
        xp, frequencies, members = self.xp, self.stored["frequencies"], len(self.members)
        candidates = copying.candidates_of(xp, sources)
        is_real = xp.floats(candidates.is_real)
        p = self.probabilities(parts, candidates.tokens)
        own = [xp.log(p[..., :members] + 1e-7), xp.log(1.001 - p[..., :members])]
        own += [xp.log(p[..., members:] + 1e-5), xp.take(frequencies, candidates.tokens)[..., None]]
        totals = xp.concatenate([part.total for part in parts], 1)
        peaks = [
            measure[:, None]
            for mass, _ in parts[:members]
            for measure in (xp.largest(mass, 1), xp.squares(mass))
        ]
        missed = 1.01 - (is_real[:, None] @ p)[:, 0]
        shared = [xp.log(xp.concatenate([*peaks, missed, totals[:, members:] + 1e-4], 1))]
        shared += [xp.take(frequencies, xp.minimum(contexts[:, :2], self.vocab_size - 1))]
        shared += [xp.log1p(xp.floats(xp.reshape(xp.minimum(reach, 2000), (-1, 1))))]
        for places in sources:
            of_each, of_all = copying.support(xp, candidates.tokens, places)
            own, shared = own + of_each, shared + of_all
        is_open = xp.concatenate([xp.floats(totals > 0), is_real], 1)
        evidence = Evidence(xp.concatenate(shared, 1), xp.concatenate(own, 2), is_open)
        return Opinions(parts, candidates, evidence)


def _inverse(xp: Operations, totals: Array) -> Array:
    return xp.floats(totals > 0) / xp.maximum(totals, 1e-30)
