"""A text as lines, words and numbers, seen from each of N of its tokens."""

from functools import cached_property

import numpy as np

from zoo.families.mixture.arrays import Array, Operations
from zoo.families.mixture.context_mixing.token_kinds import TokenKinds

LOOK_BACK = 512  # tokens; no context reaches further, so it does not matter where a text is cut
# A stretch's hash is a polynomial in this number. As all our integers do, it wraps at 2 ** 64.
_BASE = 6_364_136_223_846_793_005
_INVERSE_OF_BASE = int(np.uint64(pow(_BASE, -1, 2**64)).astype(np.int64))


class Text:
    """The lines, words and numbers that lead up to N places in a text.

    `tokens` run forwards, and `now` [N] are the places, each past LOOK_BACK + 1 tokens. Every
    attribute and method answers for each of them, and includes the token that stands there.
    """

    def __init__(self, xp: Operations, kinds: TokenKinds, tokens: Array, now: Array) -> None:
        self.xp, self._kinds, self._tokens = xp, kinds, tokens
        self.end = now + 1
        self.horizon = now + 1 - LOOK_BACK
        self.last_token = xp.take(tokens, now)
        ones = xp.ones_like(tokens)
        self.powers = xp.cumprod(ones * _BASE)
        self.inverse_powers = xp.cumprod(ones * _INVERSE_OF_BASE)

        in_a_word = self._look_up(kinds.is_in_a_word)
        ends_in_a_word = self._look_up(kinds.ends_in_a_word)
        in_a_number = self._look_up(kinds.is_in_a_number)
        ends_in_a_number = self._look_up(kinds.ends_in_a_number)
        after_a_word, after_a_number = map(self._delayed, (ends_in_a_word, ends_in_a_number))
        goes_on_a_word = in_a_word & after_a_word
        goes_on_a_number = in_a_number & after_a_number

        self.exactly = Hashes(self, tokens, ones > 0)
        self.without_numbers = Hashes(self, self._look_up(kinds.without_numbers), ~goes_on_a_number)
        self.without_words = Hashes(self, self._look_up(kinds.without_words), ~goes_on_a_word)
        self._line_breaks = Marks(self, self._look_up(kinds.breaks_the_line))
        self._spaces = Marks(self, self._look_up(kinds.has_a_space))
        self._separators = Marks(self, ~in_a_word)
        self._word_starts = Marks(self, ends_in_a_word & ~goes_on_a_word)
        self._word_ends = Marks(self, after_a_word & ~in_a_word)
        self._number_starts = Marks(self, ends_in_a_number & ~goes_on_a_number)
        self._is_in_a_word = xp.take(ends_in_a_word, now)
        self._is_in_a_number = xp.take(ends_in_a_number, now)

    @cached_property
    def line_start(self) -> Array:
        return self._line_breaks.latest() + 1

    @cached_property
    def column(self) -> Array:
        return self.end - self.line_start

    @cached_property
    def field_start(self) -> Array:
        """Where the field began. A field runs from one space to the next."""
        return self.xp.maximum(self._spaces.latest() + 1, self.line_start)

    @cached_property
    def separators_in_line(self) -> Array:
        return self._separators.count_from(self.line_start)

    @cached_property
    def word_start(self) -> Array:
        return self.xp.where(self._is_in_a_word, self._word_starts.latest(), self.end)

    @cached_property
    def word(self) -> Array:
        """The hash of the word so far, which is 0 between words."""
        return self.exactly.since(self.word_start)

    @cached_property
    def number_start(self) -> Array:
        return self.xp.where(self._is_in_a_number, self._number_starts.latest(), self.end)

    @cached_property
    def number(self) -> Array:
        """The hash of the number so far."""
        return self.exactly.since(self.number_start)

    @cached_property
    def number_length(self) -> Array:
        return self.end - self.number_start

    @cached_property
    def line_form(self) -> Array:
        """The hash of the line so far, whatever its numbers are."""
        return self.without_numbers.since(self.line_start)

    def earlier_word(self, back: int) -> Array:
        """The hash of a word that has ended. The latest is 1 back."""
        start = self._word_starts.latest(back - 1 + self.xp.ints(self._is_in_a_word))
        return self.exactly.between(start, self._word_ends.latest(back - 1))

    def earlier_line(self, back: int) -> tuple[Array, Array]:
        """The start and the end of a line that has ended. The line above is 1 back."""
        return self._line_breaks.latest(back) + 1, self._line_breaks.latest(back - 1)

    def first_word(self, start: Array, end: Array) -> Array:
        """The hash of a line up to the end of its first word, with what indents it."""
        return self.exactly.between(start, self.xp.minimum(self._word_ends.first_after(start), end))

    def token_above(self) -> Array:
        """The token in the line above that stands over the next one."""
        start, end = self.earlier_line(1)
        return self.xp.take(self._tokens, self.xp.minimum(start + self.column, end))

    def _look_up(self, kind: Array) -> Array:
        """Look up each of the text's tokens in one array of `TokenKinds`."""
        return self.xp.take(kind, self._tokens)

    def _delayed(self, values: Array) -> Array:
        """Each token gets the value of the one before."""
        return self.xp.concatenate([values[:1], values[:-1]], 0)


