"""Train, compare and export language models. docs/python.md describes what is public."""

import importlib
from typing import TYPE_CHECKING, Any

from data_prep.errors import UserError
from zoo.families.arpa.settings import ARPA as ARPA
from zoo.families.base.cell import Recurrent
from zoo.families.base.settings import NeuralSettings
from zoo.families.cbow.settings import CBOW as CBOW
from zoo.families.deltanet.settings import DeltaNet as DeltaNet
from zoo.families.gru.cell import GRU as GRU
from zoo.families.lstm.cell import LSTM as LSTM
from zoo.families.mamba2.settings import Mamba2 as Mamba2
from zoo.families.mingru.settings import MinGRU as MinGRU
from zoo.families.mixture.settings import Mixture as Mixture
from zoo.families.mlp.settings import MLP as MLP
from zoo.families.mogrifier.settings import Mogrifier as Mogrifier
from zoo.families.ngram.settings import NGram as NGram
from zoo.families.pretrained.settings import Pretrained as Pretrained
from zoo.families.rnn.cell import RNN as RNN
from zoo.families.transformer.settings import Transformer as Transformer
from zoo.families.xlstm.settings import XLSTM as XLSTM
from zoo.settings import Data, Recipe, Target, Train
from zoo.settings import TokenizerSettings as Tokenizer
from zoo.settings.model import built_in_families

if TYPE_CHECKING:
    from zoo.api.comparing import compare, runs
    from zoo.api.model import TrainedModel, load
    from zoo.api.racing import race
    from zoo.api.sweeping import sweep
    from zoo.api.texts import Documents
    from zoo.api.training import recipe, resume, run
    from zoo.exports.keras_file import LanguageModelLayer
    from zoo.inference.prefix.prefix import Prefix
    from zoo.layers.language_model import LanguageModel

__all__ = ["Data", "Recipe", "Target", "Tokenizer", "Train", "UserError"]
__all__ += ["LanguageModel", "LanguageModelLayer", "NeuralSettings", "Recurrent"]
__all__ += ["Documents", "Prefix", "TrainedModel", "load", "recipe", "resume", "run"]
__all__ += ["compare", "race", "runs", "sweep"]
__all__ += [kind.__name__ for kind in built_in_families().values()]
# The module of each name that is imported on first use.
_API = {
    "Documents": "zoo.api.texts",
    "Prefix": "zoo.inference.prefix.prefix",
    "TrainedModel": "zoo.api.model",
    "compare": "zoo.api.comparing",
    "load": "zoo.api.model",
    "race": "zoo.api.racing",
    "recipe": "zoo.api.training",
    "resume": "zoo.api.training",
    "run": "zoo.api.training",
    "runs": "zoo.api.comparing",
    "sweep": "zoo.api.sweeping",
}
_KERAS_CLASSES = {
    "LanguageModel": "zoo.layers.language_model",
    "LanguageModelLayer": "zoo.exports.keras_file",
}


def __getattr__(name: str) -> Any:
    # Importing these late keeps `import zoo` instant, and leaves the backend undecided.
    if name in _KERAS_CLASSES:
        importlib.import_module("zoo.machine.threads").limit_libraries()
        importlib.import_module("zoo.backend").start()
        return getattr(importlib.import_module(_KERAS_CLASSES[name]), name)
    if name in _API:
        return getattr(importlib.import_module(_API[name]), name)
    raise AttributeError(f"module 'zoo' has no attribute {name!r}")
