"""The contexts that are mixed. Each is a function, and a stored mixture lists those that it has.

Two places have the same context where its function returns the same numbers for both. To add one,
write its function here with the decorator. None may ever change, since stored mixtures rely on it.
When there are too many candidates, those of the first contexts are kept.
"""

from collections.abc import Callable, Sequence

import numpy as np

from zoo.families.mixture.arrays import Array
from zoo.families.mixture.context_mixing.text import Text
from zoo.families.mixture.index import KEY_BITS

_SCRAMBLER = 2_862_933_555_777_941_757  # any large odd number

Context = Callable[[Text], list[Array]]
CONTEXTS: dict[str, Context] = {}


def context(function: Context) -> Context:
    CONTEXTS[function.__name__] = function
    return function


def keys_of(text: Text, names: Sequence[str]) -> Array:
    """[N, contexts]: the hash of each, which also tells one context from another."""
    xp = text.xp
    hashes = []
    for name in names:
        combined, *others = CONTEXTS[name](text)
        for other in others:
            combined = combined * _SCRAMBLER + other
        hashes.append(combined)
    numbered = (xp.column_stack(hashes) * _SCRAMBLER + np.arange(1, len(names) + 1)) * _SCRAMBLER
    # The high bits of a product are the well mixed ones.
    return xp.lowest_bits(xp.without_lowest_bits(numbered, 64 - KEY_BITS), KEY_BITS)


@context
def last_24(text: Text) -> list[Array]:
    """The last 24 tokens. This and the next few are those of an n-gram model."""
    return [text.exactly.of_last(24)]


@context
def last_12(text: Text) -> list[Array]:
    return [text.exactly.of_last(12)]


@context
def last_6(text: Text) -> list[Array]:
    return [text.exactly.of_last(6)]


@context
def last_4(text: Text) -> list[Array]:
    return [text.exactly.of_last(4)]


@context
def last_3(text: Text) -> list[Array]:
    return [text.exactly.of_last(3)]


@context
def last_2(text: Text) -> list[Array]:
    return [text.exactly.of_last(2)]


@context
def last_1(text: Text) -> list[Array]:
    return [text.last_token]


@context
def line(text: Text) -> list[Array]:
    """The line so far."""
    return [text.exactly.since(text.line_start)]


@context
def number_in_like_line(text: Text) -> list[Array]:
    """The number so far, at this point of a line that differs only in its other numbers."""
    return [text.line_form, text.number]


@context
def like_line(text: Text) -> list[Array]:
    """This point of a line that differs only in its numbers, so a changed one ends no match."""
    return [text.line_form, text.number_length]


@context
def like_two_lines(text: Text) -> list[Array]:
    """`like_line`, with the form of the line above. In a log, one event leads to the next."""
    return [*like_line(text), text.without_numbers.between(*text.earlier_line(1))]


@context
def last_32_without_numbers(text: Text) -> list[Array]:
    """The last 32 tokens, with any number as one."""
    return [text.without_numbers.of_last(32), text.number_length]


@context
def number_after_12(text: Text) -> list[Array]:
    """The number so far, and what leads up to it."""
    return [text.without_numbers.of_last(12), text.number]


@context
def last_5_without_numbers(text: Text) -> list[Array]:
    """The last 5 tokens, with any number as one."""
    return [text.without_numbers.of_last(5), text.number_length]


@context
def two_words(text: Text) -> list[Array]:
    """The word so far and the word before, whatever stands between them."""
    return [*word(text), text.earlier_word(1)]


@context
def skipped_word(text: Text) -> list[Array]:
    """The word so far, and the last word but one."""
    return [*word(text), text.earlier_word(2)]


@context
def word(text: Text) -> list[Array]:
    """The word so far, or the last token between words."""
    return [text.word, text.last_token]


@context
def field(text: Text) -> list[Array]:
    """The text since the last space, such as the beginning of an address or a path."""
    return [text.exactly.since(text.field_start)]


@context
def word_in_its_place(text: Text) -> list[Array]:
    """The word so far and how many separators the line has had, as in a column of a table."""
    return [text.separators_in_line, text.word]


@context
def line_without_words(text: Text) -> list[Array]:
    """This point of a line that has the same punctuation."""
    return [text.without_words.since(text.line_start), text.end - text.word_start]


@context
def word_after_punctuation(text: Text) -> list[Array]:
    """The word so far, and the pattern of the words and signs before it."""
    return [text.without_words.of_last(8), text.word]


@context
def column(text: Text) -> list[Array]:
    """How far into the line the text is. Its latest places are those in the lines above."""
    return [text.column]


@context
def above(text: Text) -> list[Array]:
    """The token above the next one, and the last token."""
    return [text.token_above(), text.last_token]


@context
def first_word_and_last_2(text: Text) -> list[Array]:
    """The first word of the line, which often says what kind it is, and the last two tokens."""
    return [text.first_word(text.line_start, text.end), text.exactly.of_last(2)]


@context
def line_under_first_word(text: Text) -> list[Array]:
    """The line so far, and how the one above begins. That predicts indents and closing tags."""
    return [text.first_word(*text.earlier_line(1)), *line(text)]
