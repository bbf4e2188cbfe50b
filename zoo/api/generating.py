"""`zoo generate`: continuing a prompt, or suggesting what comes next."""

from collections.abc import Iterator

from zoo.api.opening import open_on_backend, quickest_model
from zoo.inference.keyboard.keyboard import Keyboard
from zoo.inference.keyboard.lexicon import Lexicon
from zoo.inference.sampling import Sampling, continuations, generate, next_tokens
from zoo.store.model_source import ModelSource
from zoo.text_model import TextModel

__all__ = ["Sampling", "continuations", "next_tokens"]
__all__ += ["keyboard_of", "open_keyboard", "open_text_model", "stream_text"]


def open_text_model(run: str, backend: str | None) -> TextModel:
    return quickest_model(open_on_backend(run, backend), backend)


def open_keyboard(run: str, backend: str | None) -> Keyboard:
    return keyboard_of(open_on_backend(run, backend), backend)


def keyboard_of(source: ModelSource, backend: str | None) -> Keyboard:
    return Keyboard(quickest_model(source, backend), Lexicon(source.tokenizer, source.words))


def stream_text(model: TextModel, prompt: str, sampling: Sampling) -> Iterator[str]:
    """Yields the prompt, and then each piece of one continuation as it is drawn."""
    model.prompt_ids(prompt)  # so that a bad prompt is refused before it is printed
    yield prompt
    yield from (piece for (piece,) in generate(model, prompt, sampling))
