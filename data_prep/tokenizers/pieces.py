"""SentencePiece: our lossless BPE and unigram models, or a user's own file."""

import io
import itertools
import math
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Self

import numpy as np
import sentencepiece

from data_prep.errors import UserError
from data_prep.files.cleaning import END_BYTE
from data_prep.machine import resource_limits
from data_prep.segments import MAX_SEGMENT_BYTES, cut_line, lines_of
from data_prep.tokenizers.base import Tokenizer
from data_prep.tokenizers.characters import character_counts, too_small

FOREIGN = "sentencepiece"  # the kind of a model that was not trained here
SPACE_MARK = "\u2581".encode()
_COVERAGE = 0.9995  # rarer characters are spelled in bytes
_RESERVED = 259  # the bytes, <unk>, the end of a document and the newline
_FEWEST_DEFAULT_MERGES = 512


class PieceTokenizer(Tokenizer):
    def __init__(self, model: bytes, kind: str) -> None:
        self.kind = kind
        self._model = model
        self._processor = processor = sentencepiece.SentencePieceProcessor(model_proto=model)
        self.spellings = [self._spell(i) for i in range(processor.vocab_size())]
        self.unknown_id = processor.unk_id()
        self.end_id = processor.eos_id()
        if self.end_id < 0:
            self.end_id = len(self.spellings)
            self.spellings.append(b"")
        self.spellings[self.end_id] = b"\n"
        newlines = (processor.piece_to_id(piece) for piece in ("\n", "<0x0A>"))
        self.newline_id = next((i for i in newlines if i != self.unknown_id), self.end_id)
        self._spelled_twice = {s for s, count in Counter(self.spellings).items() if count > 1}
        self.adds_leading_space = processor.encode("a", return_type=str)[0].startswith("\u2581")
        self._space_mark_ids = [self.byte_ids()[byte] for byte in SPACE_MARK]

    @classmethod
    def train(
        cls, segments: Iterable[bytes], vocab_size: int | None, kind: str, at_least: int = 0
    ) -> Self:
        sample = list(segments)
        if not any(segment.strip() for segment in sample):
            raise UserError("the training text is all white space: give a file with text in it")
        size = vocab_size or max(_default_size(sample), at_least)
        model = io.BytesIO()
        try:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=iter(sample),
                model_writer=model,
                model_type=kind,
                vocab_size=size,
                character_coverage=_COVERAGE,
                # The library's defaults rewrite the text, which would void bits per byte.
                normalization_rule_name="identity",
                remove_extra_whitespaces=False,
                add_dummy_prefix=False,
                byte_fallback=True,
                allow_whitespace_only_pieces=True,
                user_defined_symbols=["\n"],
                hard_vocab_limit=False,
                max_sentence_length=2 * MAX_SEGMENT_BYTES,
                bos_id=-1,
                num_threads=4,  # fixed, because a unigram model depends on it
                minloglevel=3,
            )
        except (RuntimeError, ValueError) as error:
            needed = re.search(r"required_chars\. \d+ vs (\d+)", str(error))
            least = int(needed[1]) if needed else _RESERVED + _alphabet_size(sample)
            if needed or size < least:
                raise too_small(size, least) from None
            raise UserError(
                f"SentencePiece cannot learn from this text ({error}): try tokenizer.kind=char"
            ) from None
        return cls(model.getvalue(), kind)

    @classmethod
    def from_file(cls, path: Path, kind: str = FOREIGN) -> Self:
        try:
            return cls(path.read_bytes() or b"empty", kind)
        except (RuntimeError, ValueError):
            raise UserError(f"{path} is not a SentencePiece model: name its .model file") from None

    def encode_block(self, block: bytes) -> tuple[np.ndarray, int]:
        segments = lines_of(block)
        data = np.frombuffer(block, np.uint8)
        breaks = data[(data == ord("\n")) | (data == END_BYTE[0])]
        # One id stands between each segment and the next; -1 stands for none.
        joints = np.append(np.where(breaks == END_BYTE[0], self.end_id, self.newline_id), -1)
        if SPACE_MARK in block or max(map(len, segments)) > MAX_SEGMENT_BYTES:
            segments, joints = self._cut_further(segments, joints.tolist())
        if len(segments) > 64:
            encoded = self._processor.encode(segments, num_threads=resource_limits().cores)
        else:  # a list starts a thread, which takes longer than a few lines do
            encoded = [self._processor.encode(segment) for segment in segments]
        lengths = np.fromiter(map(len, encoded), np.int64, len(encoded))
        ids = np.fromiter(itertools.chain.from_iterable(encoded), np.int32, lengths.sum())
        ids = np.insert(ids, np.cumsum(lengths), joints)
        lost = self._count_lost(segments, encoded) if self.kind == FOREIGN else 0
        return ids[ids >= 0], lost

    def label(self, token_id: int) -> str:
        # A character that has a piece of its own is never spelled by its byte.
        is_twin = self.spellings[token_id] in self._spelled_twice and token_id != self.end_id
        if is_twin and self._processor.is_byte(token_id):
            return str(self._processor.id_to_piece(token_id))
        return super().label(token_id)

    def byte_ids(self) -> list[int]:
        return [self._processor.piece_to_id(f"<0x{byte:02X}>") for byte in range(256)]

    def scores(self) -> dict[int, float]:
        """Return SentencePiece's score of each piece that was learnt, by id."""
        reserved = {self.unknown_id, self.end_id, self.newline_id, *self.byte_ids()}
        return {
            i: self._processor.get_score(i) for i in range(self.vocab_size) if i not in reserved
        }

    def save(self, folder: Path) -> None:
        super().save(folder)
        (folder / "tokenizer.model").write_bytes(self._model)

    def _cut_further(self, lines: list[bytes], ends: list[int]) -> tuple[list[bytes], np.ndarray]:
        """Cut lines that are too long or hold U+2581. Return the segments and the ids between."""
        segments: list[bytes] = []
        joints: list[int] = []
        for line, ending in zip(lines, ends, strict=True):
            for piece in cut_line(line):
                # A literal U+2581 would come back as a space, so it is spelled in bytes.
                *before_marks, last = piece.split(SPACE_MARK)
                for part in before_marks:
                    segments += (part, b"", b"")
                    joints += self._space_mark_ids
                segments.append(last)
                joints.append(-1)
            joints[-1] = ending
        return segments, np.array(joints)

    def _count_lost(self, segments: list[bytes], encoded: list[list[int]]) -> int:
        lost = 0
        for segment, ids in zip(segments, encoded, strict=True):
            decoded = self._processor.decode(ids) if ids else ""
            if segment and decoded.encode() != segment:
                lost += max(ids.count(self._processor.unk_id()), 1)
        return lost

    def _spell(self, token_id: int) -> bytes:
        piece: str = self._processor.id_to_piece(token_id)
        if self._processor.is_byte(token_id):
            return bytes([int(piece[3:5], 16)])
        return piece.encode().replace(SPACE_MARK, b" ")


def _alphabet_size(sample: list[bytes]) -> int:
    covered = np.cumsum(np.sort(character_counts(sample))[::-1])
    return int(np.searchsorted(covered, _COVERAGE * covered[-1])) + 1


def _default_size(sample: list[bytes]) -> int:
    """Return 1,024 for a small alphabet, and as much more as a large one needs."""
    needed = _RESERVED + _alphabet_size(sample) + _FEWEST_DEFAULT_MERGES
    return math.ceil(needed / 256) * 256
