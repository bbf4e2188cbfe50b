"""Continuing a prompt, in the forms that a terminal wants."""

from collections.abc import Iterator

from zoo.api.model import TrainedModel
from zoo.inference import sampling, suggestions
from zoo.inference.sampling import Sampling

__all__ = ["Sampling", "likeliest", "pieces", "samples"]


def pieces(model: TrainedModel, prompt: str, how: Sampling) -> Iterator[str]:
    """The prompt, and then each piece of one continuation as it is drawn."""
    model.encode(prompt)  # refused, if it must be, before anything is given
    yield prompt
    yield from (piece for (piece,) in sampling.generate(model.text_model, prompt, how))


def samples(model: TrainedModel, prompt: str, how: Sampling) -> list[str]:
    return sampling.continuations(model.text_model, prompt, how)


def likeliest(
    model: TrainedModel, prompt: str, count: int, unit: str
) -> list[tuple[str, float, str]]:
    """Next words or tokens, each with its probability and what it replaces of the prompt."""
    find = suggestions.next_words if unit == "word" else sampling.next_tokens
    return find(model.text_model, prompt, count)
