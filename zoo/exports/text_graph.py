"""Text in and text out in TensorFlow operations, for every tokenizer that we train."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from data_prep.files.cleaning import END_BYTE
from zoo.backend import Tensor
from zoo.exports.cleaning_graph import CleaningGraph
from zoo.exports.piece_graph import PieceGraph
from zoo.exports.token_graphs import CharacterGraph, WordGraph, replaced
from zoo.store.model_source import ModelSource

ENCODERS: dict[str, Any] = {"word": WordGraph, "bpe": PieceGraph, "unigram": PieceGraph}
ENCODERS |= {"char": CharacterGraph, "byte": CharacterGraph}


class TextGraph(tf.Module):
    def __init__(
        self,
        source: ModelSource,
        initial_state: Callable[..., Any],
        writing_state: Tensor,
        step: Callable[..., Any],
    ) -> None:
        super().__init__()
        self._initial_state, self._writing_state, self._step = initial_state, writing_state, step
        tokenizer = source.tokenizer
        self._is_words, self._unknown = tokenizer.kind == "word", tokenizer.unknown_id
        self._reading, self._boundary = source.card.reading, source.card.boundary_id
        self._separator = self._reading.separator
        self._longest = max(map(len, tokenizer.spellings))
        self._is_known = np.arange(tokenizer.vocab_size) != tokenizer.unknown_id
        self.encoder = ENCODERS[tokenizer.kind](tokenizer)
        self.spellings = tf.Variable(tokenizer.spellings, trainable=False)
        self.cleaner = None if self._reading.exact else CleaningGraph()
        # Traced once, though three functions use it.
        self._ids = tf.function(self._encode, [tf.TensorSpec((), tf.string)], autograph=False)

    def encode(self, text: Tensor) -> Tensor:
        return self._ids(self._normalized(text))

    def decode(self, tokens: Tensor) -> Tensor:
        return self._spelled("", tokens)

    def score(self, text: Tensor) -> Tensor:
        ids = tf.concat([self._read(self._entry(text)), [self._boundary]], 0)
        logits, _ = self._step(ids[None, :-1], self._initial_state(1))
        return tf.reduce_sum(tf.gather(tf.nn.log_softmax(logits[0]), ids[1:], batch_dims=1))

    def generate(self, prompt: Tensor, length: Tensor, temperature: Tensor, seed: Tensor) -> Tensor:
        def drawn(log_p: Tensor, count: Tensor) -> Tensor:
            # The largest under Gumbel noise is a draw, and at temperature 0 the likeliest.
            draws = tf.random.stateless_uniform(tf.shape(log_p), [seed, count], minval=1e-20)
            return tf.argmax(
                log_p - temperature * tf.math.log(-tf.math.log(draws)), output_type=tf.int32
            )

        def after(kept: Tensor) -> tuple[Tensor, Tensor]:
            """ln p of the kept text with each next token, and the state after that text."""
            ids = self._read(kept)
            logits, state = self._step(ids[None], first_state)
            log_p = tf.nn.log_softmax(logits[0])
            return log_p[-1] + tf.reduce_sum(tf.gather(log_p[:-1], ids[1:], batch_dims=1)), state[0]

        def go_on(count: Tensor, token: Tensor, state: Tensor, tokens: Any) -> tuple[Any, ...]:
            logits, after = self._step(token[None, None], state)
            following = drawn(
                tf.where(self._is_known | self._is_words, logits[0, 0], -np.inf), count + 1
            )
            return (
                count + 1,
                following,
                tf.ensure_shape(after, state.shape),
                tokens.write(count, token),
            )

        first_state, size = tf.convert_to_tensor(self._writing_state), self.spellings.shape[0]
        read = self._normalized(prompt)
        kept, allowed = self._word_cuts(read) if self._is_words else self._cuts(read)
        log_p, states = tf.map_fn(after, kept, fn_output_signature=(tf.float32, first_state.dtype))
        choice = drawn(tf.reshape(tf.where(allowed, log_p, -np.inf), [-1]), 0)
        state = tf.ensure_shape(states[choice // size][None], [1, *first_state.shape[1:]])
        start = 0, choice % size, state, tf.TensorArray(tf.int32, length, element_shape=[])
        *_, tokens = tf.while_loop(lambda count, *_: count < length, go_on, start)
        whole = self._spelled(tf.where(length > 0, kept[choice // size], read), tokens.stack())
        given = tf.minimum(tf.strings.length(read), tf.strings.length(whole))
        return _valid(prompt + tf.strings.substr(whole, given, -1))  # the prompt as it was typed

    def _normalized(self, prompt: Tensor) -> Tensor:
        return self.cleaner.normalized(prompt) if self.cleaner else prompt

    def _entry(self, text: Tensor) -> Tensor:
        """Cleaned, and cut at markers as in `Reading.entry_bytes`, which leaves a separator."""
        text = self.cleaner.cleaned(text) if self.cleaner else text
        if not self._reading.splits_at_marker:
            return text
        marker, separator = re.escape(self._reading.marker), self._separator or ""
        cut = marker if self._reading.documents == "lines" else rf"\n?{marker}\n?"
        parts = tf.strings.regex_replace(text, cut, separator.replace("\\", "\\\\"))
        ends = f"(?:{re.escape(separator)})+"
        has_marker = tf.strings.regex_full_match(text, f"(?s).*{marker}.*")
        return tf.where(
            has_marker, tf.strings.regex_replace(parts, rf"\A{ends}|{ends}\z", ""), text
        )

    def _encode(self, text: Tensor) -> Tensor:
        text = replaced(text, self._separator, END_BYTE) if self._separator else text
        return self.encoder.encode(text)

    def _read(self, text: Tensor) -> Tensor:
        return tf.concat([[self._boundary], self._ids(text)], 0)

    def _cuts(self, prompt: Tensor) -> tuple[Tensor, Tensor]:
        """As in healing.py: what is kept of the prompt [C], and what may follow [C, V]."""
        line, size = self._last_line(prompt), tf.strings.length(prompt)
        lengths = tf.range(tf.minimum(tf.strings.length(line), self._longest) + 1)
        rests = tf.strings.substr(prompt, size - lengths, lengths)
        beginnings = tf.map_fn(
            lambda n: tf.strings.substr(self.spellings, 0, n),
            lengths,
            fn_output_signature=tf.string,
        )
        allowed = (
            (beginnings == rests[:, None]) & (self.spellings != rests[:, None]) & self._is_known
        )
        is_whole = rests == _valid(rests)
        is_cut = is_whole & tf.reduce_any(allowed, 1)
        return tf.strings.substr(prompt, 0 * lengths, size - lengths)[is_cut], allowed[is_cut]

    def _word_cuts(self, prompt: Tensor) -> tuple[Tensor, Tensor]:
        """An unknown last word is taken back, if known ones begin with it."""
        typed = tf.strings.regex_replace(self._last_line(prompt), r"(?s)^.*[\s\v]", "")
        word = " " + self.encoder.folded(typed)
        allowed = (
            tf.strings.substr(self.spellings, 0, tf.strings.length(word)) == word
        ) & self._is_known
        is_open = (typed != "") & (self._read(typed)[-1] == self._unknown) & tf.reduce_any(allowed)
        kept = tf.strings.substr(prompt, 0, tf.strings.length(prompt) - tf.strings.length(typed))
        return tf.where(is_open, kept, prompt)[None], (allowed | ~is_open)[None]

    def _last_line(self, prompt: Tensor) -> Tensor:
        return tf.strings.split(tf.strings.split(prompt, self._separator or "\n")[-1], "\n")[-1]

    def _spelled(self, before: Tensor, tokens: Tensor) -> Tensor:
        text = tf.strings.reduce_join(tf.gather(self.spellings, tokens))
        if self._is_words:  # a word brings a space, which the start of a line does not need
            text = replaced(text, "\n ", b"\n")
            is_spaced = tf.strings.regex_full_match(before, r"(?s)(.*\s)?")
            text = tf.where(is_spaced, tf.strings.regex_replace(text, "^ ", ""), text)
        return _valid(before + text)


def _valid(text: Tensor) -> Tensor:
    return tf.strings.unicode_transcode(text, "UTF-8", "UTF-8", errors="replace")
