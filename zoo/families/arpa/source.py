"""An ARPA file's model, parsed once into the cache, and its tokenizer."""

import functools
import json
from pathlib import Path
from typing import Any

import numpy as np

from data_prep import cache, folders
from data_prep.errors import UserError
from data_prep.tokenizers.base import END_NAME
from data_prep.tokenizers.words import Folding, WordTokenizer
from zoo.families.arpa import naming
from zoo.families.arpa.model import trie_of
from zoo.families.arpa.parsing import head_of, malformed, read_arpa

_VERSION = 1  # of the arrays in the cache


def digest_of(path: Path) -> str:
    if not path.is_file():
        raise UserError(f"there is no file {path}: name an ARPA file that exists")
    return _digest(path, path.stat().st_mtime_ns, path.stat().st_size)


def parsed(path: Path, revision: str | None) -> tuple[list[str], dict[str, np.ndarray]]:
    """The words by id, and the trie."""
    digest = digest_of(path)
    if revision not in (None, digest):
        raise UserError(f"{path} has changed since it was scored: put it back, or start a new run")
    return _parsed(path, digest)


def tokenizer_of(path: Path, words: list[str]) -> WordTokenizer:
    """A tokenizer that cuts a text into the file's words, and folds it if their run did."""
    try:
        facts = naming.noted_in(head_of(path)) or _saved_beside(path)
        folding = Folding(**facts.get("folding", {}))
    except (TypeError, ValueError):
        raise malformed(path, 1, "the note on its tokenizer is damaged: export it again") from None
    if facts.get("kind", "word") != "word" or naming.NULL_BYTE in words:
        remedy = "name its export's folder"
        if (path.parent / "export.json").exists():
            remedy += f", {path.parent}"
        raise UserError(
            f"the words of {path} are tokens, such as BPE pieces or characters, and the file lacks "
            f"their tokenizer: {remedy}"
        )
    unescaped = {naming.ESCAPED_UPPER_UNKNOWN: naming.UPPER_UNKNOWN}
    return WordTokenizer([unescaped.get(word, word) for word in words], folding)


def _saved_beside(path: Path) -> dict[str, Any]:
    """The tokenizer.json of the export that the file is part of, if it is part of one.

    Earlier exports have no note in the file, so only their folder can tell its tokenizer.
    """
    try:
        listed = json.loads((path.parent / "export.json").read_bytes())["files"][path.name]
        is_as_exported = listed == folders.checksum(path)
        return json.loads((path.parent / "tokenizer.json").read_bytes()) if is_as_exported else {}
    except (KeyError, OSError, TypeError, ValueError):
        return {}


@functools.cache
def _digest(path: Path, *_stamp: int) -> str:
    return cache.file_digest(path)


@functools.lru_cache(1)
def _parsed(path: Path, digest: str) -> tuple[list[str], dict[str, np.ndarray]]:
    @functools.cache
    def converted() -> dict[str, Any]:
        words, sections = read_arpa(path)
        # A word that is spelled like our boundary gets a space, so that it can never be typed.
        own = [f"{word} " if word == END_NAME else word for word in words[2:]]
        arrays: dict[str, Any] = trie_of(path, sections, len(words))
        arrays["words"] = np.frombuffer("\n".join([END_NAME, *own]).encode(), np.uint8)
        return arrays

    def fill(folder: Path) -> None:
        np.savez(folder / "trie.npz", **converted())

    try:
        folder = cache.entry("converted", cache.key_of("arpa", _VERSION, digest), fill)
        converted.cache_clear()
        with np.load(folder / "trie.npz", allow_pickle=False) as file:
            arrays = dict(file)
    except OSError:  # a cache that cannot be written only costs time
        arrays = converted()
    return arrays.pop("words").tobytes().decode().split("\n"), arrays
