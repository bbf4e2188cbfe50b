"""The likeliest words at one place in a text, by a best-first search that keeps its steps.

A longer path is never likelier than its beginning, so the words come out in their exact order.
"""

import heapq
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from data_prep.word_list import is_unspaced
from zoo.contract import Predictor, State
from zoo.inference.keyboard.lexicon import Branch, Lexicon
from zoo.inference.keyboard.matching import as_typed, with_plain_quotes

_ROWS = 4  # paths that take a step together
_WIDEST = 16  # ways of spelling what is typed that are followed
_MOST_STEPS_A_WORD = 200  # only a model that has no idea comes to this

Tokens = tuple[int, ...]


class _Path(NamedTuple):
    """Some tokens, their probability, and the words that begin with them."""

    p: float
    tokens: Tokens
    branch: Branch


class Search:
    """The search at one place in a text. After `state`, the model has still to read `token`."""

    def __init__(
        self,
        predictor: Predictor,
        lexicon: Lexicon,
        roots: Sequence[Branch],
        token: int,
        state: State,
    ) -> None:
        self._predictor, self._ends, self._roots = predictor, lexicon.ends_a_word, roots
        self._listed = lexicon.words or frozenset()
        self._is_every_token_a_word = self._ends.mean() > 0.99
        p, state = predictor.probabilities(np.array([[token]], np.int32), state)
        # After each path: the next token's probabilities, and the state.
        self._steps: dict[Tokens, tuple[np.ndarray, np.ndarray]] = {
            (): (p[0, 0], np.asarray(state)[0])
        }

    def likeliest(self, typed: str, count: int) -> list[tuple[str, float]]:
        """The `count` likeliest words that begin as `typed`, each with its probability.

        A word counts only with a token that ends it, so "the" does not take in "there".
        """
        frontier, total = self._beginnings(typed)
        found: dict[str, float] = {}  # by word, as the list has it
        offered: dict[str, tuple[str, str]] = {}  # of words that look alike, the first and its form
        for _ in range(_MOST_STEPS_A_WORD * count // _ROWS):
            waiting: list[_Path] = []
            while len(offered) < count and len(waiting) < _ROWS and frontier.has_more:
                if waiting and frontier.is_word_next:
                    break
                best = frontier.pop()
                if isinstance(best, _Word):
                    found[best.word] = found.get(best.word, 0) + best.p
                    form = as_typed(best.word, typed, self._listed)
                    offered.setdefault(with_plain_quotes(form), (best.word, form))
                elif best.tokens in self._steps or not self._needs_a_step(best.branch):
                    self._expand(best, frontier)
                else:
                    waiting.append(best)
            if not waiting:
                break
            self._step(waiting)
            for path in waiting:
                self._expand(path, frontier)
        shares = [(form, found[word] / total) for word, form in offered.values() if found[word]]
        return sorted(shares, key=lambda pair: -pair[1])

    def _beginnings(self, typed: str) -> tuple["_Frontier", float]:
        """The shortest paths whose words all begin as `typed`, and their probability in all."""
        frontier = _Frontier()
        paths = [_Path(1.0, (), root) for root in self._roots]
        if not typed:
            for path in paths:
                self._expand(path, frontier)
            return frontier, 1.0
        total = 0.0
        while paths:
            self._step([path for path in paths if path.tokens not in self._steps])
            longer = []
            counted: dict[Tokens, np.ndarray] = {}
            for path in paths:
                p, _ = self._steps[path.tokens]
                whole, partly = path.branch.matching(typed)
                frontier.add(path, whole, p)
                new = np.setdiff1d(whole, counted[path.tokens]) if path.tokens in counted else whole
                counted[path.tokens] = whole  # two trees may hold the same path
                total += path.p * float(p[new].sum())
                longer += [(path.p * float(p[token]), token, path) for token in partly.tolist()]
                if path.branch.is_match(typed):
                    total += frontier.add_word(path, self._end_probability(path))
            likeliest = heapq.nlargest(_WIDEST, longer, key=lambda one: one[0])
            paths = [_Path(p, (*at.tokens, t), at.branch.after(t)) for p, t, at in likeliest]
        return frontier, total

    def _expand(self, path: _Path, frontier: "_Frontier") -> None:
        """Add the path's own word and its next tokens to the frontier."""
        if path.branch.word:
            frontier.add_word(path, self._end_probability(path))
        tokens = path.branch.next_tokens
        if len(tokens):
            frontier.add(path, tokens, self._steps[path.tokens][0])

    def _needs_a_step(self, branch: Branch) -> bool:
        return bool(len(branch.next_tokens)) or not self._ends_by_itself(branch)

    def _ends_by_itself(self, branch: Branch) -> bool:
        return self._is_every_token_a_word or not branch.word or is_unspaced(branch.word)

    def _end_probability(self, path: _Path) -> float:
        """The probability that the word ends after this path."""
        if self._ends_by_itself(path.branch):
            return 1.0
        return float(self._steps[path.tokens][0] @ self._ends)

    def _step(self, paths: Sequence[_Path]) -> None:
        """Have the model read the last token of each path."""
        wanted = [*dict.fromkeys(path.tokens for path in paths)]
        for at in range(0, len(wanted), _ROWS):
            some = wanted[at : at + _ROWS]
            tokens = np.array([one[-1:] for one in some], np.int32)
            states = np.stack([self._steps[one[:-1]][1] for one in some])
            p, states = self._predictor.probabilities(tokens, states)
            results = zip(p[:, 0], np.asarray(states), strict=True)
            self._steps |= zip(some, results, strict=True)


class _Word(NamedTuple):
    p: float
    word: str


class _Frontier:
    """Paths and whole words, the likeliest first. A path's next tokens wait as one entry."""

    def __init__(self) -> None:
        self._heap: list[tuple[float, int, _Word | tuple[_Path, np.ndarray, np.ndarray, int]]] = []
        self._order = itertools.count()

    @property
    def has_more(self) -> bool:
        return bool(self._heap)

    @property
    def is_word_next(self) -> bool:
        return isinstance(self._heap[0][2], _Word)

    def add(self, path: _Path, tokens: np.ndarray, p: np.ndarray) -> None:
        if len(tokens):
            own = p[tokens]
            best = int(own.argmax())
            entry = path, tokens, own, best
            heapq.heappush(self._heap, (-path.p * float(own[best]), next(self._order), entry))

    def add_word(self, path: _Path, ending: float) -> float:
        word = _Word(path.p * ending, str(path.branch.word))
        heapq.heappush(self._heap, (-word.p, next(self._order), word))
        return word.p

    def pop(self) -> _Word | _Path:
        p, _, entry = heapq.heappop(self._heap)
        if isinstance(entry, _Word):
            return entry
        path, tokens, own, best = entry
        own[best] = 0
        second = int(own.argmax())
        if own[second] > 0:  # the path waits again, with its next likeliest token
            entry = path, tokens, own, second
            heapq.heappush(self._heap, (-path.p * float(own[second]), next(self._order), entry))
        token = int(tokens[best])
        return _Path(-p, (*path.tokens, token), path.branch.after(token))
