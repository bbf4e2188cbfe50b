"""From what a user gives for a run or a model, to the thing itself."""

import os
import reprlib
from typing import Protocol, runtime_checkable

from data_prep.errors import UserError
from zoo.api.messages import Messages
from zoo.store.lookup import Location
from zoo.store.model_source import ModelSource
from zoo.store.results import Results
from zoo.store.run import Run
from zoo.tracking.tracker import Tracker

AnyPath = str | os.PathLike[str]


@runtime_checkable
class OpenModel(Protocol):
    """A `TrainedModel`."""

    source: ModelSource


AnyRun = OpenModel | AnyPath


def open_model(given: AnyRun) -> ModelSource:
    if isinstance(given, OpenModel):
        return given.source
    source = locate(given).model()
    if source.run:
        Tracker(Messages()).check_has_model(source.run)
    return source


def open_results(given: AnyRun) -> tuple[Results, Run | None]:
    """With the run that they are of, if they are of one."""
    if isinstance(given, OpenModel) and given.source.results and given.source.step is None:
        return given.source.results, given.source.run
    found = locate(given)
    return found.results(), found.run() if found.kind == "run" else None


def open_run(given: AnyRun, way_out: str = "name a run") -> Run:
    """One that is to be changed, and so is never fetched."""
    run = locate(given, fetch=False).run(way_out)
    if isinstance(given, OpenModel) and run.record.id != given.source.record.id:
        raise UserError(f"that {run.name} has been deleted, and another run has its name")
    return run


def locate(given: AnyRun, fetch: bool = True) -> Location:
    if isinstance(given, OpenModel):
        source = given.source
        given = str(source.path) + ("" if source.step is None else f"@{source.step}")
    return Tracker(Messages()).locate(path_of(given, "a run"), fetch)


def path_of(given: object, what: str) -> str:
    name = os.fspath(given) if isinstance(given, os.PathLike) else given
    if not isinstance(name, str) or "\0" in name:
        raise UserError(f"{reprlib.repr(given)} does not name {what}: give one string or path")
    return name
