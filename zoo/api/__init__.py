"""The Python interface. docs/python.md shows it in use."""

from zoo.api.model import TrainedModel, load
from zoo.api.tables import compare, runs, sweep
from zoo.api.texts import Documents
from zoo.api.training import recipe, resume, run

__all__ = [
    "Documents",
    "TrainedModel",
    "compare",
    "load",
    "recipe",
    "resume",
    "run",
    "runs",
    "sweep",
]
