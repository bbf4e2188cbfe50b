"""Whole words that could come next, as a keyboard offers them: a beam search over tokens."""

import functools
import itertools
import unicodedata
from collections import Counter
from dataclasses import dataclass

import numpy as np

from zoo.contract import State, log_softmax
from zoo.inference.sampling import read_texts
from zoo.text_model import TextModel, check_count

_LONGEST_WORD = 48  # tokens past what has been typed
_JOINERS = "'’-"  # part of a word only inside it


@dataclass(frozen=True)
class _Path:
    spelled: bytes  # by its tokens, from the start of what was taken back
    p: float
    token: int
    state: State  # before `token`


def next_words(model: TextModel, prompt: str, count: int) -> list[tuple[str, float, str]]:
    """The likeliest words, each with its probability and the end of the prompt that it completes.

    A word counts only with the token that ends it, so "the" does not take in "there".
    """
    check_count(count)
    tokenizer, text = model.tokenizer, model.normalized(prompt)
    begun = "".join(itertools.takewhile(_is_in_a_word, reversed(text)))[::-1].lstrip(_JOINERS)
    before = text[: len(text) - len(begun)]
    # Tokens bring the space before them, so that is taken back too.
    is_spaced = before.endswith(" ") or (tokenizer.spaced and not before.rpartition("\n")[2])
    typed = (" " * (is_spaced or tokenizer.kind == "word") + tokenizer.folded(begun)).encode()
    *_, last = ids = model.prompt_ids(before.removesuffix(" "))
    state = model.predictor.initial_state(1)
    if ids[:-1]:
        state = read_texts(model.predictor, [ids[:-1]], state)[1][0]
    search = _Search(model, typed, 2 * max(model.predictor.most_rows, min(count, 500)))
    paths = [_Path(b"", 1.0, last, state[0])]
    for _ in range(len(typed) + _LONGEST_WORD):
        if not (paths := search.extended(paths, count)):
            break
    found = search.found.most_common(count)
    return [(word, p / search.typed_probability, begun) for word, p in found if p]


class _Search:
    def __init__(self, model: TextModel, typed: bytes, beam: int) -> None:
        self._model, self._typed, self._beam = model, typed, beam
        self._spellings = spellings = model.tokenizer.spellings
        self.found: Counter[str] = Counter()
        self.typed_probability = 0.0 if typed else 1.0
        self._is_text = np.array([bool(spelling) for spelling in spellings])
        if model.tokenizer.unknown_id is not None:
            self._is_text[model.tokenizer.unknown_id] = False
        self._ends_a_word = np.array([_ends_a_word(spelling) for spelling in spellings])
        self._fitting = functools.cache(self._that_fit)

    def extended(self, paths: list[_Path], count: int) -> list[_Path]:
        """The likeliest paths that are a token longer, and could still reach the first `count`."""
        longer = []
        for path, p, state in zip(paths, *self._next(paths), strict=True):
            if rest := self._typed[len(path.spelled) :]:
                short, reaching = self._fitting(rest)
                self.typed_probability += p[reaching].sum()
                p = p * (short | reaching)
            elif word := _leading_word(path.spelled)[0]:
                self.found[word] += p[self._ends_a_word].sum()
                p = p * ~self._ends_a_word
            p = p * self._is_text
            for token in np.argpartition(-p, min(self._beam, len(p) - 1))[: self._beam].tolist():
                spelled = path.spelled + self._spellings[token]
                word, is_over = _leading_word(spelled)
                if is_over and word:
                    self.found[word] += p[token]
                elif not is_over:
                    longer.append(_Path(spelled, p[token], token, state))
        best = [p for _, p in self.found.most_common(count)]
        least = best[-1] / 100 if best and len(best) == count else 0
        return sorted((one for one in longer if one.p > least), key=lambda one: -one.p)[
            : self._beam
        ]

    def _next(self, paths: list[_Path]) -> tuple[np.ndarray, State]:
        """For each path, its probability with each next token, and the state after it."""
        rows = (paths * self._beam)[: self._beam] if len(paths) > 1 else paths  # two shapes in all
        tokens = np.array([[path.token] for path in rows], np.int32)
        logits, state = self._model.predictor.step(tokens, np.stack([one.state for one in rows]))
        p = np.exp(log_softmax(logits[: len(paths), 0].astype(np.float64)))
        return p * [[path.p] for path in paths], np.asarray(state)[: len(paths)]

    def _that_fit(self, rest: bytes) -> tuple[np.ndarray, np.ndarray]:
        """The tokens that spell a part of `rest`, and those that spell all of it."""
        reaching = np.array([spelling.startswith(rest) for spelling in self._spellings])
        return np.array([*map(rest.startswith, self._spellings)]) & ~reaching, reaching


def _is_in_a_word(character: str) -> bool:
    return unicodedata.category(character)[0] in "LMN" or character in _JOINERS


def _ends_a_word(spelling: bytes) -> bool:
    """A part of a character may go on to be a letter."""
    first = spelling.decode(errors="replace")[:1]
    return first not in ("", "\ufffd") and not _is_in_a_word(first)


def _leading_word(spelled: bytes) -> tuple[str, bool]:
    """The word so far, and whether something has ended it. Half a character is no word yet."""
    text = spelled.removeprefix(b" ").decode(errors="replace")
    word = "".join(itertools.takewhile(_is_in_a_word, text))
    if text[len(word) :] == "\ufffd":
        return "", False
    is_whole = not text[len(word) :].startswith("\ufffd") and not word.startswith(tuple(_JOINERS))
    return word.rstrip(_JOINERS) * is_whole, len(word) < len(text)
