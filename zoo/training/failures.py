"""Ways in which training ends early, and what to tell the user about them."""

from collections.abc import Iterable

import numpy as np

from data_prep.errors import UserError
from zoo.families.base.settings import NeuralSettings
from zoo.machine.system import memory_limit
from zoo.settings import Train

_HOW_TO_USE_LESS = (
    "raise train.accumulate, or lower train.batch_size, train.window, the model's sizes or "
    "tokenizer.vocab_size"
)

HOPELESS_LOSS = 700  # nats a token, past which perplexity is no longer a number


class Diverged(Exception):
    """Raised with the step by which the loss or the weights were past saving."""

    def explained(self, model: NeuralSettings, train: Train) -> str:
        cause = f"train.learning_rate={train.learning_rate:g} is likely too high"
        if not train.clipnorm:
            cause += ", or the gradient exploded without clipping (set train.clipnorm=1)"
        if hint := model.divergence_hint():
            cause += f"; {hint}"
        return f"training diverged by step {self.args[0]:,}: {cause}"


class Stopped(KeyboardInterrupt):
    """A signal ended training, and everything up to it is saved."""


def check_finite(arrays: Iterable[np.ndarray], step: int) -> None:
    if not all(np.isfinite(array).all() for array in arrays):
        raise Diverged(step)


def out_of_memory(error: BaseException) -> UserError | None:
    """An error for the user if this is any library's way to say "out of memory", or else None."""
    said = f"{type(error).__name__} {error}".lower().replace("_", "")
    signs = ("memoryerror", "resourceexhausted", "out of memory", "badalloc")
    if any(sign in said for sign in signs):
        return UserError(f"out of memory: {_HOW_TO_USE_LESS}")
    return None


def training_memory(model: NeuralSettings, train: Train, vocab_size: int, on_gpu: bool) -> int:
    """About how many bytes of the host's memory training takes."""
    parameters = sum(model.parameters_by_layer(vocab_size).values())
    per_token = 2 * vocab_size + model.floats_per_token(train.window)
    # Weights, gradients, Adam's two moments, and a copy while saving. A GPU reports its own limit.
    copies = 3 if train.optimizer == "sgd" else 7
    activations = 0 if on_gpu else train.batch_size // train.accumulate * train.window * per_token
    return 4 * (copies * parameters + activations)


def check_memory(model: NeuralSettings, train: Train, vocab_size: int, on_gpu: bool) -> None:
    """Refuse a model that cannot fit, before the system kills the process without a word."""
    parameters = sum(model.parameters_by_layer(vocab_size).values())
    needed = training_memory(model, train, vocab_size, on_gpu)
    available = memory_limit()
    if needed > available:
        raise UserError(
            f"training {parameters:,} parameters on {train.batch_size} x {train.window} tokens "
            f"needs about {needed / 2**30:,.0f} GB of memory, and there are "
            f"{available / 2**30:.0f}: {_HOW_TO_USE_LESS}"
        )
