"""A sentence that comes in regions: how they are joined, and which of its tokens each one has."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from data_prep.files.cleaning import clean_entry
from data_prep.segments import character_start
from zoo.evaluation.joining import needs_space
from zoo.text_model import TextModel

_BLANKS = " \t\u00a0"


class Sentence:
    """A space between two regions is the later one's, since a token carries the space before it."""

    def __init__(self, model: TextModel, regions: Sequence[str]) -> None:
        self._model, self.regions = model, regions
        text, lengths = regions[0], []
        for region in regions[1:]:
            lengths.append(len(text.rstrip(_BLANKS)))
            text = self._joined(text, region)
        self._text, self._lengths = text, lengths
        self.texts = list(map(self._cleaned, regions))
        self.entry = model.entry_bytes(self._cleaned(text) if lengths else self.texts[0])

    def edges(
        self, ids: np.ndarray, encode: Callable[[bytes], np.ndarray]
    ) -> list[tuple[int, int]]:
        """Where each region begins, in bytes and in tokens. `encode` made `ids` of the entry.

        A token that spans two regions is the later one's, so that none is scored on text to come.
        """
        edges = [(0, 0)]
        for length in self._lengths:
            # The letter keeps cleaning from taking a line end that the region closes with.
            before = self._model.entry_bytes(self._cleaned(self._text[:length] + "x"))[:-2]
            byte = min(max(len(before), edges[-1][0]), len(self.entry) - 1)
            byte = character_start(self.entry, byte)  # an accent may have joined its letter
            token = min(max(self._covered(ids, encode(before)), edges[-1][1]), len(ids) - 1)
            edges.append((byte, token))
        return edges

    def _cleaned(self, text: str) -> str:
        return text if self._model.reading.exact or not text else clean_entry(text)

    def _covered(self, ids: np.ndarray, start: np.ndarray) -> int:
        """How many of `ids` lie within the text that `start` spells, maybe in other tokens."""
        shared = min(len(ids), len(start))
        same = int(np.append(ids[:shared] != start[:shared], True).argmax())
        spellings = self._model.tokenizer.spellings
        rest = b"".join(spellings[i] for i in start[same:])
        spelled = itertools.accumulate(spellings[i] for i in ids[same:])
        return same + sum(1 for _ in itertools.takewhile(rest.startswith, spelled))

    def _joined(self, left: str, right: str) -> str:
        if not right.strip():
            return left + right
        if right[0] in _BLANKS:  # a space that both have is one space
            return left.rstrip(_BLANKS) + right
        is_parted = not left[-1:].strip() or right[0].isspace()
        if is_parted or left.endswith(self._model.reading.separator or "\n"):
            return left + right
        is_spaced = needs_space(left, right) or self._would_make_an_unknown_word(left, right)
        return left + " " * is_spaced + right

    def _would_make_an_unknown_word(self, left: str, right: str) -> bool:
        """A vocabulary of words that lacks "dog." is of text that sets the two apart."""
        if self._model.tokenizer.kind != "word":
            return False
        word = left.rsplit(maxsplit=1)[-1] + right.split(maxsplit=1)[0]
        return bool(self._model.stream(self._model.normalized(word).encode()).lost)
