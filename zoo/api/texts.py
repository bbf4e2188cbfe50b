"""The text that Python code gives: paths, or strings in memory.

Strings are written to the cache, so that a run reads them as it would a file.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from data_prep import cache
from data_prep.errors import UserError
from zoo.api.opening import AnyPath, path_of
from zoo.evaluation.input_files import InputFiles
from zoo.text_model import check_texts, checked

_MANY_PATHS = 10


class Documents:
    """Strings that each stand alone, such as sentences or a column of a data frame."""

    def __init__(self, texts: Iterable[str]) -> None:
        check_texts(texts)
        self._texts = [checked(text) for text in ([texts] if isinstance(texts, str) else texts)]


AnyText = AnyPath | Documents | Sequence[AnyPath]


def text_overrides(**given: AnyText | None) -> dict[str, object]:
    """Returns the recipe's keys for the texts that were given, such as `data.valid` for `valid`."""
    return {f"data.{key}": _paths(text) for key, text in given.items() if text is not None}


def files_of(
    text: AnyText | None,
    encoding: str | None = None,
    column: str | int | Sequence[str | int] | None = None,
    format: str | None = None,
    header: bool | None = None,
) -> InputFiles:
    """Returns the files to score. Text in memory gets a file, and an iterator counts as a list."""
    names = []
    if text is not None:
        paths = _paths(list(text) if isinstance(text, Iterator) else text)
        several = paths if isinstance(paths, list | tuple) else [paths]
        names = [path_of(path, "a file") for path in several]
        if not names:
            raise UserError("the list of files is empty: name at least one")
    return InputFiles(names, encoding, column, format, header)


def _paths(text: AnyText) -> object:
    """Returns the path of a file that holds text in memory. Paths are returned as they are."""
    if isinstance(text, Documents):
        lines = (json.dumps({"text": one}, ensure_ascii=False) + "\n" for one in text._texts)
        return _stored("".join(lines), "in-memory.jsonl")
    if isinstance(text, str) and "\n" in text:  # which no path has
        return _stored(checked(text), "in-memory.txt")
    names = [*text] if isinstance(text, list | tuple) else []
    are_no_paths = len(names) >= _MANY_PATHS and not any(
        os.path.exists(str(n)) or "*" in str(n) for n in names
    )
    if are_no_paths or hasattr(text, "shape"):
        raise UserError(
            "these name no files: to train on the strings themselves, give zoo.Documents(strings)"
        )
    return text


def _stored(text: str, name: str) -> Path:
    content = text.encode()

    def fill(folder: Path) -> None:
        (folder / name).write_bytes(content)

    key = cache.key_of(name, hashlib.sha256(content).hexdigest())
    return cache.entry("texts", key, fill) / name
