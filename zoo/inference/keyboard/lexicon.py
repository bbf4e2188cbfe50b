"""The words that may be offered, as a tree of their tokens, which grows where it is walked."""

import bisect
import functools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from data_prep.tokenizers import Tokenizer
from data_prep.word_list import LONGEST_WORD, is_unspaced, may_be_in_a_word, word_pattern
from zoo.inference.keyboard.matching import Spelling, spelling_of

_NONE = -1  # in place of a token: the word ends here
_LAST_CHARACTER = chr(0x10FFFF)


class Branch(ABC):
    """The words whose tokens begin alike."""

    word: str | None = None  # the one that has no more tokens

    @abstractmethod
    def matching(self, typed: str) -> tuple[np.ndarray, np.ndarray]:
        """The next tokens after which every word begins as `typed`, and those where some do."""

    @abstractmethod
    def after(self, token: int) -> "Branch": ...

    @property
    @abstractmethod
    def next_tokens(self) -> np.ndarray: ...

    def is_match(self, typed: str) -> bool:
        """Whether the word that ends here begins as `typed`."""
        return self.word is not None and spelling_of(self.word).begins_as(spelling_of(typed))


class _Entry(NamedTuple):
    spelling: Spelling
    word: str
    tokens: list[int]


def _keys(entry: _Entry) -> str:
    return entry.spelling.keys


class _Listed(Branch):
    """A branch of the words in a list."""

    def __init__(self, entries: Sequence[_Entry], depth: int) -> None:
        """`entries` are sorted, and share their first `depth` tokens."""
        self._entries, self._depth = entries, depth
        self._branches: dict[int, Branch] = {}
        following = [one.tokens[depth] if depth < len(one.tokens) else _NONE for one in entries]
        self._following = np.array(following, np.int32)
        self.word = entries[following.index(_NONE)].word if _NONE in following else None

    @functools.cached_property
    def _sizes(self) -> np.ndarray:
        """How many of the words go on with each token."""
        return np.bincount(self._following[self._following != _NONE])

    @functools.cached_property
    def next_tokens(self) -> np.ndarray:
        return np.array(sorted({*self._following.tolist()} - {_NONE}), np.int64)

    def matching(self, typed: str) -> tuple[np.ndarray, np.ndarray]:
        wanted = spelling_of(typed)
        start = bisect.bisect_left(self._entries, wanted.keys, key=_keys)
        stop = bisect.bisect_left(self._entries, wanted.keys + _LAST_CHARACTER, key=_keys)
        some = self._following[start:stop]
        if wanted.accents:
            fits = [one.spelling.begins_as(wanted) for one in self._entries[start:stop]]
            some = some[np.array(fits, bool)]
        counts = np.bincount(some[some != _NONE])
        tokens = np.flatnonzero(counts)
        is_whole = counts[tokens] == self._sizes[tokens]
        return tokens[is_whole], tokens[~is_whole]

    def after(self, token: int) -> Branch:
        if token not in self._branches:
            places = np.flatnonzero(self._following == token).tolist()
            self._branches[token] = _Listed([self._entries[at] for at in places], self._depth + 1)
        return self._branches[token]


class _Unlisted(Branch):
    """A branch of whatever the tokens can spell, for a model that has no word list."""

    def __init__(self, lexicon: "Lexicon", spelled: bytes, space: bytes) -> None:
        """`space` is what must still come before the word."""
        self._lexicon, self._spelled, self._space = lexicon, spelled, space
        text = spelled.decode(errors="replace")
        self.word = text if word_pattern().fullmatch(text) or is_unspaced(text) else None

    @property
    def next_tokens(self) -> np.ndarray:
        is_over = len(self._spelled) > 3 * LONGEST_WORD or is_unspaced(self.word or "")
        if is_over:
            return np.zeros(0, np.int64)
        return self._lexicon.tokens_of_words(self._space)

    def matching(self, typed: str) -> tuple[np.ndarray, np.ndarray]:
        wanted = self._space + self._lexicon.tokenizer.folded(typed).encode()
        rest = wanted[len(self._spelled) :]
        spellings = self._lexicon.spellings
        tokens = self.next_tokens.tolist()
        whole = [token for token in tokens if spellings[token].startswith(rest)]
        short = [t for t in tokens if rest.startswith(spellings[t]) and rest != spellings[t]]
        return np.array(whole, np.int64), np.array(short, np.int64)

    def after(self, token: int) -> Branch:
        spelling = self._lexicon.spellings[token].removeprefix(self._space)
        return _Unlisted(self._lexicon, self._spelled + spelling, b"")


