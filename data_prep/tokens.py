"""The second stage of preparing: cleaned text as memory-mapped token streams."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from data_prep import cache
from data_prep.errors import UserError
from data_prep.prepared_text import Text
from data_prep.progress import Progress
from data_prep.reading import Reading
from data_prep.segments import file_chunks
from data_prep.tokenizers import Tokenizer, load_tokenizer, train_tokenizer
from data_prep.tokenizers.pieces import PieceTokenizer
from data_prep.tokenizers.words import NO_FOLDING, Folding


@dataclass(frozen=True)
class Stream:
    """A text's tokens. `ids[0]` is the boundary that the first one is predicted from."""

    ids: np.ndarray
    bytes: int
    lost: int  # tokens that do not give their text back
    folded: bool = False  # as in `Tokenizer.folds`

    @property
    def tokens(self) -> int:
        return len(self.ids) - 1


@dataclass(frozen=True)
class Prepared:
    """A cleaned text with its tokenizer, and the token stream of each split."""

    folder: Path
    text: Text
    tokenizer: Tokenizer
    streams: dict[str, Stream]

    @property
    def boundary_id(self) -> int:
        return boundary_of(self.tokenizer, self.text.reading)

    @classmethod
    def open(cls, folder: Path, text: Text) -> "Prepared":
        tokenizer = load_tokenizer(folder)
        lost = json.loads((folder / "tokens.json").read_bytes())["lost"]
        streams = {}
        for split, size in text.splits.items():
            ids = np.memmap(folder / f"{split}.bin", id_type(tokenizer), "r")
            streams[split] = Stream(ids, size.bytes, lost[split], tokenizer.folds)
            if not streams[split].tokens:
                raise UserError(f"the {split} text has no tokens: give a file with text in it")
        return cls(folder, text, tokenizer, streams)


def boundary_of(tokenizer: Tokenizer, reading: Reading) -> int:
    return tokenizer.newline_id if reading.documents == "stream" else tokenizer.end_id


def id_type(tokenizer: Tokenizer) -> str:
    return "<u2" if tokenizer.vocab_size <= 1 << 16 else "<u4"


def tokenizer_digest(folder: Path) -> str:
    return cache.key_of([cache.file_digest(file) for file in sorted(folder.glob("tokenizer.*"))])


def prepare_tokens(
    text: Text,
    kind: str,
    vocab_size: int | None,
    existing: Path | None,
    progress: Progress,
    at_least: int = 0,
    folding: Folding = NO_FOLDING,
) -> Prepared:
    """Tokenize with a new tokenizer, or with `existing`: a saved one's folder or a model file.

    `at_least` raises the default size of a SentencePiece vocabulary.
    """
    if existing is None:
        settings: list[object] = [kind, vocab_size, 0 if vocab_size else at_least]
        if any(folding):
            settings.append(folding)
        identity: object = settings
    elif existing.is_dir():
        identity = tokenizer_digest(existing)
    elif existing.is_file():
        identity = cache.file_digest(existing)
    else:
        raise UserError(f"no tokenizer at {existing}: name a SentencePiece .model file")

    def fill(folder: Path) -> None:
        if existing is None:
            progress.advance("learning tokens", 0, 1)
            tokenizer = train_tokenizer(text, kind, vocab_size, at_least, folding)
        elif existing.is_dir():
            tokenizer = load_tokenizer(existing)
        else:
            tokenizer = PieceTokenizer.from_file(existing)
        tokenizer.save(folder)
        lost = {s: _write(folder / f"{s}.bin", text, s, tokenizer, progress) for s in text.splits}
        (folder / "tokens.json").write_text(json.dumps({"lost": lost}))

    key = cache.key_of(text.digests, text.reading.documents == "stream", identity)
    return Prepared.open(cache.entry("tokens", key, fill), text)


def encode_stream(chunks: Iterable[bytes], tokenizer: Tokenizer, reading: Reading) -> Stream:
    """Tokenize cleaned text into a stream that is held in memory."""
    ids, sizes, lost = zip(*_encoded(chunks, tokenizer, reading), strict=True)
    return Stream(np.concatenate(ids), sum(sizes), sum(lost), tokenizer.folds)


def _encoded(
    chunks: Iterable[bytes], tokenizer: Tokenizer, reading: Reading
) -> Iterator[tuple[np.ndarray, int, int]]:
    """Yield the boundary and then each block: its ids, its size, and how many ids lose text."""
    yield np.array([boundary_of(tokenizer, reading)], id_type(tokenizer)), 0, 0
    for block in tokenizer.blocks(chunks):
        ids, lost = tokenizer.encode_block(block)
        yield ids.astype(id_type(tokenizer)), len(block), lost


def _write(out: Path, text: Text, split: str, tokenizer: Tokenizer, progress: Progress) -> int:
    """Write one split's ids to `out`, and return how many of them lose text."""
    done = lost = 0
    with out.open("wb") as file:
        for ids, size, unknown in _encoded(file_chunks(text.path(split)), tokenizer, text.reading):
            file.write(ids.tobytes())
            done += size
            lost += unknown
            progress.advance("tokenizing", done, text.splits[split].bytes)
    return lost
