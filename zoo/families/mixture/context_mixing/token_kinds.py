"""What context mixing knows of each token's spelling."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from zoo.families.mixture.arrays import Array

NO_DIGIT = -1
_LETTER = r"[\w\ufffd]"  # the second stands for a byte of a letter that has no token of its own


class TokenKinds(NamedTuple):
    """Facts about each token, as arrays [V + 1].

    The last entry stands for no token, which counts as a line break.
    """

    breaks_the_line: Array
    has_a_space: Array
    is_in_a_word: Array  # it is all letters and digits
    ends_in_a_word: Array
    is_in_a_number: Array
    ends_in_a_number: Array
    digit: Array  # its value, if it is one digit
    without_numbers: Array  # the same for tokens that differ only in their numbers
    without_words: Array  # the same for tokens that differ only in their words

    @classmethod
    def of(cls, spellings: Sequence[bytes]) -> "TokenKinds":
        texts = [*(spelling.decode(errors="replace") for spelling in spellings), "\n"]

        def have(pattern: str) -> np.ndarray:
            return np.array([bool(re.search(pattern, text)) for text in texts])

        def ids_without(pattern: str) -> np.ndarray:
            ids: dict[str, int] = {}
            return np.array([ids.setdefault(re.sub(pattern, "0", one), len(ids)) for one in texts])

        return cls(
            breaks_the_line=have("\n"),
            has_a_space=have("[ \t]"),
            is_in_a_word=have(rf"\A{_LETTER}+\Z"),
            ends_in_a_word=have(rf"{_LETTER}\Z"),
            is_in_a_number=have(r"\A\d+\Z"),
            ends_in_a_number=have(r"\d\Z"),
            digit=np.array([int(t) if re.fullmatch(r"\d", t) else NO_DIGIT for t in texts]),
            without_numbers=ids_without(r"\d+"),
            without_words=ids_without(f"{_LETTER}+"),
        )
