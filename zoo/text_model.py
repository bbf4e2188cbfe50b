"""A model together with how its text is read and tokenized."""

import reprlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from numbers import Integral

from data_prep.errors import UserError
from data_prep.files.cleaning import END_BYTE, normalize
from data_prep.reading import Reading
from data_prep.tokenizers import Tokenizer
from data_prep.tokens import Stream, boundary_of, encode_stream
from zoo.contract import Predictor

_BYTES_AT_ONCE = 1 << 18  # of one line, given to the tokenizer


@dataclass(frozen=True)
class TextModel:
    predictor: Predictor
    tokenizer: Tokenizer
    reading: Reading
    # A cache for what other code works out about this model, each under a key of its own.
    kept: dict[object, object] = field(default_factory=dict, init=False, compare=False, repr=False)

    @property
    def boundary_id(self) -> int:
        return boundary_of(self.tokenizer, self.reading)

    def normalized(self, prompt: str) -> str:
        """The prompt, normalized as the training text was, but not trimmed."""
        return checked(prompt) if self.reading.exact else normalize(checked(prompt))

    def entry_bytes(self, text: str) -> bytes:
        """The bytes of one line or record, closed by the boundary."""
        entry = self.reading.entry_bytes(text)
        return entry[:-1] + END_BYTE if self.boundary_id == self.tokenizer.end_id else entry

    def stream(self, cleaned: bytes) -> Stream:
        chunks = (
            cleaned[at : at + _BYTES_AT_ONCE] for at in range(0, len(cleaned), _BYTES_AT_ONCE)
        )
        return encode_stream(chunks, self.tokenizer, self.reading)

    def continuing_stream(self, cleaned: bytes) -> Stream:
        """The tokens of a text that follows other text."""
        text = cleaned
        if self.tokenizer.adds_leading_space:  # it supplies the space between the two texts itself
            text = cleaned.removeprefix(b" ")
        return replace(self.stream(text), bytes=len(cleaned))

    def prompt_ids(self, prompt: str) -> list[int]:
        """The prompt's tokens, with the boundary before each document in it."""
        text = self.normalized(prompt)
        documents = text.split(self.reading.separator) if self.reading.separator else [text]
        return [i for part in documents for i in (self.boundary_id, *self.tokenizer.encode(part))]


def checked(text: object) -> str:
    """Returns the text, or refuses it if it is not a string of valid Unicode."""
    if not isinstance(text, str):
        given = f"the {type(text).__name__} {reprlib.repr(text)}"
        raise UserError(
            f"a text must be a string, and this is {given}: convert it, or leave it out"
        )
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise UserError(f"the text is not valid Unicode at character {error.start + 1}") from None
    return text


def check_texts(texts: object) -> None:
    """Refuse whatever is neither a text nor a collection of texts."""
    if hasattr(texts, "columns"):  # looping over it would give the columns' names
        raise UserError("this is a whole data frame: give the column that holds the text")
    if isinstance(texts, bytes) or not isinstance(texts, Iterable):
        checked(texts)


def check_count(count: object) -> None:
    if not isinstance(count, Integral) or count < 0:
        raise UserError(f"count cannot be {reprlib.repr(count)}: it should be a whole number")