class Marks:
    """The places in a text where something happens, such as the end of a line."""

    def __init__(self, text: Text, is_marked: Array) -> None:
        xp = self._xp = text.xp
        self._horizon = text.horizon
        self._counts = xp.cumsum(xp.ints(is_marked))  # up to and with each place
        self._count_now = xp.take(self._counts, text.end - 1)
        # The nth mark is at [n], and both ends of the text stand in for those that are missing.
        size = xp.shape(is_marked)[:1]
        self._places = xp.concatenate([np.zeros(1, np.int64), xp.nonzero(is_marked), size], 0)

    def latest(self, skipped: Array = 0) -> Array:
        """The place of the latest mark, or of the one `skipped` marks before it.

        The horizon stands in for a mark that lies beyond it.
        """
        numbers = self._xp.maximum(self._count_now - skipped, 0)
        return self._xp.maximum(self._xp.take(self._places, numbers), self._horizon)

    def first_after(self, places: Array) -> Array:
        before = self._xp.take(self._counts, self._xp.minimum(places, self._last_place()))
        return self._xp.take(self._places, before + 1)

    def count_from(self, places: Array) -> Array:
        return self._count_now - self._xp.take(self._counts, places - 1)

    def _last_place(self) -> Array:
        return self._xp.shape(self._counts)[0] - 1


class Hashes:
    """The hash of any stretch of a text's `values`, of which only those that are kept count.

    It is a difference of two running sums, as in the search of Rabin and Karp.
    """

    def __init__(self, text: Text, values: Array, is_kept: Array) -> None:
        xp = text.xp
        kept = xp.ints(is_kept)
        self._xp, self._end, self._horizon = xp, text.end, text.horizon
        self._is_kept, self._inverse_powers = is_kept, text.inverse_powers
        nothing = np.zeros(1, np.int64)
        self._kept_before = xp.concatenate([nothing, xp.cumsum(kept)], 0)
        terms = (values + 1) * kept * xp.take(text.powers, self._kept_before[:-1])
        self._sum_before = xp.concatenate([nothing, xp.cumsum(terms)], 0)

    def between(self, start: Array, end: Array) -> Array:
        xp = self._xp
        terms = xp.take(self._sum_before, xp.maximum(end, start)) - xp.take(self._sum_before, start)
        exponents = xp.minimum(xp.take(self._kept_before, start), xp.shape(self._is_kept)[0] - 1)
        return terms * xp.take(self._inverse_powers, exponents)

    def since(self, start: Array) -> Array:
        return self.between(start, self._end)

    def of_last(self, count: int) -> Array:
        """The hash of the last `count` values that are kept."""
        xp = self._xp
        first = xp.maximum(xp.take(self._kept_before, self._end) - count, 0)
        return self.since(xp.maximum(xp.take(self._kept_places, first), self._horizon))

    @cached_property
    def _kept_places(self) -> Array:
        return self._xp.concatenate([self._xp.nonzero(self._is_kept), self._end[-1:]], 0)
