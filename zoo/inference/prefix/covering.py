"""The ways in which tokens could cover the end of a text. This needs no model, only its tokenizer.

"Good my lor" is most likely the start of [Good][ my][ lord], whose last token goes past its end.
So a text's probability is a sum over *covers* (Vieira et al. 2024):

    P(text…) = Σ over covers  p(ids) × Σ over last tokens  p(token | ids)

A cover's ids spell a beginning of the text, and each of its last tokens begins with the rest. Of
all the ways to spell a beginning we take the tokenizer's own, the only one that a model is trained
on. So there is at most one new cover for each character, and nothing has to be pruned.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from data_prep.files.cleaning import END
from data_prep.tokenizers.words import WordTokenizer
from zoo.inference.spellings import Spellings
from zoo.text_model import TextModel

Ids = tuple[int, ...]
_KEPT_TAILS = 1 << 15
_LONGEST_TAIL = 128  # characters; only a run such as "-----" goes on so long without a safe cut
_WORD_ENDS = " \t\n\r\f\v" + END
_A_BYTE = -math.log(256)  # the log-probability of each byte of an unknown word, and of its end


class Cover(NamedTuple):
    """Tokens that spell a beginning of a text, and each token that could then reach its end."""

    ids: Ids
    last_tokens: np.ndarray
    log_weight: float = 0.0  # of spelling the unknown words among them


class Tail(NamedTuple):
    """The end of a text, whose tokens may still change as it grows. Those before it are settled."""

    text: str
    ids: Ids  # if the text stopped here
    covers: Sequence[Cover]
    log_weight: float = 0.0  # of spelling the unknown words among `ids`


class Covering:
    """Finds the covers of a text, for tokens that are characters, bytes or pieces of words."""

    def __init__(self, model: TextModel) -> None:
        self._tokenizer = model.tokenizer
        self._spellings = Spellings.of(model)
        self.empty = Tail("", (), [Cover((), np.arange(model.tokenizer.vocab_size))])
        self.tail = functools.lru_cache(_KEPT_TAILS)(self._new_tail)

    @staticmethod
    def of(model: TextModel) -> "Covering":
        return WordCovering(model) if model.tokenizer.kind == "word" else Covering(model)

    def longer(self, tail: Tail, character: str) -> Tail | None:
        """The tail with one more character.

        It is None if no token could join the two, which settles the tokens of `tail`.
        """
        if len(tail.text) >= _LONGEST_TAIL:
            return None
        longer = self.tail(tail.text + character)
        # A tokenizer that puts a space before its text can only start again where there is one.
        if not tail.ids or (self._tokenizer.adds_leading_space and character not in (" ", END)):
            return longer
        count = len(tail.ids)
        return longer if any(cover.ids[:count] != tail.ids for cover in longer.covers) else None

    def _new_tail(self, text: str) -> Tail:
        shorter = self.tail(text[:-1]) if len(text) > 1 else self.empty
        ids = self._encoded(text)
        spelled = self._spellings.spelled(ids)
        if self._tokenizer.adds_leading_space and text.endswith(" ") and not spelled.endswith(b" "):
            spelled += b" "  # which the tokenizer dropped
        # A cover may begin as one of the shorter text's did, as that whole text, or as the new
        # text's tokens do up to a place inside the new character.
        beginnings = [*(cover.ids for cover in shorter.covers), shorter.ids]
        beginnings += (ids[:count] for count in range(max(len(ids) - 4, 0), len(ids)))
        covers = []
        for beginning in dict.fromkeys(beginnings):
            start = self._spellings.spelled(beginning)
            if spelled.startswith(start) and spelled != start:
                last_tokens = self._spellings.beginning_with(spelled[len(start) :])
                if len(last_tokens):
                    covers.append(Cover(beginning, last_tokens))
        return Tail(text, ids, covers or self.empty.covers)

    def _encoded(self, text: str) -> Ids:
        text = text.removeprefix(" ") if self._tokenizer.adds_leading_space else text
        ids, _ = self._tokenizer.encode_block(text.encode("utf-8", "surrogateescape"))
        return tuple(ids.tolist())


class WordCovering(Covering):
    """Finds the covers of a text, for a vocabulary of words.

    <unk> may be any word, in which each byte is as likely as any other.
    """

    _tokenizer: WordTokenizer

    def longer(self, tail: Tail, character: str) -> Tail | None:
        if character in _WORD_ENDS:
            return None
        if len(tail.text) >= _LONGEST_TAIL:  # not worth a place in the cache
            return self._new_tail(tail.text + character)
        return self.tail(tail.text + character)

    def _new_tail(self, text: str) -> Tail:
        unknown = self._tokenizer.unknown_id
        ids = self._encoded(text)
        words = self._tokenizer.split(text.lstrip(_WORD_ENDS))
        if not words:
            any_word = np.append(self._spellings.beginning_with(b" "), unknown)
            return Tail(text, ids, [Cover((), np.array(ids) if ids else any_word)])
        # Where punctuation is split off, "well-" may be two words, or the start of one.
        covers = []
        read = ids[: -len(words)]
        log_weight = 0.0
        for at, (word, token) in enumerate(zip(words, ids[-len(words) :], strict=True)):
            if at >= len(words) - 2:
                rest = b"".join(words[at:])
                covers.append(Cover(read, self._spellings.beginning_with(b" " + rest), log_weight))
                covers.append(Cover(read, np.array([unknown]), log_weight + len(rest) * _A_BYTE))
            if self._spellings.spelled([token]) != b" " + word:
                token = unknown
                log_weight = log_weight + (len(word) + 1) * _A_BYTE
            read += (token,)
        return Tail(text, read, covers, log_weight)