class Lexicon:
    """The words that a keyboard may offer. With no `words`, it offers non-words too."""

    def __init__(self, tokenizer: Tokenizer, words: Sequence[str] | None) -> None:
        self.tokenizer, self.spellings = tokenizer, tokenizer.spellings
        self._texts = [spelling.decode(errors="replace") for spelling in self.spellings]
        self.words: frozenset[str] | None = None
        if words is not None:  # a list of an earlier release may hold a mark with no letter
            self.words = frozenset(map(tokenizer.folded, filter(word_pattern().fullmatch, words)))
        self._apostrophes = {mark for mark in "'’" if any(mark in word for word in words or ())}
        if self.words and any(map(is_unspaced, self.words)):
            # A keyboard for these scripts offers phrases, and the tokenizer has learnt some.
            self.words |= {
                text for text in self._texts if is_unspaced(text) and {*text} <= self.words
            }
        # A part of a character may go on to be a letter, and a joiner may be inside the word.
        self.ends_a_word = np.array([not _may_be_in_a_word(text[:1]) for text in self._texts], "f")
        self._root = functools.cache(self._new_root)
        self._typed_root = functools.lru_cache(4)(self._tree)
        self.tokens_of_words = functools.cache(self._tokens_of_words)

    def roots(self, is_after_a_space: bool, typed_earlier: frozenset[str]) -> list[Branch]:
        """The trees to search: that of the list, and one of the unlisted words `typed_earlier`."""
        roots = [self._root(is_after_a_space)]
        if typed_earlier:
            roots.append(self._typed_root(typed_earlier, is_after_a_space))
        return roots

    def with_own_apostrophes(self, text: str) -> str:
        """The text with the model's kind of apostrophe, if the model has read only one kind."""
        if len(self._apostrophes) != 1:
            return text
        (own,) = self._apostrophes
        return text.replace("'", own).replace("’", own)

    def missing_in(self, line: str) -> frozenset[str]:
        """The words of the line that the list lacks."""
        if self.words is None:
            return frozenset()
        found = word_pattern().findall(self.tokenizer.folded(line))
        return frozenset(word for word in found if len(word) <= LONGEST_WORD) - self.words

    def _new_root(self, is_after_a_space: bool) -> Branch:
        if self.words is None:
            space = b" " if is_after_a_space or self.tokenizer.adds_leading_space else b""
            return _Unlisted(self, b"", space)
        return self._tree(self.words, is_after_a_space)

    def _tree(self, words: Iterable[str], is_after_a_space: bool) -> Branch:
        tokenizer = self.tokenizer
        words = [*words]
        space = " " if is_after_a_space and not tokenizer.adds_leading_space else ""
        ids = tokenizer.encode("".join(f"{space}{word}\n" for word in words))
        ends = [at for at, token in enumerate(ids) if token == tokenizer.newline_id]
        spans = zip(words, [-1, *ends], ends, strict=False)
        entries = (
            _Entry(spelling_of(word), word, ids[start + 1 : end]) for word, start, end in spans
        )
        known = (one for one in entries if one.tokens and tokenizer.unknown_id not in one.tokens)
        return _Listed(sorted(known, key=_keys), 0)

    def _tokens_of_words(self, space: bytes) -> np.ndarray:
        """The tokens that begin with `space`, and otherwise could be inside a word."""
        fitting = [
            token
            for token, (spelling, text) in enumerate(zip(self.spellings, self._texts, strict=True))
            if spelling and spelling.startswith(space) and token != self.tokenizer.unknown_id
            if all(map(_may_be_in_a_word, text[len(space) :]))
        ]
        return np.array(fitting, np.int64)


def _may_be_in_a_word(character: str) -> bool:
    return character in ("", "\ufffd") or may_be_in_a_word(character)
