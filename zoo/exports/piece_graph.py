"""SentencePiece's two encoders in TensorFlow operations, for the models that we train."""

import numpy as np
import tensorflow as tf

from data_prep.files.cleaning import END_BYTE
from data_prep.segments import MAX_SEGMENT_BYTES
from data_prep.tokenizers.pieces import SPACE_MARK, PieceTokenizer
from zoo.backend import Tensor
from zoo.exports.token_graphs import characters_of, table_of, with_byte_fallback

_UNKNOWN_PENALTY = 10  # SentencePiece's, below the score of the rarest piece


class PieceGraph(tf.Module):
    def __init__(self, tokenizer: PieceTokenizer) -> None:
        super().__init__()
        scores = tokenizer.scores()
        self._byte_ids = tokenizer.byte_ids()
        ids = {tokenizer.spellings[i]: i for i in scores}
        self.table = table_of(ids | {b"\n": tokenizer.newline_id, END_BYTE: tokenizer.end_id}, -1)
        self._is_bpe = tokenizer.kind == "bpe"
        self._longest = max(len(spelling.decode()) for spelling in ids)  # in characters
        self._unknown_score = np.float32(min(scores.values())) - np.float32(_UNKNOWN_PENALTY)
        self._scores = np.array([scores.get(i, 0) for i in range(tokenizer.vocab_size)], "float32")

    def encode(self, text: Tensor) -> Tensor:
        characters = characters_of(text + "\n")  # so that no tensor below is empty
        # No piece spans two segments, and each of these characters is one to itself.
        is_alone = tf.reduce_any(characters[:, None] == [b"\n", END_BYTE, SPACE_MARK], 1)
        begins = is_alone | tf.roll(is_alone, 1, 0) | _long_line_cuts(characters)
        if self._is_bpe:
            symbols = self._merged(characters, begins)
        else:
            symbols = self._likeliest(characters, begins)
        return with_byte_fallback(symbols, self.table.lookup(symbols), self._byte_ids)[:-1]

    def _merged(self, characters: Tensor, begins: Tensor) -> Tensor:
        """Cut the characters into pieces by BPE. `begins` marks the start of each segment.

        In every word at once, the pair with the lowest id merges, the leftmost first.
        """

        def merge(symbols: Tensor, words: Tensor, _: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            pairs = symbols + tf.roll(symbols, -1, 0)
            ids = tf.cast(self.table.lookup(pairs), tf.int64)
            count = tf.size(pairs, tf.int64)
            may_merge = (ids >= 0) & (words == tf.concat([words[1:], [-1]], 0))
            rank = tf.where(may_merge, ids * count + tf.range(count), tf.int64.max)
            merges = may_merge & (rank == tf.gather(tf.math.segment_min(rank, words), words))
            stays = ~tf.roll(merges, 1, 0)
            return tf.where(merges, pairs, symbols)[stays], words[stays], tf.reduce_any(merges)

        is_space = characters == " "
        words = tf.cumsum(tf.cast(begins | (is_space & ~tf.roll(is_space, 1, 0)), tf.int32))
        shapes = (tf.TensorShape([None]), tf.TensorShape([None]), tf.TensorShape([]))
        start = (characters, words, tf.constant(True))
        pieces, _, _ = tf.while_loop(lambda _symbols, _words, more: more, merge, start, shapes)
        return pieces

    def _likeliest(self, characters: Tensor, begins: Tensor) -> Tensor:
        """Cut the characters into the likeliest pieces of a unigram model.

        This is Viterbi's algorithm, rounding as SentencePiece does, since that breaks ties.
        """
        segments = tf.cumsum(tf.cast(begins, tf.int32))
        count = tf.size(characters)
        ahead = tf.minimum(tf.range(count)[:, None] + tf.range(self._longest), count - 1)
        # [N, longest]: the text of so many characters from each place on, and its score.
        following = tf.unstack(tf.gather(characters, ahead), self._longest, axis=1)
        spans = tf.stack([tf.strings.join(following[: n + 1]) for n in range(self._longest)], 1)
        ids = self.table.lookup(spans)
        fits = (ids >= 0) & (tf.gather(segments, ahead) == segments[:, None])
        unknown = np.array([self._unknown_score, *[-np.inf] * (self._longest - 1)], "float32")
        scores = tf.where(fits, tf.gather(self._scores, tf.maximum(ids, 0)), unknown)

        def advance(
            before: tuple[Tensor, Tensor], here: tuple[Tensor, Tensor]
        ) -> tuple[Tensor, Tensor]:
            """For each of the next places: the best score so far, and its last piece's length."""
            best, lengths = before
            piece_scores, is_first = here
            offered = piece_scores + tf.where(is_first, 0.0, best[0])
            best = tf.concat([best[1:], [-np.inf]], 0)
            lengths = tf.roll(lengths, -1, 0)
            new_best = tf.maximum(offered, best)
            new_lengths = tf.where(offered > best, tf.range(self._longest) + 1, lengths)
            return new_best, new_lengths

        start = (tf.fill([self._longest], -np.inf), tf.ones([self._longest], tf.int32))
        _, all_lengths = tf.scan(advance, (scores, begins), start)
        lengths = all_lengths[:, 0]  # of the best piece that ends with each character

        def step_back(end: Tensor, found: Tensor) -> tuple[Tensor, Tensor]:
            first = end - lengths[end - 1]
            return first, found.write(found.size(), spans[first, end - first - 1])

        empty = tf.TensorArray(tf.string, 0, dynamic_size=True, element_shape=[])
        _, backwards = tf.while_loop(lambda end, _: end > 0, step_back, (count, empty))
        return backwards.stack()[::-1]


def _long_line_cuts(characters: Tensor) -> Tensor:
    """Whether the rule of `data_prep.segments` cuts a line before each character."""
    offsets = tf.cumsum(tf.strings.length(characters), exclusive=True)
    places = tf.range(tf.size(characters))
    is_end = (characters == "\n") | (characters == END_BYTE)

    def cut(start: Tensor, cuts: Tensor) -> tuple[Tensor, Tensor]:
        limit = offsets[start] + MAX_SEGMENT_BYTES
        is_near = (places >= start) & (offsets <= limit)
        is_space = (characters == " ") & (places > start) & (offsets < limit)
        # The last place of each kind within the limit, or -1.
        line_end = tf.reduce_max(tf.where(is_near & is_end, places, -1))
        space = tf.reduce_max(tf.where(is_near & is_space, places, -1))
        last = tf.reduce_max(tf.where(is_near, places, -1))
        start = tf.where(line_end >= 0, line_end + 1, tf.where(space >= 0, space, last))
        return start, tf.ensure_shape(cuts | (places == start), [None])

    no_cuts = tf.ensure_shape(places < 0, [None])
    _, cuts = tf.while_loop(lambda start, _: start < tf.size(places), cut, (0, no_cuts))
    return cuts
