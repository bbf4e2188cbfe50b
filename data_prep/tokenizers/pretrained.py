"""A pretrained model's own tokenizer, in the format of Hugging Face's `tokenizers`."""

import json
import re
from collections.abc import Iterable, Iterator

import numpy as np

from data_prep.errors import UserError
from data_prep.files.cleaning import END_BYTE
from data_prep.segments import character_start
from data_prep.tokenizers.base import Tokenizer

NEEDS_EXTRA = "a pretrained model needs an extra: run `pip install '.[pretrained]'`"
_BLOCK_BYTES = 1 << 20
# Text is cut where any such tokenizer would: after a document, or else before a lone space.
_LAST_CUT = re.compile(rb"(?s).*(?:%b|[!-~\x80-\xff](?= [!-~\xc3-\xf4]))" % END_BYTE)
# Byte-level BPE writes each byte as a visible character: itself, or else the next from U+0100 on.
_VISIBLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTE_OF = {256 + n: byte for n, byte in enumerate(b for b in range(256) if b not in _VISIBLE)}


class PretrainedTokenizer(Tokenizer):
    kind = "pretrained"
    only_spaces_end_words = True  # as in the published surprisals of these models

    def __init__(self, definition: dict[str, object], end_id: int, vocab_size: int) -> None:
        """`vocab_size` is the model's number of logits, which may exceed its number of tokens."""
        try:
            import tokenizers
        except ImportError:
            raise UserError(NEEDS_EXTRA) from None
        self._definition = definition | {"padding": None, "truncation": None}
        self._theirs = theirs = tokenizers.Tokenizer.from_str(json.dumps(self._definition))
        theirs.encode_special_tokens = True  # so that <|endoftext|> in a text is only text
        self._is_byte_level = "ByteLevel" in json.dumps(definition["decoder"])
        self._added = theirs.get_added_tokens_decoder()
        self.spellings = [self._spell(i) for i in range(vocab_size)]
        self.spellings[end_id] = b"\n"
        self.end_id = self.newline_id = end_id  # which makes it the boundary of a stream too
        self.adds_leading_space = self.spellings[self._ids_of(["a"])[0][0]].startswith(b" ")

    def blocks(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Yield blocks of the text. Tokens may span line ends, so the text is not cut at those."""
        rest = b""
        for chunk in chunks:
            rest += chunk
            while len(rest) > _BLOCK_BYTES:
                cut = _LAST_CUT.match(rest, 0, _BLOCK_BYTES)
                end = cut.end() if cut else character_start(rest, _BLOCK_BYTES)
                yield rest[:end]
                rest = rest[end:]
        if rest:
            yield rest

    def encode_block(self, block: bytes) -> tuple[np.ndarray, int]:
        documents = block.split(END_BYTE)
        encoded = self._ids_of([document.decode() for document in documents])
        added_space = b" " if self.adds_leading_space else b""
        ids: list[int] = []
        lost = 0
        for document, document_ids in zip(documents, encoded, strict=True):
            spelled = b"".join([self.spellings[i] for i in document_ids])
            if spelled not in (document, added_space + document):
                lost += 1
            ids += [*document_ids, self.end_id]
        return np.array(ids[:-1], np.int32), lost

    def _ids_of(self, texts: list[str]) -> list[list[int]]:
        return [one.ids for one in self._theirs.encode_batch(texts, add_special_tokens=False)]

    def _spell(self, token_id: int) -> bytes:
        piece: str = self._theirs.id_to_token(token_id) or ""
        if token_id in self._added:
            return piece.encode()
        if self._is_byte_level:
            return piece.translate(_BYTE_OF).encode("latin-1", "replace")
        if re.fullmatch("<0x[0-9A-F]{2}>", piece):
            return bytes.fromhex(piece[3:5])
        return piece.replace("\u2581", " ").encode()

    def _saved_fields(self) -> dict[str, object]:
        sizes = {"end_id": self.end_id, "vocab_size": self.vocab_size}
        return {**sizes, "definition": self._definition}
