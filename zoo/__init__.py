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
    NeuralSettings,
    NGram,
    Recipe,
    Target,
    Tokenizer,
    Train,
)

if TYPE_CHECKING:
    from zoo.api import TrainedModel, load, recipe, resume, run
    from zoo.models.language_model import LanguageModel

__all__ = [
    "CBOW",
    "GRU",
    "LSTM",
    "MLP",
    "RNN",
    "Data",
    "LanguageModel",
    "NGram",
    "NeuralSettings",
    "Recipe",
    "Target",
    "Tokenizer",
    "Train",
    "TrainedModel",
    "UserError",
    "load",
    "recipe",
    "resume",
    "run",
]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `import zoo` is instant and leaves the backend undecided.
    if name == "LanguageModel":
        importlib.import_module("zoo.backend").start()
        return importlib.import_module("zoo.models.language_model").LanguageModel
    if name in __all__:
        return getattr(importlib.import_module("zoo.api"), name)
    raise AttributeError(f"module 'zoo' has no attribute {name!r}")
