"""Train, compare and export language models. docs/python.md describes what is public."""

import importlib
from typing import TYPE_CHECKING, Any

from data_prep.errors import UserError
from zoo.settings import (
    CBOW,
    GRU,
    LSTM,
    MLP,
    RNN,
    Data,
    Mogrifier,
    NeuralSettings,
    NGram,
    Recipe,
    Target,
    Tokenizer,
    Train,
    Transformer,
)

if TYPE_CHECKING:
    from zoo.api import TrainedModel, load, recipe, resume, run
    from zoo.models.language_model import LanguageModel
    from zoo.serving.exports.wrapped_keras import LanguageModelLayer

__all__ = [
    "CBOW",
    "GRU",
    "LSTM",
    "MLP",
    "RNN",
    "Data",
    "LanguageModel",
    "LanguageModelLayer",
    "Mogrifier",
    "NGram",
    "NeuralSettings",
    "Recipe",
    "Target",
    "Tokenizer",
    "Train",
    "TrainedModel",
    "Transformer",
    "UserError",
    "load",
    "recipe",
    "resume",
    "run",
]
_KERAS_CLASSES = {
    "LanguageModel": "zoo.models.language_model",
    "LanguageModelLayer": "zoo.serving.exports.wrapped_keras",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `import zoo` is instant and leaves the backend undecided.
    if name in _KERAS_CLASSES:
        importlib.import_module("zoo.backend").start()
        return getattr(importlib.import_module(_KERAS_CLASSES[name]), name)
    if name in __all__:
        return getattr(importlib.import_module("zoo.api"), name)
    raise AttributeError(f"module 'zoo' has no attribute {name!r}")
