"""A model together with how its text is read and tokenized."""

import reprlib
from dataclasses import dataclass
from numbers import Integral

from data_prep.cleaning import END_BYTE, normalize
from data_prep.errors import UserError
from data_prep.reading import Reading
from data_prep.tokenizers import Tokenizer
from data_prep.tokens import boundary_of
from zoo.contract import Predictor


@dataclass(frozen=True)
class TextModel:
    predictor: Predictor
    tokenizer: Tokenizer
    reading: Reading

    @property
    def boundary_id(self) -> int:
        return boundary_of(self.tokenizer, self.reading)

    def normalized(self, prompt: str) -> str:
        """As the training text was, but not trimmed."""
        return checked(prompt) if self.reading.exact else normalize(checked(prompt))

    def entry_bytes(self, text: str) -> bytes:
        """One line or record, closed by the boundary."""
        entry = self.reading.entry_bytes(text)
        return entry[:-1] + END_BYTE if self.boundary_id == self.tokenizer.end_id else entry

    def prompt_ids(self, prompt: str) -> list[int]:
        """The boundary, then the prompt."""
        text = self.normalized(prompt)
        documents = text.split(self.reading.separator) if self.reading.separator else [text]
        return [i for part in documents for i in (self.boundary_id, *self.tokenizer.encode(part))]


def checked(text: object) -> str:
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


def check_count(count: object) -> None:
    if not isinstance(count, Integral) or count < 0:
        raise UserError(f"count cannot be {reprlib.repr(count)}: it should be a whole number")
