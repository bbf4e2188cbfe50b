"""`zoo eval --typing`: how many keystrokes a model's suggestions would save on a text."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from data_prep.errors import UserError
from data_prep.files.cleaning import END_BYTE
from data_prep.progress import Progress
from zoo.api.evaluating import chosen_split, save_figures, tell_caveats, trained_share
from zoo.evaluation import methods
from zoo.evaluation.input_files import InputFiles
from zoo.inference.keyboard.keyboard import Keyboard
from zoo.inference.keyboard.replay import OFFERED, Typing, replay
from zoo.settings import Data
from zoo.store.model_source import ModelSource
from zoo.store.run_text import prepare_again

_MOST_BYTES = 200_000  # of the text's start, from which the words to type are taken


@dataclass(frozen=True)
class TypingEvaluation:
    name: str
    text: str
    split: str | None  # if there were no files
    typing: Typing

    def as_json(self) -> dict[str, object]:
        counts = {key: getattr(self.typing, key) for key in ("words", "keys", "keys_used")}
        return {"name": self.name, "text": self.text, **counts, **self.typing.figures()}


def evaluate(
    source: ModelSource,
    load_keyboard: Callable[[], Keyboard],
    files: InputFiles,
    split: str | None,
    progress: Progress,
) -> TypingEvaluation:
    split = chosen_split(source, files, split)
    if split:
        text = held_out_text(source, split, progress)
    else:
        text = files.first_bytes(source.card.reading, _MOST_BYTES)
    documents = [part.decode(errors="ignore") for part in text.split(END_BYTE)]
    keyboard = load_keyboard()
    name = split or ", ".join(files.names)

    def suggest(typed: str) -> list[str]:
        return [one.word for one in keyboard.suggest(typed, OFFERED)]

    typing = replay(suggest, documents, progress)
    if not typing.words:
        raise UserError(f"{name} has no words to type: give a file with text in it")
    share = None
    if not split:
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "text")
            copy.write_bytes(text)
            share = trained_share([source], copy, progress)
    tell_caveats(source, files, split, share, progress)
    return TypingEvaluation(source.name, name, split, typing)


def save_with_run(source: ModelSource, evaluation: TypingEvaluation, offline: bool) -> None:
    if evaluation.split:
        save_figures(source, evaluation.typing.figures(f"typing/{evaluation.split}/"), offline)


def held_out_text(source: ModelSource, split: str, progress: Progress) -> bytes:
    """Returns the start of a split as it was written.

    Only some tokenizers can give that back from the tokens. For the rest, the text is read again.
    """
    stream = methods.held_out(source, split, progress)
    tokenizer = source.tokenizer
    if tokenizer.adds_leading_space or stream.lost:
        prepared = prepare_again(source, Data.among(source.record.settings), progress)
        with prepared.text.path(split).open("rb") as file:
            return file.read(_MOST_BYTES)
    spellings = [*tokenizer.spellings]
    spellings[tokenizer.end_id] = END_BYTE
    return b"".join(spellings[i] for i in stream.ids[1:_MOST_BYTES].tolist())[:_MOST_BYTES]
