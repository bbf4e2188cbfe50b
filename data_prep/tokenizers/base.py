"""The base class of all tokenizers, and decoding their ids one at a time."""

import codecs
import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from data_prep.segments import blocks

END_NAME = "<eos>"


class Tokenizer(ABC):
    kind: str
    end_id: int  # closes a document
    newline_id: int
    unknown_id: int | None = None
    spellings: list[bytes]  # what each id stands for; a token may be part of a character
    adds_leading_space = False  # to a line's first token, though the text had none
    only_spaces_end_words = False  # in surprisal; otherwise any white space does
    folds = False  # whether it drops case or spacing, which loses text even in known words

    @property
    def vocab_size(self) -> int:
        return len(self.spellings)

    @abstractmethod
    def encode_block(self, block: bytes) -> tuple[np.ndarray, int]:
        """Return the ids of a block of cleaned UTF-8, and how many of them lose text.

        `data_prep.segments` says where a block may end.
        """

    def blocks(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Yield the same bytes, regrouped so that no block ends inside a token."""
        return blocks(chunks)

    def folded(self, text: str) -> str:
        """Return `text` as this tokenizer's tokens spell it, which may be in lower case."""
        return text

    def save(self, folder: Path) -> None:
        content = json.dumps({"kind": self.kind, **self._saved_fields()}, ensure_ascii=False)
        (folder / "tokenizer.json").write_bytes(content.encode())

    def _saved_fields(self) -> dict[str, object]:
        return {}

    def encode(self, text: str) -> list[int]:
        encoded = (self.encode_block(block)[0] for block in self.blocks([text.encode()]))
        return [i for ids in encoded for i in ids.tolist()]

    def decode(self, ids: Iterable[int]) -> str:
        decoder = StreamDecoder(self)
        return "".join(map(decoder.push, ids)) + decoder.flush()

    def label(self, token_id: int) -> str:
        """Show one token to a person. Parts of characters appear as <0xEA>."""
        if token_id == self.end_id:
            return END_NAME
        spelling = self.spellings[token_id]
        try:
            return spelling.decode()
        except UnicodeDecodeError:
            return "".join(f"<0x{byte:02X}>" for byte in spelling)


class StreamDecoder:
    """Turns ids into text one at a time, and never hands out half a character."""

    def __init__(self, tokenizer: Tokenizer, at_line_start: bool = True) -> None:
        self._tokenizer = tokenizer
        self._at_line_start = at_line_start
        # A model may sample bytes that spell nothing; those show as U+FFFD.
        self._utf8 = codecs.getincrementaldecoder("utf-8")(errors="replace")

    def push(self, token_id: int) -> str:
        spelling = self._tokenizer.spellings[token_id]
        if self._tokenizer.adds_leading_space and self._at_line_start:
            spelling = spelling.removeprefix(b" ")
        self._at_line_start = spelling.endswith(b"\n")
        return self._utf8.decode(spelling)

    def flush(self) -> str:
        return self._utf8.decode(b"", final=True)
