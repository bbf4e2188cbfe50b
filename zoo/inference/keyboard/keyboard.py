"""Whole words for a text that is being typed. What was read for one key serves for the next."""

import functools
import itertools
import math
import threading
from typing import NamedTuple

import numpy as np

from data_prep.word_list import is_unspaced, last_word
from zoo.contract import State
from zoo.inference.keyboard.lexicon import Lexicon
from zoo.inference.keyboard.search import Search
from zoo.text_model import TextModel, check_count

_WINDOW = 64  # tokens of a long prompt that are read at once
_KEPT_STATES = 48  # of the latest tokens, and as many again of earlier windows
_KEPT_SEARCHES, _KEPT_LINES = 3, 4096


class Suggestion(NamedTuple):
    word: str
    probability: float
    replaces: str  # the end of the prompt that it completes


class _Line(NamedTuple):
    ids: list[int]
    unlisted_words: frozenset[str]


class Keyboard:
    """Suggests words for one model, and keeps the states and searches of the latest text."""

    def __init__(self, model: TextModel, lexicon: Lexicon) -> None:
        self._model = model
        self._lexicon = lexicon
        self._in_use = threading.Lock()
        self._ids: list[int] = []
        self._states = {0: model.predictor.initial_state(1)}  # after so many of them
        self._line = functools.lru_cache(_KEPT_LINES)(self._read_line)
        self._search = functools.lru_cache(_KEPT_SEARCHES)(self._new_search)

    def suggest(self, prompt: str, count: int) -> list[Suggestion]:
        """The likeliest words that complete the prompt's last one, or else that follow it."""
        check_count(count)
        text = self._model.normalized(prompt)
        begun = last_word(text)
        with self._in_use:
            before = text[: len(text) - len(begun)]
            found = self._search(before).likeliest(begun, count)
            if is_unspaced(text[-1:]):
                found = self._with_longer_phrases(text, found, count)
        return [Suggestion(word, p, begun) for word, p in found]

    def _with_longer_phrases(
        self, text: str, following: list[tuple[str, float]], count: int
    ) -> list[tuple[str, float]]:
        """In a script without spaces, the text's last token may be the start of a longer one."""
        ids = self._line(text.rpartition("\n")[2]).ids
        last = self._model.tokenizer.spellings[ids[-1]].decode(errors="replace")
        words = self._lexicon.words
        if not is_unspaced(last) or (words and last not in words):
            return following
        phrases = self._search(text[: -len(last)]).likeliest(last, count + 1)
        shares = {phrase[len(last) :]: p for phrase, p in phrases}
        whole = shares.pop("", 0)
        for word, p in following:
            shares[word] = shares.get(word, 0) + whole * p
        return sorted(((w, p) for w, p in shares.items() if p), key=lambda one: -one[1])[:count]

    def _new_search(self, before: str) -> Search:
        before = self._lexicon.with_own_apostrophes(before)
        # Tokens bring the space before them, so that is taken back too.
        *whole, last = before.removesuffix(" ").split("\n")
        lines = [*(self._line(f"{line}\n") for line in whole), self._line(last)]
        ids = [self._model.boundary_id, *itertools.chain.from_iterable(one.ids for one in lines)]
        typed_earlier = frozenset[str]().union(*(one.unlisted_words for one in lines))
        roots = self._lexicon.roots(before.endswith(" "), typed_earlier)
        state = self._state_after(ids[:-1])
        return Search(self._model.predictor, self._lexicon, roots, ids[-1], state)

    def _read_line(self, line: str) -> _Line:
        return _Line(self._model.prompt_ids(line)[1:], self._lexicon.missing_in(line))

    def _state_after(self, ids: list[int]) -> State:
        """The state after `ids`, read on from the latest kept state of the same beginning."""
        at = next(n for n in sorted(self._states, reverse=True) if ids[:n] == self._ids[:n])
        kept = {n: state for n, state in self._states.items() if n <= at}
        while at < len(ids):
            size = _WINDOW if len(ids) - at >= _WINDOW + _KEPT_STATES // 4 else 1
            tokens = np.array([ids[at : at + size]], np.int32)
            _, kept[at + size] = self._model.predictor.nats(tokens, tokens, kept[at])
            at += size
        places = sorted(kept)
        latest, earlier = places[-_KEPT_STATES:], places[:-_KEPT_STATES]
        # Of the earlier states, the first in each of the latest windows is kept.
        by_window = {math.ceil(n / _WINDOW): n for n in reversed(earlier)}
        windows = list(by_window.values())[:_KEPT_STATES]
        self._ids = ids
        self._states = {n: kept[n] for n in (0, *windows, *latest)}
        return kept[at]
