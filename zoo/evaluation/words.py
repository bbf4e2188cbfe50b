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
_NATS_PER_BIT = math.log(2)
# The columns of `WordScorer.measure`. Besides a token's nats, they hold -ln b before it: for a
# word with a space before it and, in the column after, for one with none.
_TOKEN_NATS = 0
_B_AT_SPACES = 1  # for a text with only spaces between its words
_B_AT_ANY_BREAK = 3  # for one with tabs or line ends too
_LONGEST_SHOWN = 1000  # characters of a worst word


@dataclass(frozen=True)
class WordScore:
    position: int  # in its text, from 1
    word: str
    surprisal: float  # in bits
    unknown: bool


@dataclass(frozen=True)
class EncodedPiece:
    """A word with the white space before it, and its tokens."""

    text: bytes
    ids: list[int]
    lost: int
    word: str  # empty if it is only white space
    is_spaced: bool  # whether its first token has the white space
    has_a_break: bool  # whether that is other than a space


class WordScorer:
    """Tokenizes a text word by word, and turns its tokens' nats into each word's surprisal."""

    def __init__(self, model: TextModel) -> None:
        self._model = model
        tokenizer = model.tokenizer
        self._begins_a_word = np.array([s[:1].isspace() for s in tokenizer.spellings])
        in_a_line = self._begins_a_word.copy()
        if tokenizer.only_spaces_end_words:
            in_a_line &= [spelling.startswith(b" ") for spelling in tokenizer.spellings]
        # The four sets of tokens whose probabilities are b, in the order of the columns.
        sets = np.stack([in_a_line, ~in_a_line, self._begins_a_word, ~self._begins_a_word], 1)
        sets[[model.boundary_id, tokenizer.end_id]] = True
        self._sets = sets.astype(np.float32)
        self._is_a_break = sets[:, 2] & ~sets[:, 0]  # begins with white space, but not in a line
        self._piece = functools.lru_cache(1 << 16)(self._encoded)

    @staticmethod
    def of(model: TextModel) -> "WordScorer":
        """Returns the model's scorer. It is kept, since making it may go over all the counts."""
        scorer = model.kept.get(WordScorer)
        if not isinstance(scorer, WordScorer):
            scorer = WordScorer(model)
            model.kept[WordScorer] = scorer
        return scorer

    def stream(self, entry: bytes) -> Stream:
        """Tokenizes each word apart, so that every token belongs to just one."""
        pieces = self._pieces(entry)
        ids = np.array([self._model.boundary_id, *(i for piece in pieces for i in piece.ids)])
        return Stream(ids, len(entry), sum(piece.lost for piece in pieces))

    @functools.cached_property
    def measure(self) -> Measure:
        """What gives [B, T, 5]: each target's nats, and -ln p of each of the sets before it."""
        predictor = self._model.predictor
        if not self._begins_a_word.all():
            return predictor.with_set_probabilities(self._sets)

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
        regions: Sequence[str],
        edges: Sequence[tuple[int, int]],
    ) -> list[list[WordScore]]:
        """Returns the words of each region. Regions that share a word divide its surprisal.

        `measured` has a row of `measure` for each token of `entry`. `edges` says where each region
        begins and the last one ends, in bytes and in tokens.
        """
        pieces = self._pieces(entry)
        byte_starts = [0, *itertools.accumulate(len(piece.text) for piece in pieces)]
        token_starts = [0, *itertools.accumulate(len(piece.ids) for piece in pieces)]
        nats = _corrected_nats(pieces, token_starts, measured)
        found = []
        for text, (begin, end) in zip(regions, itertools.pairwise(edges), strict=True):
            begin_byte, begin_token = begin
            end_byte, end_token = end
            first_piece = bisect.bisect(byte_starts, begin_byte) - 1
            words = []
            for i in range(first_piece, bisect.bisect_left(byte_starts, end_byte)):
                word = pieces[i].word
                first = token_starts[i]
                last = min(token_starts[i + 1], end_token)
                start, stop = byte_starts[i], byte_starts[i + 1]
                if start < begin_byte or stop > end_byte:  # another region has a part of the piece
                    word = _word_in(entry[max(start, begin_byte) : min(stop, end_byte)])
                    # White space before a word is the word's, even if another region has it.
                    if _word_in(entry[start:begin_byte]):
                        first = max(first, begin_token)
                if word:
                    bits = sum(nats[first:last]) / _NATS_PER_BIT
                    words.append((word, bits, bool(pieces[i].lost)))
            # Cleaning composes accents, and may drop a word, such as a marker between documents.
            shown = _TYPED_WORD.findall(text)
            if len(shown) != len(words):
                shown = [word for word, _, _ in words]
            found.append(
                [
                    WordScore(n + 1, shown[n], bits, is_unknown)
                    for n, (_, bits, is_unknown) in enumerate(words)
                ]
            )
        return found

    def _pieces(self, entry: bytes) -> list[EncodedPiece]:
        return [self._piece(piece) for piece in _PIECE.findall(entry)]

    def _encoded(self, piece: bytes) -> EncodedPiece:
        stream = self._model.continuing_stream(piece)
        ids = stream.ids[1:]
        return EncodedPiece(
            text=piece,
            ids=ids.tolist(),
            lost=stream.lost,
            word=_word_in(piece),
            is_spaced=bool(self._begins_a_word[ids[:1]].any()),
            has_a_break=bool(self._is_a_break[ids].any()),
        )


