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
_SYLLABLE = 0xAC00  # the code of the first of each
_LEAD = 0x1100
_VOWEL = 0x1161
_TRAIL = 0x11A7  # which stands for no trailing consonant
_LEADS = 19  # how many there are of each
_VOWELS = 21
_TRAILS = 28
_SYLLABLES = range(_SYLLABLE, _SYLLABLE + _LEADS * _VOWELS * _TRAILS)


class CleaningGraph(tf.Module):
    """Does to a string tensor what `data_prep.files.cleaning` does to a string."""

    def __init__(self) -> None:
        super().__init__()
        parts, classes, pairs = _unicode_tables()
        self.rows = _table({code: row for row, code in enumerate(parts)}, -1)
        self.classes = _table(classes, 0)
        self.pairs = _table(pairs, -1)
        longest = max(map(len, parts.values()))
        self._parts = np.array([p + [-1] * (longest - len(p)) for p in parts.values()], np.int64)
        self.normalized = tf.function(
            self._normalized, [tf.TensorSpec((), tf.string)], autograph=False
        )

    def cleaned(self, text: Tensor) -> Tensor:
        """Normalise a text and strip its blank ends, as `clean_entry` does."""
        text = tf.strings.regex_replace(self.normalized(text), rf"[{_BLANKS}]+\n", "\n")
        return tf.strings.regex_replace(text, rf"\A\n+|[{_BLANKS}\n]+\z", "")

    def _normalized(self, text: Tensor) -> Tensor:
        """Make the line ends LF and the text NFC, as `normalize` does.

        NFC takes the three steps of Unicode's annex 15: decompose, order the marks, and compose.
        """
        text = tf.strings.regex_replace(text, r"\r\n?", "\n")
        # The line end in front combines with nothing, and gives every mark a letter before it.
        codes = tf.cast(tf.strings.unicode_decode("\n" + text, "UTF-8"), tf.int64)
        codes = self._ordered(self._decomposed(codes))
        start = (codes, tf.constant(True))
        shapes = (tf.TensorShape([None]), tf.TensorShape([]))
        codes, _ = tf.while_loop(lambda _, more: more, self._composed, start, shapes)
        return tf.strings.unicode_encode(tf.cast(codes[1:], tf.int32), "UTF-8")

    def _decomposed(self, codes: Tensor) -> Tensor:
        """Replace each character by its parts, such as "é" by "e" and an accent."""
        rows = self.rows.lookup(codes)
        alone = tf.pad(codes[:, None], [[0, 0], [0, self._parts.shape[1] - 1]], constant_values=-1)
        parts = tf.where(rows[:, None] < 0, alone, tf.gather(self._parts, tf.maximum(rows, 0)))
        return parts[parts >= 0]

    def _ordered(self, codes: Tensor) -> Tensor:
        """Sort the marks on each letter by their combining class. Equal ones keep their order."""
        classes = self.classes.lookup(codes)
        count = tf.size(codes, tf.int64)
        letters = tf.cumsum(tf.cast(classes == 0, tf.int64))
        return tf.gather(codes, tf.argsort((letters * 256 + classes) * count + tf.range(count)))

    def _composed(self, codes: Tensor, _: Tensor) -> tuple[Tensor, Tensor]:
        """Join each letter with the first character that it can take. Also says if any did."""
        classes = self.classes.lookup(codes)
        places = tf.range(tf.size(codes))
        # A character's owner is the last letter before it. Letters are of class 0.
        letters_before = tf.cumsum(tf.cast(classes == 0, tf.int32), exclusive=True)
        owners = tf.gather(places[classes == 0], tf.maximum(letters_before - 1, 0))
        joined = self._joined(tf.gather(codes, owners), codes)
        previous = tf.roll(classes, 1, 0)
        # A mark of the same class or a higher one stands in the way.
        joins = (joined >= 0) & ((previous == 0) | (previous < classes))
        first = tf.math.unsorted_segment_min(places[joins], owners[joins], tf.size(codes))
        joins &= (places == tf.gather(first, owners)) & ~tf.gather(joins, owners)
        codes = tf.tensor_scatter_nd_update(codes, owners[joins][:, None], joined[joins])
        return codes[~joins], tf.reduce_any(joins)

    def _joined(self, first: Tensor, second: Tensor) -> Tensor:
        """The one character that each pair makes, or -1."""
        lead = first - _LEAD
        vowel = second - _VOWEL
        trail = second - _TRAIL
        is_syllable = (first >= _SYLLABLES.start) & (first < _SYLLABLES.stop)
        lacks_trail = is_syllable & ((first - _SYLLABLE) % _TRAILS == 0)
        adds_trail = lacks_trail & (trail > 0) & (trail < _TRAILS)
        begins_syllable = (lead >= 0) & (lead < _LEADS) & (vowel >= 0) & (vowel < _VOWELS)
        others = tf.where(adds_trail, first + trail, self.pairs.lookup(_pair(first, second)))
        return tf.where(begins_syllable, _SYLLABLE + (lead * _VOWELS + vowel) * _TRAILS, others)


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
    """One number for two code points, as the key of a table."""
    return first * 0x110000 + second


def _table(mapping: dict[int, int], otherwise: int) -> Any:
    keys = np.array(list(mapping), np.int64)
    values = np.array(list(mapping.values()), np.int64)
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), otherwise)
