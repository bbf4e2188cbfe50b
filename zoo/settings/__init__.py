"""What a recipe is made of. Imports no Keras: models are built on demand."""

from zoo.settings.data import Data, Tokenizer
from zoo.settings.models import (
    CBOW,
    GRU,
    LSTM,
    MLP,
    RNN,
    ModelSettings,
    Mogrifier,
    NeuralSettings,
    NGram,
    Transformer,
)
from zoo.settings.recipe import Recipe, Target
from zoo.settings.train import Train

__all__ = [
    "CBOW",
    "GRU",
    "LSTM",
    "MLP",
    "RNN",
    "Data",
    "ModelSettings",
    "Mogrifier",
    "NGram",
    "NeuralSettings",
    "Recipe",
    "Target",
    "Tokenizer",
    "Train",
    "Transformer",
]
