"""Training and loading tokenizers of every kind."""

import json
from pathlib import Path

from data_prep.prepared_text import Text
from data_prep.segments import file_chunks, sample
from data_prep.tokenizers.base import StreamDecoder, Tokenizer
from data_prep.tokenizers.characters import FIRST_CHARACTER_ID, CharacterTokenizer, too_small
from data_prep.tokenizers.pieces import PieceTokenizer
from data_prep.tokenizers.pretrained import PretrainedTokenizer
from data_prep.tokenizers.words import NO_FOLDING, Folding, WordTokenizer

__all__ = ["StreamDecoder", "Tokenizer", "load_tokenizer", "train_tokenizer"]

_SAMPLE_BYTES = 8 << 20
_MOST_SAMPLE_BYTES = 32 << 20  # for words and large vocabularies, which need rare words


def train_tokenizer(
    text: Text, kind: str, vocab_size: int | None, at_least: int = 0, folding: Folding = NO_FOLDING
) -> Tokenizer:
    """Learn from a bounded sample of the training split, and from nothing else."""
    train = text.path("train")
    if kind == "byte":
        if vocab_size and vocab_size < FIRST_CHARACTER_ID:
            raise too_small(vocab_size, FIRST_CHARACTER_ID)
        return CharacterTokenizer("", kind)
    if kind == "char":
        return CharacterTokenizer.train(sample(train, _SAMPLE_BYTES), vocab_size)
    if kind == "word":
        newline = text.reading.documents != "stream" and any(b"\n" in c for c in file_chunks(train))
        return WordTokenizer.train(sample(train, _MOST_SAMPLE_BYTES), vocab_size, newline, folding)
    is_large = vocab_size is not None and vocab_size > 32_768
    limit = _MOST_SAMPLE_BYTES if is_large else _SAMPLE_BYTES
    return PieceTokenizer.train(sample(train, limit), vocab_size, kind, at_least)


def load_tokenizer(folder: Path) -> Tokenizer:
    saved = json.loads((folder / "tokenizer.json").read_bytes())
    if saved["kind"] == "word":
        return WordTokenizer(saved["words"], Folding(**saved.get("folding", {})))
    if saved["kind"] in ("char", "byte"):
        return CharacterTokenizer(saved["alphabet"], saved["kind"])
    if saved["kind"] == PretrainedTokenizer.kind:
        return PretrainedTokenizer(saved["definition"], saved["end_id"], saved["vocab_size"])
    return PieceTokenizer.from_file(folder / "tokenizer.model", saved["kind"])
