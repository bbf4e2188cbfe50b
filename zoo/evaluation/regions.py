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
    """A text that is scored whole, made by joining its regions, such as a context and a line.

    A space between two regions belongs to the later one, since a token carries the space before it.
    """

    def __init__(self, model: TextModel, regions: Sequence[str]) -> None:
        self._model = model
        self.regions = regions  # as they were given
        self._text = regions[0]
        self._joins: list[int] = []  # the characters before each region but the first
        for region in regions[1:]:
            self._joins.append(len(self._text.rstrip(_BLANKS)))
            self._text = self._joined(self._text, region)
        self.texts = [self._cleaned(region) for region in regions]
        cleaned = self._cleaned(self._text) if self._joins else self.texts[0]
        self.encoded = model.entry_bytes(cleaned)  # the bytes that the model reads, with the end

    def region_starts(
        self, ids: np.ndarray, encode: Callable[[bytes], np.ndarray]
    ) -> list[tuple[int, int]]:
        """Returns where each region begins, in bytes and in tokens. `ids` is encode(self.encoded).

        A token that spans two regions is the later one's, so that none is scored on text to come.
        """
        starts = [(0, 0)]
        for length in self._joins:
            previous_byte, previous_token = starts[-1]
            # The letter keeps cleaning from taking a line end that the region closes with.
            before = self._model.entry_bytes(self._cleaned(self._text[:length] + "x"))[:-2]
            byte = min(max(len(before), previous_byte), len(self.encoded) - 1)
            byte = character_start(self.encoded, byte)  # an accent may have joined its letter
            token = min(max(self._covered(ids, encode(before)), previous_token), len(ids) - 1)
            starts.append((byte, token))
        return starts

    def _cleaned(self, text: str) -> str:
        return text if self._model.reading.exact or not text else clean_entry(text)

    def _covered(self, ids: np.ndarray, start: np.ndarray) -> int:
        """Counts the `ids` that lie within the text that `start` spells, maybe in other tokens."""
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
        if needs_space(left, right) or self._would_make_an_unknown_word(left, right):
            return left + " " + right
        return left + right

    def _would_make_an_unknown_word(self, left: str, right: str) -> bool:
        """Whether joining them with no space would make a word that the vocabulary lacks.

        If it lacks "dog.", its training text set the word and the stop apart.
        """
        if self._model.tokenizer.kind != "word":
            return False
        word = left.rsplit(maxsplit=1)[-1] + right.split(maxsplit=1)[0]
        return bool(self._model.stream(self._model.normalized(word).encode()).lost)
