"""Continuing a prompt, in the forms that a terminal wants."""

from collections.abc import Iterator

from zoo.api.opening import answering_model, open_on
from zoo.inference.keyboard.keyboard import Keyboard
from zoo.inference.keyboard.lexicon import Lexicon
from zoo.inference.sampling import Sampling, continuations, generate, next_tokens
from zoo.store.model_source import ModelSource
from zoo.text_model import TextModel

__all__ = ["Sampling", "continuations", "next_tokens", "open_keyboard", "open_writer", "pieces"]


def open_writer(run: str, backend: str | None) -> TextModel:
    return answering_model(open_on(run, backend), backend)


def open_keyboard(run: str, backend: str | None) -> Keyboard:
    return keyboard_of(open_on(run, backend), backend)


def keyboard_of(source: ModelSource, backend: str | None) -> Keyboard:
    return Keyboard(answering_model(source, backend), Lexicon(source.tokenizer, source.words))


def pieces(model: TextModel, prompt: str, sampling: Sampling) -> Iterator[str]:
    """The prompt, and then each piece of one continuation as it is drawn."""
    model.prompt_ids(prompt)  # refused, if it must be, before anything is given
    yield prompt
    yield from (piece for (piece,) in generate(model, prompt, sampling))
