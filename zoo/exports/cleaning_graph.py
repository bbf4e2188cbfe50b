"""Cleaning text in TensorFlow operations, which have no Unicode normalisation built in."""

import functools
import unicodedata
from typing import Any

import numpy as np
import tensorflow as tf

from zoo.backend import Tensor

_BLANKS = r" \t\x{a0}"
_CODES = 0x30000  # no later character decomposes or combines
# Hangul is composed by arithmetic: a leading consonant, a vowel, and perhaps a trailing consonant.
_SYLLABLE, _LEAD, _VOWEL, _TRAIL = 0xAC00, 0x1100, 0x1161, 0x11A7
_LEADS, _VOWELS, _TRAILS = 19, 21, 28
_SYLLABLES = range(_SYLLABLE, _SYLLABLE + _LEADS * _VOWELS * _TRAILS)


class CleaningGraph(tf.Module):
    def __init__(self) -> None:
        super().__init__()
        parts, classes, pairs = _unicode_tables()
        self.rows = _table({code: row for row, code in enumerate(parts)}, -1)
        self.classes, self.pairs = _table(classes, 0), _table(pairs, -1)
        longest = max(map(len, parts.values()))
        self._parts = np.array([p + [-1] * (longest - len(p)) for p in parts.values()], np.int64)
        self.normalized = tf.function(
            self._normalized, [tf.TensorSpec((), tf.string)], autograph=False
        )

    def cleaned(self, text: Tensor) -> Tensor:
        """As `clean_entry`."""
        text = tf.strings.regex_replace(self.normalized(text), rf"[{_BLANKS}]+\n", "\n")
        return tf.strings.regex_replace(text, rf"\A\n+|[{_BLANKS}\n]+\z", "")

    def _normalized(self, text: Tensor) -> Tensor:
        """As `normalize`: LF line ends, and NFC by the three steps of Unicode's annex 15."""
        text = tf.strings.regex_replace(text, r"\r\n?", "\n")
        # The line end in front combines with nothing, and gives every mark a letter before it.
        codes = tf.cast(tf.strings.unicode_decode("\n" + text, "UTF-8"), tf.int64)
        start = self._ordered(self._decomposed(codes)), tf.constant(True)
        shapes = tf.TensorShape([None]), tf.TensorShape([])
        codes, _ = tf.while_loop(lambda _, more: more, self._composed, start, shapes)
        return tf.strings.unicode_encode(tf.cast(codes[1:], tf.int32), "UTF-8")

    def _decomposed(self, codes: Tensor) -> Tensor:
        rows = self.rows.lookup(codes)
        alone = tf.pad(codes[:, None], [[0, 0], [0, self._parts.shape[1] - 1]], constant_values=-1)
        parts = tf.where(rows[:, None] < 0, alone, tf.gather(self._parts, tf.maximum(rows, 0)))
        return parts[parts >= 0]

    def _ordered(self, codes: Tensor) -> Tensor:
        """The marks on each letter by their class, and otherwise as they came."""
        classes, count = self.classes.lookup(codes), tf.size(codes, tf.int64)
        letters = tf.cumsum(tf.cast(classes == 0, tf.int64))
        return tf.gather(codes, tf.argsort((letters * 256 + classes) * count + tf.range(count)))

    def _composed(self, codes: Tensor, _: Tensor) -> tuple[Tensor, Tensor]:
        """Every letter takes in the first character that it can; and whether any did."""
        classes, places = self.classes.lookup(codes), tf.range(tf.size(codes))
        letters_before = tf.cumsum(tf.cast(classes == 0, tf.int32), exclusive=True)
        owners = tf.gather(places[classes == 0], tf.maximum(letters_before - 1, 0))
        joined, previous = self._joined(tf.gather(codes, owners), codes), tf.roll(classes, 1, 0)
        joins = (joined >= 0) & ((previous == 0) | (previous < classes))
        first = tf.math.unsorted_segment_min(places[joins], owners[joins], tf.size(codes))
        joins &= (places == tf.gather(first, owners)) & ~tf.gather(joins, owners)
        codes = tf.tensor_scatter_nd_update(codes, owners[joins][:, None], joined[joins])
        return codes[~joins], tf.reduce_any(joins)

    def _joined(self, first: Tensor, second: Tensor) -> Tensor:
        """The one character that each pair makes, or -1."""
        lead, vowel, trail = first - _LEAD, second - _VOWEL, second - _TRAIL
        is_open = (first >= _SYLLABLES.start) & (first < _SYLLABLES.stop)
        closes = is_open & ((first - _SYLLABLE) % _TRAILS == 0) & (trail > 0) & (trail < _TRAILS)
        opens = (lead >= 0) & (lead < _LEADS) & (vowel >= 0) & (vowel < _VOWELS)
        others = tf.where(closes, first + trail, self.pairs.lookup(_pair(first, second)))
        return tf.where(opens, _SYLLABLE + (lead * _VOWELS + vowel) * _TRAILS, others)


@functools.cache
def _unicode_tables() -> tuple[dict[int, list[int]], dict[int, int], dict[int, int]]:
    """Each character's parts, each mark's class, and the character that a pair composes."""
    parts, classes, pairs = {}, {}, {}
    for code in range(_CODES):
        character = chr(code)
        if combining := unicodedata.combining(character):
            classes[code] = combining
        if code in _SYLLABLES or unicodedata.is_normalized("NFD", character):
            continue
        parts[code] = list(map(ord, unicodedata.normalize("NFD", character)))
        if unicodedata.is_normalized("NFC", character):
            halves = (int(half, 16) for half in unicodedata.decomposition(character).split())
            pairs[_pair(*halves)] = code
    return parts, classes, pairs


def _pair(first: Any, second: Any) -> Any:
    return first * 0x110000 + second


def _table(values: dict[int, int], otherwise: int) -> Any:
    keys_and_values = (np.array(list(side), np.int64) for side in (values, values.values()))
    return tf.lookup.StaticHashTable(
        tf.lookup.KeyValueTensorInitializer(*keys_and_values), otherwise
    )
