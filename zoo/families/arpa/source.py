"""An ARPA file, parsed once into the cache."""

import functools
from pathlib import Path
from typing import Any

import numpy as np

from data_prep import cache
from data_prep.errors import UserError
from data_prep.tokenizers.base import END_NAME
from zoo.families.arpa.model import trie_of
from zoo.families.arpa.parsing import read_arpa

_VERSION = 1  # of the arrays in the cache


def digest_of(path: Path) -> str:
    if not path.is_file():
        raise UserError(f"there is no file {path}: name an ARPA file that exists")
    return _digest(path, path.stat().st_mtime_ns, path.stat().st_size)


def parsed(path: Path, revision: str | None) -> tuple[list[str], dict[str, np.ndarray]]:
    """The words by id, and the trie."""
    if revision not in (None, digest := digest_of(path)):
        raise UserError(f"{path} has changed since it was scored: put it back, or start a new run")
    return _parsed(path, digest)


@functools.cache
def _digest(path: Path, *_stamp: int) -> str:
    return cache.file_digest(path)


@functools.lru_cache(1)
def _parsed(path: Path, digest: str) -> tuple[list[str], dict[str, np.ndarray]]:
    def fill(folder: Path) -> None:
        words, sections = read_arpa(path)
        # A word that is spelled like our boundary can then never be typed.
        own = [word + " " * (word == END_NAME) for word in words[2:]]
        arrays: dict[str, Any] = trie_of(path, sections, len(words))
        arrays["words"] = np.frombuffer("\n".join([END_NAME, *own]).encode(), np.uint8)
        np.savez(folder / "trie.npz", **arrays)

    folder = cache.entry("converted", cache.key_of("arpa", _VERSION, digest), fill)
    with np.load(folder / "trie.npz", allow_pickle=False) as file:
        arrays = dict(file)
    return arrays.pop("words").tobytes().decode().split("\n"), arrays
