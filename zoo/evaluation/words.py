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
from dataclasses import dataclass

import numpy as np

from data_prep.files.cleaning import END_BYTE
from data_prep.tokens import Stream
from zoo.contract import Measure, State
from zoo.text_model import TextModel

# A word with the white space before it; and last, whatever follows the last word.
_PIECE = re.compile(rb"[\s%b]*[^\s%b]+|[\s%b]+" % ((END_BYTE,) * 3))
_TYPED_WORD = re.compile(r"\S+", re.ASCII)
_NATS_A_BIT = math.log(2)
_LONGEST_SHOWN = 1000  # characters of a worst word


@dataclass(frozen=True)
class WordScore:
    position: int  # in its text, from 1
    word: str
    surprisal: float  # in bits
    unknown: bool


@dataclass(frozen=True)
class EncodedPiece:
    text: bytes
    ids: list[int]
    lost: int
    word: str  # empty if it is only white space
    is_spaced: bool  # whether its first token has the white space
    has_a_break: bool  # whether that is other than a space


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

    @staticmethod
    def of(model: TextModel) -> "WordReader":
        """Making one may go over all of a model's counts, so the model keeps it."""
        if not isinstance(reader := model.kept.get(WordReader), WordReader):
            reader = model.kept[WordReader] = WordReader(model)
        return reader

    def stream(self, entry: bytes) -> Stream:
        """Each word is tokenized apart, so that every token belongs to just one."""
        pieces = self._pieces(entry)
        ids = np.array([self._model.boundary_id, *(i for piece in pieces for i in piece.ids)])
        return Stream(ids, len(entry), sum(piece.lost for piece in pieces))

    @functools.cached_property
    def measure(self) -> Measure:
        """[B, T, 5]: each target's nats, and -ln of the probability of each set before it."""
        predictor = self._model.predictor
        if not self._begins_a_word.all():
            return predictor.with_shares(self._sets)

        def plain(
            tokens: np.ndarray, targets: np.ndarray, state: State
        ) -> tuple[np.ndarray, State]:
            nats, state = predictor.nats(tokens, targets, state)
            return nats[..., None] * [1, 0, 0, 0, 0], state

        return Measure(plain, predictor.tokens_per_call)  # a vocabulary of words needs no more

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
        b = 3 if any(piece.has_a_break for piece in pieces) else 1
        nats, spaced, unspaced = (measured[:, column].tolist() for column in (0, b, b + 1))
        for piece, (first, last) in zip(pieces, itertools.pairwise(firsts), strict=True):
            if piece.word and first < last:
                nats[first] -= (spaced if piece.is_spaced else unspaced)[first]
                nats[last - 1] += spaced[last]
        found = []
        for text, (begin, end) in zip(typed, itertools.pairwise(edges), strict=True):
            words = []
            for i in range(bisect.bisect(starts, begin[0]) - 1, bisect.bisect_left(starts, end[0])):
                word, first = pieces[i].word, firsts[i]
                if starts[i] < begin[0] or starts[i + 1] > end[0]:
                    word = _word_in(entry[max(starts[i], begin[0]) : min(starts[i + 1], end[0])])
                    # White space before a word is the word's, even if another region has it.
                    first = max(first, begin[1]) if _word_in(entry[starts[i] : begin[0]]) else first
                if word:
                    bits = sum(nats[first : min(firsts[i + 1], end[1])]) / _NATS_A_BIT
                    words.append((word, bits, bool(pieces[i].lost)))
            # Cleaning composes accents, and may drop a word, such as a marker between documents.
            if len(as_typed := _TYPED_WORD.findall(text)) != len(words):
                as_typed = [word for word, *_ in words]
            found.append([WordScore(n + 1, as_typed[n], *one[1:]) for n, one in enumerate(words)])
        return found

    def _pieces(self, entry: bytes) -> list[EncodedPiece]:
        return [self._piece(piece) for piece in _PIECE.findall(entry)]

    def _encoded(self, piece: bytes) -> EncodedPiece:
        stream = self._model.continuing_stream(piece)
        ids = stream.ids[1:]
        marks = bool(self._begins_a_word[ids[:1]].any()), bool(self._is_a_break[ids].any())
        return EncodedPiece(piece, ids.tolist(), stream.lost, _word_in(piece), *marks)


class WorstWords:
    """Finds the word of a text whose tokens cost most. That needs nothing but the tokens' nats."""

    def __init__(self, model: TextModel) -> None:
        self._spellings = model.tokenizer.spellings
        self._opens = [spelling[:1].isspace() for spelling in self._spellings]
        self._is_blank = [spelling.isspace() for spelling in self._spellings]

    def of(self, text: str, ids: np.ndarray, nats: np.ndarray) -> tuple[str, float]:
        """The word, and its bits. The white space before a word is the word's."""
        words = worst = 0
        first, cost, is_inside, span, most = 0, 0.0, False, slice(0), -math.inf
        # Through views, since lists of a long line would be many times its size.
        for at, (token, own) in enumerate(
            zip(ids.data, np.ascontiguousarray(nats).data, strict=True)
        ):
            if is_inside and self._opens[token]:
                if cost > most:
                    worst, span, most = words, slice(first, at), cost
                words, first, cost = words + 1, at, 0.0
            is_inside, cost = not self._is_blank[token], cost + own
        if is_inside and cost > most:
            worst, span, most = words, slice(first, None), cost
        if not (words := words + is_inside):
            return "", 0.0
        if sum(1 for _ in _TYPED_WORD.finditer(text)) == words:  # as typed, and not as <unk>
            word = next(itertools.islice(_TYPED_WORD.finditer(text), worst, None))[0]
        else:
            spelled = (self._spellings[token] for token in ids[span][:_LONGEST_SHOWN].data)
            word = b"".join(spelled).decode(errors="replace").strip()
        return word[:_LONGEST_SHOWN], most / _NATS_A_BIT


def _word_in(piece: bytes) -> str:
    return piece.replace(END_BYTE, b" ").strip().decode()
