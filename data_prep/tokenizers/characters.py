"""The character tokenizer, which spells unseen characters in bytes.

With no alphabet, it is the byte tokenizer.
"""

from collections.abc import Iterable

import numpy as np

from data_prep.errors import UserError
from data_prep.files.cleaning import END
from data_prep.tokenizers.base import Tokenizer

FIRST_CHARACTER_ID = 257  # after the 256 bytes, which include ASCII, and the end of a document


def character_counts(segments: Iterable[bytes]) -> np.ndarray:
    """How often each code point occurs."""
    return np.bincount(np.frombuffer(b"".join(segments).decode().encode("utf-32-le"), np.uint32))


class CharacterTokenizer(Tokenizer):
    end_id = 256
    newline_id = ord("\n")

    def __init__(self, alphabet: str, kind: str = "char") -> None:
        self.kind = kind
        self.alphabet = alphabet
        self.spellings = [*(bytes([b]) for b in range(256)), b"\n", *(c.encode() for c in alphabet)]
        self._ids = np.full(0x110000, -1, np.int32)
        self._ids[:128] = range(128)
        self._ids[[ord(c) for c in alphabet]] = range(FIRST_CHARACTER_ID, self.vocab_size)
        self._ids[ord(END)] = self.end_id

    @classmethod
    def train(cls, segments: Iterable[bytes], vocab_size: int | None) -> "CharacterTokenizer":
        alphabet = "".join(map(chr, np.flatnonzero(character_counts(segments)[128:]) + 128))
        if vocab_size and vocab_size < FIRST_CHARACTER_ID + len(alphabet):
            raise too_small(vocab_size, FIRST_CHARACTER_ID + len(alphabet))
        return cls(alphabet)

    def encode_block(self, block: bytes) -> tuple[np.ndarray, int]:
        byte_ids = np.frombuffer(block, np.uint8).astype(np.int32)
        is_first_byte = byte_ids & 0xC0 != 0x80
        text = block.decode("utf-8", "surrogateescape")
        code_points = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
        # For each byte, the id of the character that it is part of; -1 if that has none.
        character_ids = self._ids[code_points][np.cumsum(is_first_byte) - 1]
        is_unseen = character_ids < 0
        ids = np.where(is_unseen, byte_ids, character_ids)
        return ids[is_first_byte | is_unseen], 0

    def _saved_fields(self) -> dict[str, object]:
        return {"alphabet": self.alphabet}


class VocabularyTooSmall(UserError):
    least = 0


def too_small(asked: int, needed: int) -> VocabularyTooSmall:
    error = VocabularyTooSmall(
        f"tokenizer.vocab_size={asked} is smaller than this text's alphabet: with the 256 bytes "
        f"it needs at least {needed}; raise it, or set it to none to have it chosen"
    )
    error.least = needed
    return error
