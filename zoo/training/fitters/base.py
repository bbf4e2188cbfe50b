"""The one interface to fitting a model, which each of the four fitters implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from data_prep.progress import Progress
from data_prep.tokens import Prepared
from zoo.contract import Predictor
from zoo.machine.timing import NO_DEADLINE, Deadline
from zoo.settings import Recipe
from zoo.store.run import Run
from zoo.training.costs import Speed
from zoo.training.devices import Hardware

_BYTES_FOR_COUNTING_A_BYTE = 60
# Given the share of training done and the validation bits per byte, whether to give up.
Pruner = Callable[[float, float], bool]


@dataclass(frozen=True)
class FitResult:
    predictor: Predictor | None  # of the best weights, if any were saved
    figures: dict[str, float]
    steps: int
    tokens: int
    seconds: float
    changes: dict[str, Any]  # to the run's record, such as a status other than "finished"


class Fitter(ABC):
    """Fits one recipe to its tokens. Constructing one refuses whatever could not be fitted."""

    needs_keras = False

    def __init__(
        self,
        recipe: Recipe,
        prepared: Prepared,
        hardware: Hardware,
        pruner: Pruner | None = None,
        deadline: Deadline = NO_DEADLINE,
    ) -> None:
        self.recipe = recipe
        self.prepared = prepared
        self.pruner = pruner
        self.deadline = deadline
        self.system = self.start(hardware)

    @staticmethod
    def memory(recipe: Recipe, text_bytes: int) -> int:
        """About how many bytes fitting takes, before its tokens are known."""
        return _BYTES_FOR_COUNTING_A_BYTE * text_bytes

    @abstractmethod
    def start(self, hardware: Hardware) -> dict[str, str]:
        """Check the recipe and take the hardware. Returns what the run records of the machine."""

    def build(self, weights: Mapping[str, np.ndarray] | None) -> int:
        """Make the model to start from. Returns its parameters, if they are known by now."""
        return 0

    def time_steps(self) -> Speed:
        """Measure how fast its steps are here and now. Only a fitter that takes steps can."""
        raise NotImplementedError

    def expected_seconds(self, speed: Speed) -> float | None:
        """Roughly how long fitting takes where steps have that speed, or None if it cannot tell."""
        return 0

    def notices(self) -> list[str]:
        """What the user should know before anything begins, such as a large download."""
        return []

    def describe_change(self, run: Run, before: Recipe) -> list[str]:
        """What resuming `run` with other settings than `before` will do. It may refuse."""
        return []

    @abstractmethod
    def fit(self, run: Run, progress: Progress) -> FitResult:
        """Go on from wherever the run has come to, and leave its best weights in its folder."""