def _corrected_nats(
    pieces: Sequence[EncodedPiece], token_starts: Sequence[int], measured: np.ndarray
) -> list[float]:
    """Returns each token's nats, with the correction of each word in its first and last tokens."""
    column = _B_AT_ANY_BREAK if any(piece.has_a_break for piece in pieces) else _B_AT_SPACES
    nats: list[float] = measured[:, _TOKEN_NATS].tolist()
    spaced = measured[:, column].tolist()
    unspaced = measured[:, column + 1].tolist()
    for piece, (first, last) in zip(pieces, itertools.pairwise(token_starts), strict=True):
        if piece.word and first < last:
            nats[first] -= spaced[first] if piece.is_spaced else unspaced[first]  # + log b(c)
            nats[last - 1] += spaced[last]  # - log b(c w)
    return nats


class WorstWords:
    """Finds the word of a text whose tokens cost most. That needs nothing but the tokens' nats."""

    def __init__(self, model: TextModel) -> None:
        self._spellings = model.tokenizer.spellings
        self._begins_a_word = [spelling[:1].isspace() for spelling in self._spellings]
        self._is_blank = [spelling.isspace() for spelling in self._spellings]

    def of(self, text: str, ids: np.ndarray, nats: np.ndarray) -> tuple[str, float]:
        """Returns the worst word and its bits. The white space before a word counts with it."""
        words = 0  # that have ended
        first = 0  # the current word's first token
        cost = 0.0  # and its nats so far
        is_in_a_word = False
        worst_index = 0
        worst_span = slice(0)
        worst_cost = -math.inf
        # Through views, since lists of a long line would be many times its size.
        tokens = zip(ids.data, np.ascontiguousarray(nats).data, strict=True)
        for at, (token, token_nats) in enumerate(tokens):
            if is_in_a_word and self._begins_a_word[token]:
                if cost > worst_cost:
                    worst_index = words
                    worst_span = slice(first, at)
                    worst_cost = cost
                words += 1
                first = at
                cost = 0.0
            is_in_a_word = not self._is_blank[token]
            cost += token_nats
        if is_in_a_word:  # the last word has no next one to end it
            if cost > worst_cost:
                worst_index = words
                worst_span = slice(first, None)
                worst_cost = cost
            words += 1
        if not words:
            return "", 0.0
        if sum(1 for _ in _TYPED_WORD.finditer(text)) == words:  # as typed, and not as <unk>
            word = next(itertools.islice(_TYPED_WORD.finditer(text), worst_index, None))[0]
        else:
            spelled = (self._spellings[token] for token in ids[worst_span][:_LONGEST_SHOWN].data)
            word = b"".join(spelled).decode(errors="replace").strip()
        return word[:_LONGEST_SHOWN], worst_cost / _NATS_PER_BIT


def _word_in(piece: bytes) -> str:
    return piece.replace(END_BYTE, b" ").strip().decode()
