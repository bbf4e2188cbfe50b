"""Which words begin as what was typed, and the form in which they are offered."""

import functools
import re
import unicodedata
from collections.abc import Container
from typing import NamedTuple

from data_prep.word_list import is_unspaced
from zoo.inference.keyboard.keys import keys_of

# Keyboards differ in which of these they type. The last of each kind is Hebrew's.
PLAIN_QUOTES = dict.fromkeys("'’‘ʼ＇׳", "'") | dict.fromkeys('"״', '"')
# Accents and tone marks, the vowel points of Hebrew and Arabic, and Devanagari's nukta.
ACCENTS = "\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u064b-\u065f\u0670\u093c"
# Unicode does not take đ apart, and would take the dot of Turkish İ for an accent.
SPECIAL_LETTERS = {"đ": "d\u0335", "Đ": "d\u0335", "İ": "i"}
_accent = re.compile(f"[{ACCENTS}]")


class Spelling(NamedTuple):
    """A text with no regard to case or to the kind of apostrophe, and with its accents apart."""

    keys: str
    accents: frozenset[tuple[int, str]] = frozenset()  # each after so many keys

    def begins_as(self, typed: "Spelling") -> bool:
        """Whether it begins as `typed`. An accent may come later, but a typed one must be there."""
        return self.keys.startswith(typed.keys) and typed.accents <= self.accents


def spelling_of(text: str) -> Spelling:
    if text.isascii():
        return Spelling(text.lower())
    parts = "".join(map(_taken_apart, text))
    found = enumerate(_accent.finditer(parts))
    accents = frozenset((match.start() - earlier, match[0]) for earlier, match in found)
    return Spelling(_accent.sub("", parts), accents)


def as_typed(word: str, typed: str, listed: Container[str]) -> str:
    """`word` with the capitals and the apostrophe of `typed`. A name keeps its own capitals."""
    if not word.startswith(typed) and word.lower() in listed:
        word = word.lower()
    if typed.isupper() and sum(map(str.isupper, typed)) > 1:
        word = word.upper()
    quotes = {PLAIN_QUOTES[given]: given for given in typed if given in PLAIN_QUOTES}
    letters = []
    for at, own in enumerate(word):
        given = typed[at : at + 1]
        if given.isupper():
            letters.append(given if spelling_of(given) == spelling_of(own) else own.upper())
        else:
            letters.append(quotes.get(PLAIN_QUOTES.get(own, ""), own))
    return "".join(letters)


def with_plain_quotes(word: str) -> str:
    return "".join(PLAIN_QUOTES.get(character, character) for character in word)


@functools.cache
def _taken_apart(character: str) -> str:
    if is_unspaced(character):
        return character
    plain = PLAIN_QUOTES.get(character) or SPECIAL_LETTERS.get(character) or keys_of(character)
    # By way of the capital, so that ς is σ and ß is ss.
    return unicodedata.normalize("NFD", plain.upper().lower())
