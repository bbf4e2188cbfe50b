"""The word tokenizer, which splits at ASCII white space. It loses spacing and unknown words."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from data_prep.errors import UserError
from data_prep.files.cleaning import END_BYTE
from data_prep.tokenizers.base import END_NAME, Tokenizer

UNKNOWN_NAME = "<unk>"
DEFAULT_WORD_LIMIT = 50_000
NEWLINE_MARK = b"\xfe"  # like END_BYTE, in no UTF-8: it lets a newline survive `split`
# Listed, and not taken from Unicode's tables, so that a stored tokenizer can never change. The
# pattern is for both Python and RE2. It leaves <unk> whole, and don't, well-known and 3.14.
_MARKS = r"!\"'()*,\-./:;?\[\]_`{}" + "¡«»¿،؛؟।॥‐-‧‰-⁞、。〈-】！（），．：；？"
_IN_A_WORD = rf"[^ \t\n\r\f\v{_MARKS}]+"
WORD_OR_MARK = rf"{_IN_A_WORD}(?:['’.,\-]{_IN_A_WORD})*|\.+|-+|[{_MARKS}]"


class Folding(NamedTuple):
    """How text is simplified before it is split into words."""

    fold_case: bool = False
    split_punctuation: bool = False


NO_FOLDING = Folding()


class WordTokenizer(Tokenizer):
    kind = "word"
    adds_leading_space = True
    unknown_id: int

    def __init__(self, words: list[str], folding: Folding = NO_FOLDING) -> None:
        self.words = words
        self.folding = folding
        self.folds = any(folding)
        self._ids = {word.encode(): i for i, word in enumerate(words)}
        self.end_id = self._ids[END_BYTE] = self._ids[END_NAME.encode()]
        self.newline_id = self._ids[NEWLINE_MARK] = self._ids.get(b"\n", self.end_id)
        self.unknown_id = self._ids[UNKNOWN_NAME.encode()]
        self.spellings = [b"\n" if w in (END_NAME, "\n") else b" " + w.encode() for w in words]

    @classmethod
    def train(
        cls,
        segments: Iterable[bytes],
        vocab_size: int | None,
        newline: bool,
        folding: Folding = NO_FOLDING,
    ) -> Self:
        """Learn the commonest words. With `newline`, a line end in a document is a word too."""
        reserved = [END_NAME, UNKNOWN_NAME]
        if newline:
            reserved.append("\n")
        room = (vocab_size or DEFAULT_WORD_LIMIT) - len(reserved)
        if room < 1:
            raise UserError(
                f"tokenizer.vocab_size={vocab_size} leaves no room for a word: raise it"
            )
        words = (_folded(segment, folding).split() for segment in segments)
        counts = Counter(itertools.chain.from_iterable(words))
        for name in reserved:
            del counts[name.encode()]
        return cls([*reserved, *(word.decode() for word, _ in counts.most_common(room))], folding)

    def encode_block(self, block: bytes) -> tuple[np.ndarray, int]:
        spread = _folded(block.replace(END_BYTE, b" %b " % END_BYTE), self.folding)
        words = spread.replace(b"\n", b" %b " % NEWLINE_MARK).split()
        ids = np.fromiter(map(self._ids.get, words, itertools.repeat(-1)), np.int32, len(words))
        # A literal <unk>, as in Penn Treebank, is an ordinary word and loses nothing.
        return np.where(ids < 0, self.unknown_id, ids), int((ids < 0).sum())

    def split(self, line: str) -> list[bytes]:
        """Return the words that a line's tokens stand for, whether they are known or not."""
        return _folded(line.encode(), self.folding).split()

    def folded(self, text: str) -> str:
        return text.lower() if self.folding.fold_case else text

    def label(self, token_id: int) -> str:
        return self.words[token_id]

    def _saved_fields(self) -> dict[str, object]:
        fields: dict[str, object] = {"words": self.words}
        if self.folds:
            fields["folding"] = self.folding._asdict()
        return fields


def _folded(block: bytes, folding: Folding) -> bytes:
    if not any(folding):
        return block
    text = block.decode("utf-8", "surrogateescape")
    if folding.fold_case:
        text = text.lower()
    if folding.split_punctuation:
        text = re.sub(WORD_OR_MARK, r" \g<0> ", text)
    return text.encode("utf-8", "surrogateescape")
