"""`Prefix`: the beginning of a text, from which a decoder branches."""

import math
import reprlib
import threading
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from data_prep.errors import UserError
from data_prep.files.cleaning import END, clean_entry
from zoo.inference.prefix.contexts import Context, Reader, digest_of
from zoo.inference.prefix.covering import Covering, Ids, Tail
from zoo.text_model import TextModel, check_texts, checked

_PIECE = 256  # characters of a text that each extension copies, at most
_MOST_MARKS = 32  # accents on one letter that are still put in order


class Place(NamedTuple):
    """How far a text has been tokenized."""

    settled: Context
    log_weight: float  # of spelling the unknown words in that
    tail: Tail


class Decoder:
    """What all the prefixes of one model share."""

    def __init__(self, model: TextModel) -> None:
        self.model = model
        self.covering = Covering.of(model)
        self.reader = Reader(model.predictor, model.boundary_id)
        self.in_use = threading.Lock()
        self._line_end = END if model.reading.documents == "lines" else "\n"

    def advanced(self, place: Place, text: str) -> tuple[Place, list[int]]:
        """Returns the place after some more text, and the tokens that this settles.

        The caller is left to add those tokens to the place's context.
        """
        context, log_weight, tail = place
        settled: list[int] = []
        for character in text.replace("\n", self._line_end):
            longer = self.covering.longer(tail, character)
            if longer is None:
                settled += tail.ids
                log_weight += tail.log_weight
                longer = self.covering.tail(character)
            tail = longer
        return Place(context, log_weight, tail), settled


class Prefix:
    """The beginning of a text, which may stop inside a word. It never changes.

    `TrainedModel.prefix` gives one.
    """

    __slots__ = ("_decoder", "_pieces", "_place", "_last", "_held", "_whole", "_log_probability")
    _log_probability: float

    def __init__(self, decoder: Decoder, pieces: tuple, place: Place, last: str) -> None:
        """`pieces` is a linked list of the text: (earlier pieces, latest piece).

        `place` is before the `last` letter, which an accent that comes next would still change.
        """
        self._decoder, self._pieces, self._place, self._last = decoder, pieces, place, last
        self._held: list[Context] = []  # so that an extension finds them already read

    def __repr__(self) -> str:
        return f"<Prefix {reprlib.repr(self.text)}: {self.log_probability:.3f}>"

    @property
    def text(self) -> str:
        pieces = self._pieces
        backwards = []
        while pieces:
            pieces, piece = pieces
            backwards.append(piece)
        return "".join(reversed(backwards))

    @property
    def log_probability(self) -> float:
        """The natural log of the probability that a text begins so."""
        return self._log_probability

    def extend(self, text: str) -> "Prefix":
        """A new prefix, at a cost that does not grow with what came before."""
        return _extended(self._decoder, [self], [text])[0]

    def finish(self) -> float:
        """The log-probability of the text as a whole, as `TrainedModel.score` gives it."""
        model, reader = self._decoder.model, self._decoder.reader
        text = self.text if model.reading.exact else clean_entry(self.text)
        *ids, end = model.stream(model.entry_bytes(text)).ids.tolist()
        with self._decoder.in_use:
            # Cleaning may have changed the text, as by dropping a space from its end.
            is_as_read = digest_of(ids) == self._whole.digest
            context = self._whole if is_as_read else reader.after(reader.start, ids[1:])
            reader.read([context])
        return context.log_p_with(end)

    def _longer(self, text: str) -> "Prefix":
        """The prefix with `text` added. Its log-probability is still to be set."""
        decoder = self._decoder
        earlier, latest = self._pieces
        new = decoder.model.normalized(self._last + checked(text))
        cut = _start_of_last_letter(new)
        place, settled = decoder.advanced(self._place, new[:cut])
        if settled:
            context = decoder.reader.after(place.settled, settled)
            place = Place(context, place.log_weight, place.tail)
        pieces = (earlier, latest + text) if len(latest) < _PIECE else (self._pieces, text)
        # A line feed after this would be the same line end.
        last = "\r" if (self._last + text).endswith("\r") else new[cut:]
        return Prefix(decoder, pieces, place, last)

    def _terms(self) -> list["Term"]:
        """The terms of the sum that is its probability, one for each cover."""
        last = self._decoder.model.normalized(self._last)
        (context, log_weight, tail), settled = self._decoder.advanced(self._place, last)
        context = self._hold(context, settled)
        self._whole = self._hold(context, tail.ids)
        return [
            Term(self._hold(context, cover.ids), cover.last_tokens, log_weight + cover.log_weight)
            for cover in tail.covers
        ]

    def _hold(self, context: Context, ids: Ids | list[int]) -> Context:
        """The context after `ids`. This prefix keeps it alive, with those on the way to it."""
        for token in ids:
            context = context.after(token)
            self._held.append(context)
        return context


class Term(NamedTuple):
    """One cover's share of a prefix's probability: p(context) p(any last token), weighted."""

    context: Context
    last_tokens: np.ndarray
    log_weight: float


def empty_prefix(model: TextModel) -> Prefix:
    decoder = Decoder(model)
    place = Place(settled=decoder.reader.start, log_weight=0.0, tail=decoder.covering.empty)
    start = Prefix(decoder, pieces=((), ""), place=place, last="")
    start._whole = decoder.reader.start
    start._log_probability = 0.0
    return start


def extend(model: TextModel, prefixes: Iterable[Prefix], texts: Iterable[str]) -> list[Prefix]:
    """Extend each prefix by its text, or all by one text. The model reads them side by side."""
    check_texts(texts)
    if not isinstance(prefixes, Iterable):
        raise UserError("extend takes a list of prefixes: for one, use its own method extend")
    prefixes = list(prefixes)
    texts = [texts] * len(prefixes) if isinstance(texts, str) else list(texts)
    if len(texts) != len(prefixes):
        raise UserError("the prefixes and their texts differ in number: give one text for each")
    places: dict[Decoder, list[int]] = {}  # a Keras model that was lent has several
    for at, one in enumerate(prefixes):
        if not isinstance(one, Prefix) or one._decoder.model.tokenizer is not model.tokenizer:
            raise UserError(f"{reprlib.repr(one)} is no prefix of this model: use model.prefix")
        places.setdefault(one._decoder, []).append(at)
    found: dict[int, Prefix] = {}
    for decoder, own in places.items():
        longer = _extended(decoder, [prefixes[at] for at in own], [texts[at] for at in own])
        found |= zip(own, longer, strict=True)
    return [found[at] for at in range(len(prefixes))]


def _extended(decoder: Decoder, prefixes: Sequence[Prefix], texts: Sequence[str]) -> list[Prefix]:
    """Extend prefixes that share a decoder, and sum each one's probability over its covers."""
    with decoder.in_use:
        longer = [prefix._longer(text) for prefix, text in zip(prefixes, texts, strict=True)]
        sums = [prefix._terms() for prefix in longer]
        decoder.reader.read(term.context for terms in sums for term in terms)
    for prefix, terms in zip(longer, sums, strict=True):
        logs = [context.log_p_with(tokens) + log_weight for context, tokens, log_weight in terms]
        most = max(logs)
        total = most + math.log(sum([math.exp(one - most) for one in logs]))
        prefix._log_probability = total if prefix._last else 0.0  # every text begins with nothing
    return longer


def _start_of_last_letter(text: str) -> int:
    at = max(len(text) - 1, 0)
    while at and unicodedata.combining(text[at]) and len(text) - at < _MOST_MARKS:
        at -= 1
    return at
