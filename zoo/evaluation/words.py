"""Surprisal by word, with the correction for the word's boundary.

A token brings its own leading space, so the tokens of "cat" also begin "cats". What says that the
word has ended is the next token. With b(c) the probability that a new word or the end follows c,

    surprisal(w | c) = the sum over w's tokens - log b(c w) + log b(c)

(Oh and Schuler 2024; Pimentel and Meister 2024). Where w has no space before it, b(c) is the
probability of the tokens that have none, and of the end.
"""

import bisect
import functools
import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from data_prep.files.cleaning import END_BYTE
from data_prep.tokens import Stream
from zoo.contract import State
from zoo.text_model import TextModel

# A word with the white space before it; and last, whatever follows the last word.
_PIECE = re.compile(rb"[\s%b]*[^\s%b]+|[\s%b]+" % ((END_BYTE,) * 3))
_TYPED_WORD = re.compile(r"\S+", re.ASCII)


@dataclass(frozen=True)
class WordScore:
    position: int  # in its text, from 1
    word: str
    surprisal: float  # in bits
    unknown: bool


@dataclass(frozen=True)
class EncodedPiece:
    text: bytes
    ids: np.ndarray
    lost: int


class WordReader:
    def __init__(self, model: TextModel) -> None:
        self._model, tokenizer = model, model.tokenizer
        self._begins_a_word = np.array([s[:1].isspace() for s in tokenizer.spellings])
        in_a_line = self._begins_a_word.copy()
        if tokenizer.only_spaces_end_words:
            in_a_line &= [spelling.startswith(b" ") for spelling in tokenizer.spellings]
        # For a text with only spaces between its words, and for any other: the two sets of b.
        sets = np.stack([in_a_line, ~in_a_line, self._begins_a_word, ~self._begins_a_word], 1)
        sets[[model.boundary_id, tokenizer.end_id]] = True
        self._sets, self._is_a_break = sets.astype(np.float32), sets[:, 2] & ~sets[:, 0]
        self._piece = functools.lru_cache(1 << 16)(self._encoded)

    def stream(self, entry: bytes) -> Stream:
        """Each word is tokenized apart, so that every token belongs to just one."""
        pieces = self._pieces(entry)
        ids = np.concatenate([[self._model.boundary_id], *(piece.ids for piece in pieces)])
        return Stream(ids, len(entry), sum(piece.lost for piece in pieces))

    def measure(
        self, tokens: np.ndarray, targets: np.ndarray, state: State
    ) -> tuple[np.ndarray, State]:
        """[B, T, 5]: each target's nats, and -ln of the probability of each set before it."""
        predictor = self._model.predictor
        if self._begins_a_word.all():  # a vocabulary of words needs no correction
            nats, state = predictor.nats(tokens, targets, state)
            return nats[..., None] * [1, 0, 0, 0, 0], state
        logits, state = predictor.step(tokens, state)
        shifted = logits - logits.max(-1, keepdims=True)
        odds = np.exp(shifted)
        shares = np.log(np.maximum(odds @ self._sets, np.finfo(np.float32).tiny))
        parts = np.concatenate([np.take_along_axis(shifted, targets[..., None], -1), shares], -1)
        return np.log(odds.sum(-1, keepdims=True)) - parts, state

    def scores(
        self,
        entry: bytes,
        measured: np.ndarray,
        typed: Sequence[str],
        edges: Sequence[tuple[int, int]],
    ) -> list[list[WordScore]]:
        """The words of each region of an entry. Regions that share a word divide its surprisal.

        `measured` is of the entry's tokens, and `edges` are the regions', in bytes and in tokens.
        """
        pieces = self._pieces(entry)
        starts = [0, *itertools.accumulate(len(piece.text) for piece in pieces)]
        firsts = [0, *itertools.accumulate(len(piece.ids) for piece in pieces)]
        b = 3 if any(self._is_a_break[piece.ids].any() for piece in pieces) else 1
        nats = measured[:, 0].copy()
        for piece, (first, last) in zip(pieces, itertools.pairwise(firsts), strict=True):
            if _word_in(piece.text) and first < last:
                is_spaced = self._begins_a_word[piece.ids[0]]
                nats[first] -= measured[first, b + 1 - is_spaced]
                nats[last - 1] += measured[last, b]
        found = []
        for text, (begin, end) in zip(typed, itertools.pairwise(edges), strict=True):
            words: list[WordScore] = []
            for i in range(bisect.bisect(starts, begin[0]) - 1, bisect.bisect_left(starts, end[0])):
                if word := _word_in(entry[max(starts[i], begin[0]) : min(starts[i + 1], end[0])]):
                    # White space before a word is the word's, even if another region has it.
                    is_begun = _word_in(entry[starts[i] : begin[0]])
                    first = max(firsts[i], begin[1]) if is_begun else firsts[i]
                    bits = float(nats[first : min(firsts[i + 1], end[1])].sum()) / math.log(2)
                    words.append(WordScore(len(words) + 1, word, bits, bool(pieces[i].lost)))
            # Cleaning composes accents, and may drop a word, such as a marker between documents.
            if len(as_typed := _TYPED_WORD.findall(text)) == len(words):
                words = [replace(one, word=word) for one, word in zip(words, as_typed, strict=True)]
            found.append(words)
        return found

    def _pieces(self, entry: bytes) -> list[EncodedPiece]:
        return [self._piece(piece) for piece in _PIECE.findall(entry)]

    def _encoded(self, piece: bytes) -> EncodedPiece:
        stream = self._model.continuing_stream(piece)
        return EncodedPiece(piece, stream.ids[1:], stream.lost)


def _word_in(piece: bytes) -> str:
    return piece.replace(END_BYTE, b" ").strip().decode()
