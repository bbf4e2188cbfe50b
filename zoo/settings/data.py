"""Which text a recipe trains on, and how it becomes tokens."""

import os
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from data_prep.errors import UserError
from data_prep.files.formats import Format
from zoo.settings.base import Count, Settings

_CORPUS = "python-reference"


def _as_paths(value: object) -> object:
    if isinstance(value, str | os.PathLike):
        value = [value]
    if isinstance(value, list | tuple):
        return tuple(os.fspath(v) if isinstance(v, os.PathLike) else v for v in value)
    return value


Paths = Annotated[tuple[str, ...], BeforeValidator(_as_paths)]


class Data(Settings):
    """`text` if there is any, else the named `corpus`."""

    prefix = "data."

    # A run on its own text lists its corpus as None, and such a list must be accepted back.
    corpus: Annotated[str, BeforeValidator(lambda name: _CORPUS if name is None else name)] = (
        _CORPUS
    )
    text: Paths = ()
    valid: Paths = ()
    test: Paths = ()
    documents: Literal["auto", "stream", "lines", "records", "files", "marker"] = "auto"
    marker: Annotated[str, Field(min_length=1)] = "<|endoftext|>"
    format: Literal["auto", Format] = "auto"
    column: str | tuple[str, ...] | None = None
    header: bool | None = None
    encoding: str = "utf-8"
    exact: bool = False
    valid_fraction: Annotated[float, Field(gt=0, lt=1)] | None = None
    max_bytes: Count | None = None
    repeats: Literal["drop", "keep"] = "drop"  # copies of held-out text in the training text

    @field_validator("column", mode="before")
    @classmethod
    def _one_or_several(cls, column: object) -> object:
        """A column may be given by its number, and a list of one is that one."""
        given = column if isinstance(column, list | tuple) else [column]
        names = tuple(str(name) if isinstance(name, int) else name for name in given)
        return names if len(names) > 1 else next(iter(names), None)


class TokenizerSettings(Settings):
    """A tokenizer to learn from the training text, or an existing SentencePiece `file`."""

    prefix = "tokenizer."

    kind: Literal["bpe", "unigram", "word", "char", "byte"] = "bpe"
    vocab_size: Annotated[int, Field(ge=1, le=1_000_000)] | None = None
    file: str | None = None
    fold_case: bool = False
    split_punctuation: bool = False

    @model_validator(mode="after")
    def _check_folding(self) -> Self:
        if (self.fold_case or self.split_punctuation) and (self.kind != "word" or self.file):
            key = "fold_case" if self.fold_case else "split_punctuation"
            raise UserError(f"tokenizer.{key} is for words: add tokenizer.kind=word, or drop it")
        return self
