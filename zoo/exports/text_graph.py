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

ENCODERS: dict[str, Any] = {
    "word": WordGraph,
    "bpe": PieceGraph,
    "unigram": PieceGraph,
    "char": CharacterGraph,
    "byte": CharacterGraph,
}


class TextGraph(tf.Module):
    """A SavedModel's functions on strings: `encode`, `decode`, `score` and `generate`."""

    def __init__(
        self,
        source: ModelSource,
        initial_state: Callable[..., Any],
        writing_state: Tensor,
        step: Callable[..., Any],
    ) -> None:
        super().__init__()
        self._initial_state = initial_state
        self._writing_state = writing_state
        self._step = step
        tokenizer = source.tokenizer
        self._is_words = tokenizer.kind == "word"
        self._unknown = tokenizer.unknown_id
        self._reading = source.card.reading
        self._boundary = source.card.boundary_id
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
        ids = tf.concat([self._prompt_ids(self._entry(text)), [self._boundary]], 0)
        logits, _ = self._step(ids[None, :-1], self._initial_state(1))
        return tf.reduce_sum(tf.gather(tf.nn.log_softmax(logits[0]), ids[1:], batch_dims=1))

    def generate(self, prompt: Tensor, length: Tensor, temperature: Tensor, seed: Tensor) -> Tensor:
        """The prompt, continued by `length` tokens. It may end in the middle of a token."""
        first_state = tf.convert_to_tensor(self._writing_state)
        vocab_size = self.spellings.shape[0]

        def draw(log_p: Tensor, count: Tensor) -> Tensor:
            # The largest under Gumbel noise is a draw, and at temperature 0 the likeliest.
            uniform = tf.random.stateless_uniform(tf.shape(log_p), [seed, count], minval=1e-20)
            noisy = log_p - temperature * tf.math.log(-tf.math.log(uniform))
            return tf.argmax(noisy, output_type=tf.int32)

        def read_cut(kept: Tensor) -> tuple[Tensor, Tensor]:
            """Return ln p of the kept text with each next token, and the state after that text."""
            ids = self._prompt_ids(kept)
            logits, state = self._step(ids[None], first_state)
            log_p = tf.nn.log_softmax(logits[0])
            log_p_of_kept = tf.reduce_sum(tf.gather(log_p[:-1], ids[1:], batch_dims=1))
            return log_p[-1] + log_p_of_kept, state[0]

        def write_token(
            count: Tensor, token: Tensor, state: Tensor, tokens: Any
        ) -> tuple[Any, ...]:
            logits, next_state = self._step(token[None, None], state)
            may_be_drawn = self._is_known | self._is_words  # only a model of words writes <unk>
            next_token = draw(tf.where(may_be_drawn, logits[0, 0], -np.inf), count + 1)
            next_state = tf.ensure_shape(next_state, state.shape)
            return count + 1, next_token, next_state, tokens.write(count, token)

        # The first draw chooses both where to cut the prompt, and the token that follows the cut.
        normalized = self._normalized(prompt)
        kept, allowed = self._word_cuts(normalized) if self._is_words else self._cuts(normalized)
        types = (tf.float32, first_state.dtype)
        log_p, states = tf.map_fn(read_cut, kept, fn_output_signature=types)  # [C, V] and [C, ...]
        choice = draw(tf.reshape(tf.where(allowed, log_p, -np.inf), [-1]), 0)
        cut = choice // vocab_size
        first_token = choice % vocab_size

        state = tf.ensure_shape(states[cut][None], [1, *first_state.shape[1:]])
        start = (0, first_token, state, tf.TensorArray(tf.int32, length, element_shape=[]))
        *_, tokens = tf.while_loop(lambda count, *_: count < length, write_token, start)
        whole = self._spelled(tf.where(length > 0, kept[cut], normalized), tokens.stack())
        given = tf.minimum(tf.strings.length(normalized), tf.strings.length(whole))
        return _valid(prompt + tf.strings.substr(whole, given, -1))  # the prompt as it was typed

    def _normalized(self, prompt: Tensor) -> Tensor:
        return self.cleaner.normalized(prompt) if self.cleaner else prompt

    def _entry(self, text: Tensor) -> Tensor:
        """Clean a text, and put a separator in place of its markers, as `entry_bytes` does."""
        text = self.cleaner.cleaned(text) if self.cleaner else text
        if not self._reading.splits_at_marker:
            return text
        marker = re.escape(self._reading.marker)
        separator = self._separator or ""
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

    def _prompt_ids(self, text: Tensor) -> Tensor:
        """The ids that the model reads for a text, with the boundary token first."""
        return tf.concat([[self._boundary], self._ids(text)], 0)

    def _cuts(self, prompt: Tensor) -> tuple[Tensor, Tensor]:
        """The ways to cut a prompt for token healing, as in `zoo.inference.healing`.

        Returns the text that each of C cuts keeps [C], and which tokens may follow it [C, V].
        """
        line = self._last_line(prompt)
        size = tf.strings.length(prompt)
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
        is_whole = rests == _valid(rests)  # a cut may not split a character
        is_cut = is_whole & tf.reduce_any(allowed, 1)
        kept = tf.strings.substr(prompt, tf.zeros_like(lengths), size - lengths)
        return kept[is_cut], allowed[is_cut]

    def _word_cuts(self, prompt: Tensor) -> tuple[Tensor, Tensor]:
        """The one cut for a model of words: it takes back an unknown last word.

        It does so only if known words begin with that one, and otherwise keeps the whole prompt.
        """
        typed = tf.strings.regex_replace(self._last_line(prompt), r"(?s)^.*[\s\v]", "")
        word = " " + self.encoder.folded(typed)
        beginnings = tf.strings.substr(self.spellings, 0, tf.strings.length(word))
        allowed = (beginnings == word) & self._is_known
        is_unknown = (typed != "") & (self._prompt_ids(typed)[-1] == self._unknown)
        is_open = is_unknown & tf.reduce_any(allowed)
        kept = tf.strings.substr(prompt, 0, tf.strings.length(prompt) - tf.strings.length(typed))
        return tf.where(is_open, kept, prompt)[None], (allowed | ~is_open)[None]

    def _last_line(self, prompt: Tensor) -> Tensor:
        last_document = tf.strings.split(prompt, self._separator or "\n")[-1]
        return tf.strings.split(last_document, "\n")[-1]

    def _spelled(self, before: Tensor, tokens: Tensor) -> Tensor:
        """The text `before`, followed by the text of `tokens`."""
        text = tf.strings.reduce_join(tf.gather(self.spellings, tokens))
        if self._is_words:  # a word brings a space, which the start of a line does not need
            text = replaced(text, "\n ", b"\n")
            is_spaced = tf.strings.regex_full_match(before, r"(?s)(.*\s)?")
            text = tf.where(is_spaced, tf.strings.regex_replace(text, "^ ", ""), text)
        return _valid(before + text)


def _valid(text: Tensor) -> Tensor:
    """The text with U+FFFD in place of any bytes that are not UTF-8."""
    return tf.strings.unicode_transcode(text, "UTF-8", "UTF-8", errors="replace")
