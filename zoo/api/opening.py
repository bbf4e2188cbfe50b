"""Opening what a user names: a run, its results or a model, and the model's quickest predictor."""

import os
import reprlib
import sys
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from data_prep.errors import UserError
from zoo import backend as backends
from zoo.api.messages import Messages, tell
from zoo.inference.quick import quick_text_model
from zoo.store import lookup
from zoo.store.model_source import ModelSource
from zoo.store.results import Results
from zoo.store.run import Run
from zoo.store.shipped import PREFIX
from zoo.text_model import TextModel

if TYPE_CHECKING:
    from zoo.tracking.tracker import Tracker

AnyPath = str | os.PathLike[str]


@runtime_checkable
class OpenModel(Protocol):
    """Stands for `TrainedModel`, which this module cannot import."""

    source: ModelSource


AnyRun = OpenModel | AnyPath


def open_model(given: AnyRun) -> ModelSource:
    if isinstance(given, OpenModel):
        return given.source
    source = _locate(given).model()
    if source.run:
        _tracker().check_has_model(source.run)
    return source


def open_on_backend(given: AnyRun, backend: str | None) -> ModelSource:
    """Opens a model, and starts `backend` if one is named and the model has a network."""
    if isinstance(given, str) and given.startswith(PREFIX):
        # A shipped model is in no store, and starts sooner without the tracker.
        source = lookup.locate(given).model()
    else:
        source = open_model(given)
    if backend and source.card.has_network:
        backends.start(backend)
    return source


def quickest_model(source: ModelSource, backend: str | None = None) -> TextModel:
    """Returns the form of the model that answers soonest.

    Naming a backend asks for Keras instead, which suits a large model on a GPU.
    """
    if backend:
        return source.text_model()
    return quick_text_model(source, tell if sys.stderr.isatty() else lambda _: None)


def open_results(given: AnyRun) -> tuple[Results, Run | None]:
    """Returns a model's results, and its run if it is a run's and not a snapshot or an export."""
    if isinstance(given, OpenModel) and given.source.results and given.source.step is None:
        return given.source.results, given.source.run
    found = _locate(given)
    results = found.results()
    run = found.run() if found.kind == "run" else None
    return results, run


def open_run(given: AnyRun, way_out: str = "name a run") -> Run:
    """Opens a run in order to change it, and so never fetches a copy from MLflow.

    `way_out` ends the error message if `given` is something else, such as an export.
    """
    run = _locate(given, fetch=False).run(way_out)
    if isinstance(given, OpenModel) and run.record.id != given.source.record.id:
        raise UserError(f"that {run.name} has been deleted, and another run has its name")
    return run


def path_of(given: object, what: str) -> str:
    """Returns a string or a path as a string, and refuses anything else for not naming `what`."""
    name = os.fspath(given) if isinstance(given, os.PathLike) else given
    if not isinstance(name, str) or "\0" in name:
        raise UserError(f"{reprlib.repr(given)} does not name {what}: give one string or path")
    return name


def _locate(given: AnyRun, fetch: bool = True) -> lookup.Location:
    if isinstance(given, OpenModel):
        source = given.source
        given = str(source.path) if source.step is None else f"{source.path}@{source.step}"
    return _tracker().locate(path_of(given, "a run"), fetch)


def _tracker() -> "Tracker":
    from zoo.tracking.tracker import Tracker  # late, since a shipped model does not need it

    return Tracker(Messages())
