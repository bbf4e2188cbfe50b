"""Words between ASCII white space. Loses spacing, and words outside the vocabulary."""

import itertools
from collections import Counter
from collections.abc import Iterable
from typing import Self

import numpy as np

from data_prep.cleaning import END_BYTE
from data_prep.errors import UserError
from data_prep.tokenizers.base import END_NAME, Tokenizer

UNKNOWN_NAME = "<unk>"
DEFAULT_WORD_LIMIT = 50_000
NEWLINE_MARK = b"\xfe"  # like END_BYTE, in no UTF-8: it lets a newline survive `split`


class WordTokenizer(Tokenizer):
    kind = "word"
    spaced = True
    unknown_id: int

    def __init__(self, words: list[str]) -> None:
        self.words = words
        self._ids = {word.encode(): i for i, word in enumerate(words)}
        self.end_id = self._ids[END_BYTE] = self._ids[END_NAME.encode()]
        self.newline_id = self._ids[NEWLINE_MARK] = self._ids.get(b"\n", self.end_id)
        self.unknown_id = self._ids[UNKNOWN_NAME.encode()]
        self.spellings = [b"\n" if w in (END_NAME, "\n") else b" " + w.encode() for w in words]

    @classmethod
    def train(cls, segments: Iterable[bytes], vocab_size: int | None, newline: bool) -> Self:
        """The commonest words. With `newline`, a line end within a document is a word too."""
        reserved = [END_NAME, UNKNOWN_NAME, *(["\n"] if newline else [])]
        room = (vocab_size or DEFAULT_WORD_LIMIT) - len(reserved)
        if room < 1:
            raise UserError(
                f"tokenizer.vocab_size={vocab_size} leaves no room for a word: raise it"
            )
        counts = Counter(itertools.chain.from_iterable(map(bytes.split, segments)))
        for name in reserved:
            del counts[name.encode()]
        return cls([*reserved, *(word.decode() for word, _ in counts.most_common(room))])

    def encode_block(self, block: bytes) -> tuple[np.ndarray, int]:
        spread = block.replace(b"\n", b" %b " % NEWLINE_MARK).replace(END_BYTE, b" %b " % END_BYTE)
        words = spread.split()
        ids = np.fromiter(map(self._ids.get, words, itertools.repeat(-1)), np.int32, len(words))
        # A literal <unk>, as in Penn Treebank, is an ordinary word and loses nothing.
        return np.where(ids < 0, self.unknown_id, ids), int((ids < 0).sum())

    def label(self, token_id: int) -> str:
        return self.words[token_id]

    def _saved_fields(self) -> dict[str, object]:
        return {"words": self.words}
