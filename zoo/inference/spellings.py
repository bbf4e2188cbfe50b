"""Finding the tokens that begin with some text."""

import bisect
from collections.abc import Iterable

import numpy as np

from data_prep.tokenizers import Tokenizer
from zoo.text_model import TextModel

# The end and <unk> stand for no text, so they are spelled in bytes that no UTF-8 holds.
_END, _UNKNOWN = b"\xff\x00", b"\xff\x01"
_AFTER_ANY_TEXT = b"\xff\xff"


class Spellings:
    """The tokens in alphabetical order, where those with one beginning stand side by side."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._by_id = by_id = [*tokenizer.spellings]
        by_id[tokenizer.end_id] = _END
        if tokenizer.unknown_id is not None:
            by_id[tokenizer.unknown_id] = _UNKNOWN
        order = sorted(range(len(by_id)), key=by_id.__getitem__)
        self._ids = np.array(order)
        self._sorted = [by_id[token] for token in order]

    @staticmethod
    def of(model: TextModel) -> "Spellings":
        """The model's spellings, which are sorted only once."""
        found = model.kept.get(Spellings)
        if not isinstance(found, Spellings):
            found = model.kept[Spellings] = Spellings(model.tokenizer)
        return found

    def spelled(self, ids: Iterable[int]) -> bytes:
        return b"".join([self._by_id[token] for token in ids])

    def beginning_with(self, start: bytes) -> np.ndarray:
        """The ids of the tokens that begin with `start`, or are just that."""
        first = bisect.bisect_left(self._sorted, start)
        stop = bisect.bisect_left(self._sorted, start + _AFTER_ANY_TEXT, first)
        return self._ids[first:stop]
