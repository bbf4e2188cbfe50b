"""Surprisal by word, with the correction for the word's boundary.

A token brings its own leading space, so the tokens of "cat" also begin "cats". What says that the
word has ended is the next token. With b(c) the probability that a new word or the end follows c,

    surprisal(w | c) = the sum over w's tokens - log b(c w) + log b(c)

(Oh and Schuler 2024; Pimentel and Meister 2024). Where w has no space before it, b(c) is the
probability of the tokens that have none, and of the end.
"""

import functools
import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from data_prep.cleaning import END_BYTE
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
class Piece:
    word: str  # empty for what follows the last word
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

    def pieces(self, entry: bytes) -> list[Piece]:
        """Each word is tokenized apart, so that every token belongs to just one."""
        return [self._piece(piece) for piece in _PIECE.findall(entry)]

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

    def scores(self, typed: str, pieces: list[Piece], measured: np.ndarray) -> Iterator[WordScore]:
        """`measured` is of the pieces' tokens, the end included."""
        words = [piece.word for piece in pieces if piece.word]
        # Cleaning composes accents, and may drop a word, such as a marker between documents.
        words = as_typed if len(as_typed := _TYPED_WORD.findall(typed)) == len(words) else words
        b = 3 if any(self._is_a_break[piece.ids].any() for piece in pieces) else 1
        spans = itertools.pairwise(np.cumsum([0, *(len(piece.ids) for piece in pieces)]).tolist())
        for i, (word, piece, (start, end)) in enumerate(zip(words, pieces, spans, strict=False)):
            is_spaced = self._begins_a_word[piece.ids[:1]].all()
            nats = (
                measured[start:end, 0].sum() + measured[end, b] - measured[start, b + 1 - is_spaced]
            )
            yield WordScore(i + 1, word, float(nats) / math.log(2), bool(piece.lost))

    def _encoded(self, piece: bytes) -> Piece:
        word = piece.replace(END_BYTE, b" ").strip().decode()
        stream = self._model.continuing_stream(piece)
        return Piece(word, stream.ids[1:], stream.lost)
