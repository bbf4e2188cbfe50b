"""The quick path inside a logged model, so that serving it needs no training framework.

Its folder has a network's ONNX graph, or else a model's own arrays and a folder for each member.
"""

import itertools
import shutil
from pathlib import Path

from zoo.contract import Predictor
from zoo.inference.quick import graph_of
from zoo.store.files import read_arrays, write_arrays
from zoo.store.model_source import ModelSource, without_members

_FOLDER = "quick"
_GRAPH = "model.onnx"
_ARRAYS = "weights.npz"
_MEMBER = "member-{}"


def write(source: ModelSource, export: Path) -> None:
    """Add the quick model to an export, unless some part of the model has to stay on Keras."""
    if not _try_to_write(source, export / _FOLDER):
        shutil.rmtree(export / _FOLDER)


def is_in(export: Path) -> bool:
    return (export / _FOLDER).is_dir()


def read(source: ModelSource, export: Path) -> Predictor | None:
    return _predictor(source, export / _FOLDER) if is_in(export) else None


def _try_to_write(source: ModelSource, folder: Path) -> bool:
    """Write a model and its members. Returns False if one of them does not convert."""
    folder.mkdir()
    if graph := graph_of(source):
        shutil.copyfile(graph, folder / _GRAPH)
        return True
    if source.card.is_neural or source.card.is_custom:
        return False
    write_arrays(folder / _ARRAYS, without_members(source.weights), {})
    for number, member in enumerate(source.members(source.weights), 1):
        if not _try_to_write(member, folder / _MEMBER.format(number)):
            return False
    return True


def _predictor(source: ModelSource, folder: Path) -> Predictor:
    if source.card.is_neural:
        from zoo.inference.runtime import GraphPredictor

        return GraphPredictor(folder / _GRAPH)
    # The members are loaded in order, so each takes the next folder.
    member_folders = (folder / _MEMBER.format(number) for number in itertools.count(1))
    arrays, _ = read_arrays(folder / _ARRAYS)
    source = source.with_weights(arrays)
    return source.predictor(lambda member: _predictor(member, next(member_folders)))
