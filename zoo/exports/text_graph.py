"""Text in and text out in TensorFlow operations, for the word, char and byte tokenizers."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from data_prep.cleaning import END_BYTE
from data_prep.tokenizers.words import NEWLINE_MARK
from zoo.backend import Tensor
from zoo.store.run import Run


class TextGraph(tf.Module):
    def __init__(
        self, run: Run, initial_state: Callable[..., Any], step: Callable[..., Any]
    ) -> None:
        super().__init__()
        self._initial_state, self._step = initial_state, step
        tokenizer = run.tokenizer
        self._is_words = tokenizer.kind == "word"
        self._separator, self._boundary = run.record.reading.separator, run.record.boundary_id
        if self._is_words:
            ids = {tokenizer.label(i).encode(): i for i in range(tokenizer.vocab_size)}
            ids[NEWLINE_MARK] = tokenizer.newline_id
        else:
            ids = {s: i for i, s in enumerate(tokenizer.spellings) if len(s) > 1}
        ids[END_BYTE] = tokenizer.end_id
        pairs = tf.lookup.KeyValueTensorInitializer(list(ids), list(ids.values()))
        unknown = -1 if tokenizer.unknown_id is None else tokenizer.unknown_id
        self.table = tf.lookup.StaticHashTable(pairs, unknown)
        self._unknown = unknown
        self.spellings = tf.Variable(tokenizer.spellings, trainable=False)

    def encode(self, text: Tensor) -> Tensor:
        space = b" " if self._is_words else b""
        if self._separator:
            text = _replaced(text, self._separator, space + END_BYTE + space)
        if self._is_words:
            words = tf.strings.split(_replaced(text, "\n", space + NEWLINE_MARK + space))
            return self.table.lookup(words)
        values = tf.cast(tf.io.decode_raw(text, tf.uint8), tf.int32)
        starts = tf.bitwise.bitwise_and(values, 0xC0) != 0x80
        owners = tf.maximum(tf.cumsum(tf.cast(starts, tf.int32)) - 1, 0)
        characters = tf.strings.unsorted_segment_join(
            tf.strings.bytes_split(text), owners, tf.size(values)
        )
        known = tf.gather(self.table.lookup(characters), owners)
        return tf.boolean_mask(tf.where(known < 0, values, known), starts | (known < 0))

    def decode(self, tokens: Tensor) -> Tensor:
        return self._spelled("", tokens)

    def score(self, text: Tensor) -> Tensor:
        ids = tf.concat([[self._boundary], self.encode(text), [self._boundary]], 0)
        logits, _ = self._step(ids[None, :-1], self._initial_state(1))
        return tf.reduce_sum(tf.gather(tf.nn.log_softmax(logits[0]), ids[1:], batch_dims=1))

    def generate(self, prompt: Tensor, length: Tensor, temperature: Tensor, seed: Tensor) -> Tensor:
        def draw(count: Tensor, unread: Tensor, state: Tensor, drawn: Any) -> tuple[Any, ...]:
            logits, state = self._step(unread[None], state)
            last = tf.where(allowed | (count > 0), logits[0, -1], -float("inf"))
            # The largest logit under Gumbel noise is a draw, and at temperature 0 the likeliest.
            draws = tf.random.stateless_uniform(tf.shape(last), [seed, count], minval=1e-20)
            noise = -tf.math.log(-tf.math.log(draws))
            token = tf.argmax(last + temperature * noise, output_type=tf.int32)
            state = tf.ensure_shape(state, shapes[2])
            return count + 1, token[None], state, drawn.write(count, token)

        kept, allowed = self._healed(prompt, length)
        ids = tf.concat([[self._boundary], self.encode(kept)], 0)
        state = self._initial_state(1)
        shapes = [tf.TensorShape(s) for s in ([], [None], [None, *state.shape[1:]], None)]
        *_, drawn = tf.while_loop(
            lambda count, *_: count < length,
            draw,
            [0, ids, state, tf.TensorArray(tf.int32, length, element_shape=[])],
            shape_invariants=shapes,
        )
        return self._spelled(kept, drawn.stack())

    def _healed(self, prompt: Tensor, length: Tensor) -> tuple[Tensor, Tensor]:
        """The prompt less an unknown last word that begins known ones, and what may come next."""
        if not self._is_words:  # no other token here is longer than a character
            return prompt, tf.constant(True)
        line = tf.strings.split(prompt, self._separator or "\n")[-1]
        word = tf.strings.regex_replace(line, r"(?s)^.*[\s\v]", "")
        size = tf.strings.length(word)
        begins = tf.strings.substr(self.spellings, 0, size + 1) == " " + word
        begins &= tf.range(self.spellings.shape[0]) != self._unknown
        is_open = (size > 0) & (self.table.lookup(word) == self._unknown) & (length > 0)
        is_open &= tf.reduce_any(begins)
        kept = tf.strings.substr(prompt, 0, tf.strings.length(prompt) - size)
        return tf.where(is_open, kept, prompt), begins | ~is_open

    def _spelled(self, before: Tensor, tokens: Tensor) -> Tensor:
        text = tf.strings.reduce_join(tf.gather(self.spellings, tokens))
        if self._is_words:  # a word brings a space, which the start of a line does not need
            text = _replaced(text, "\n ", b"\n")
            is_spaced = tf.strings.regex_full_match(before, r"(?s)(.*\s)?")
            text = tf.where(is_spaced, tf.strings.regex_replace(text, "^ ", ""), text)
        return tf.strings.unicode_transcode(before + text, "UTF-8", "UTF-8", errors="replace")


def _replaced(text: Tensor, old: str, new: bytes) -> Tensor:
    return tf.strings.reduce_join(tf.strings.split(text, old), separator=new)
