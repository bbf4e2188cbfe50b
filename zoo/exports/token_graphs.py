"""The word, char and byte tokenizers in TensorFlow operations. END_BYTE closes a document."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from data_prep.files.cleaning import END_BYTE
from data_prep.tokenizers import Tokenizer
from data_prep.tokenizers.words import NEWLINE_MARK, WORD_OR_MARK, WordTokenizer
from zoo.backend import Tensor


class WordGraph(tf.Module):
    def __init__(self, tokenizer: WordTokenizer) -> None:
        super().__init__()
        self._folding = tokenizer.folding
        ids = {word.encode(): i for i, word in enumerate(tokenizer.words)}
        ids |= {NEWLINE_MARK: tokenizer.newline_id, END_BYTE: tokenizer.end_id}
        self.table = table_of(ids, tokenizer.unknown_id)

    def folded(self, text: Tensor) -> Tensor:
        if not self._folding.fold_case:
            return text
        # `lower` stops at a NUL, and `reduce_join` drops one that is given as its separator.
        parts = tf.strings.lower(tf.strings.split(text, "\0"), "utf-8")
        joined = tf.strings.reduce_join(tf.ragged.map_flat_values(tf.add, parts, "\0"), axis=-1)
        return tf.strings.regex_replace(joined, r"\x00\z", "")

    def encode(self, text: Tensor) -> Tensor:
        documents = self.folded(tf.strings.split(text, END_BYTE))
        if self._folding.split_punctuation:
            documents = tf.strings.regex_replace(documents, WORD_OR_MARK, r" \0 ")
        text = tf.strings.reduce_join(documents, separator=b" %b " % END_BYTE)
        return self.table.lookup(tf.strings.split(replaced(text, "\n", b" %b " % NEWLINE_MARK)))


class CharacterGraph(tf.Module):
    def __init__(self, tokenizer: Tokenizer) -> None:
        super().__init__()
        ids = {spelling: i for i, spelling in enumerate(tokenizer.spellings) if len(spelling) > 1}
        self.table = table_of(ids | {END_BYTE: tokenizer.end_id}, -1)

    def encode(self, text: Tensor) -> Tensor:
        characters = characters_of(text)
        return with_byte_fallback(characters, self.table.lookup(characters), range(256))


def table_of(ids: dict[bytes, int], otherwise: int) -> Any:
    pairs = tf.lookup.KeyValueTensorInitializer(list(ids), list(ids.values()))
    return tf.lookup.StaticHashTable(pairs, otherwise)


def characters_of(text: Tensor) -> Tensor:
    """Split a text into characters. It goes by the bytes alone, since END_BYTE is not UTF-8."""
    begins = tf.bitwise.bitwise_and(tf.io.decode_raw(text, tf.uint8), 0xC0) != 0x80
    starts = tf.cast(tf.where(begins)[:, 0], tf.int32)
    ends = tf.concat([starts, [tf.strings.length(text)]], 0)[1:]
    return tf.ensure_shape(tf.strings.substr(text, starts, ends - starts), [None])


def with_byte_fallback(symbols: Tensor, ids: Tensor, byte_ids: Sequence[int]) -> Tensor:
    """Each symbol's id or, where that is negative, the ids of its bytes."""
    lengths = tf.strings.length(symbols)
    values = tf.cast(tf.io.decode_raw(tf.strings.reduce_join(symbols), tf.uint8), tf.int32)
    # For each byte: the id of its symbol, and where that symbol starts.
    symbol_ids = tf.repeat(ids, lengths)
    starts = tf.repeat(tf.cumsum(lengths, exclusive=True), lengths)
    is_unknown = symbol_ids < 0
    is_kept = is_unknown | (starts == tf.range(tf.size(values)))
    all_ids = tf.where(is_unknown, tf.gather(list(byte_ids), values), symbol_ids)
    return tf.boolean_mask(all_ids, is_kept)


def replaced(text: Tensor, old: str, new: bytes) -> Tensor:
    return tf.strings.reduce_join(tf.strings.split(text, old), separator=new)
