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

_FOLDER, _GRAPH, _ARRAYS, _MEMBER = "quick", "model.onnx", "weights.npz", "member-{}"


def write(source: ModelSource, export: Path) -> None:
    """Nothing, if any part of the model has to stay on Keras."""
    if not _wrote(source, export / _FOLDER):
        shutil.rmtree(export / _FOLDER)


def is_in(export: Path) -> bool:
    return (export / _FOLDER).is_dir()


def read(source: ModelSource, export: Path) -> Predictor | None:
    return _predictor(source, export / _FOLDER) if is_in(export) else None


def _wrote(source: ModelSource, folder: Path) -> bool:
    folder.mkdir()
    if graph := graph_of(source):
        shutil.copyfile(graph, folder / _GRAPH)
        return True
    if source.card.is_neural or source.card.is_custom:
        return False
    write_arrays(folder / _ARRAYS, without_members(source.weights), {})
    members = enumerate(source.members(source.weights), 1)
    return all(_wrote(member, folder / _MEMBER.format(number)) for number, member in members)


def _predictor(source: ModelSource, folder: Path) -> Predictor:
    if source.card.is_neural:
        from zoo.inference.runtime import GraphPredictor

        return GraphPredictor(folder / _GRAPH)
    folders = (folder / _MEMBER.format(number) for number in itertools.count(1))
    whole = source.with_weights(read_arrays(folder / _ARRAYS)[0])
    return whole.predictor(lambda member: _predictor(member, next(folders)))
