"""A run's lifecycle: fit, score, record how it ended, and let an observer watch."""

import atexit
import contextlib
import shlex
import shutil
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from data_prep.errors import UserError
from data_prep.progress import Progress
from data_prep.tokens import Prepared
from zoo import backend
from zoo.machine.timing import NO_DEADLINE, Deadline, OutOfTime, StopAt
from zoo.settings import Recipe
from zoo.store.journal import Journal
from zoo.store.run import RUNS, Run, RunObserver
from zoo.training.devices import Cluster, Hardware, lost_worker
from zoo.training.failures import out_of_memory
from zoo.training.finish import final_results
from zoo.training.fitters.base import Fitter, Pruner
from zoo.training.fitters.combining import CombiningFitter
from zoo.training.fitters.counting import CountingFitter
from zoo.training.fitters.gradient_descent import GradientDescentFitter
from zoo.training.fitters.yardstick import YardstickFitter

OUT_OF_TIME = "it ran out of time"
FITTERS: dict[str, type[Fitter]] = {
    "gradients": GradientDescentFitter,
    "counting": CountingFitter,
    "combining": CombiningFitter,
    "nothing": YardstickFitter,
}


@dataclass(frozen=True)
class Options:
    """Where a run trains and who watches it. None of this changes the result."""

    hardware: Hardware = Hardware()
    observer: RunObserver = RunObserver()

    def defaulting_to(self, earlier_backend: str | None) -> "Options":
        """A copy with the backend that a run began on, unless another is asked for or running."""
        is_free = not self.hardware.backend and "keras" not in sys.modules
        usable = earlier_backend in backend.BACKENDS and backend.is_installed(str(earlier_backend))
        if is_free and usable:
            return replace(self, hardware=replace(self.hardware, backend=earlier_backend))
        return self


class Job:
    """Fits a recipe to its tokens and scores it, whether the run is new or resumed.

    Once this is constructed, everything that could be refused has been checked.
    """

    def __init__(
        self,
        recipe: Recipe,
        prepared: Prepared,
        options: Options,
        pruner: Pruner | None = None,
        deadline: Deadline = NO_DEADLINE,
    ) -> None:
        self._observer = options.observer
        fitter_class = FITTERS[recipe.model.fitted_by]
        if fitter_class.needs_keras and "keras" not in sys.modules:
            self._observer.warm_up()  # Keras loads on one core, which leaves the others free
        self.fitter = fitter_class(recipe, prepared, options.hardware, pruner, deadline)

    def heading(self, name: str) -> str:
        system = self.fitter.system
        replicas = f", in {system['replicas']} replicas" if "replicas" in system else ""
        return f"{name} on {system['device']} with {system['backend']}{replicas}"

    def execute(self, run: Run, progress: Progress) -> None:
        """Train a claimed run to its end. However that comes, the record says so."""
        with self._observer.observing(run, progress):
            try:
                in_time = StopAt(self.fitter.deadline.cut_off, progress)
                run.update(**self._fit_and_score(run, in_time))
            except OutOfTime:
                run.update(status="stopped", problem=OUT_OF_TIME)
            except KeyboardInterrupt:
                with contextlib.suppress(OSError):
                    run.update(status="stopped")
                progress.note(f"Stopped. To carry on: zoo resume {shlex.quote(run.handle)}")
                raise
            except Exception as error:
                explained = out_of_memory(error) or lost_worker(error) or error
                with contextlib.suppress(OSError):  # such as the full disk that brought us here
                    run.update(status="failed", problem=str(explained)[:500])
                if explained is error:
                    raise
                raise explained from None

    def _fit_and_score(self, run: Run, progress: Progress) -> dict[str, Any]:
        """Fit and score the model, and return the changes that complete the run's record."""
        fitted = self.fitter.fit(run, progress)
        began = time.monotonic()
        results: dict[str, Any] = {"status": "finished", "metrics": fitted.figures}
        if fitted.predictor:
            prepared, due = self.fitter.prepared, self.fitter.deadline.due
            results |= final_results(run, fitted.predictor, prepared, fitted.figures, due, progress)
            scores = {k: v for k, v in results["metrics"].items() if not k.startswith("train/")}
            Journal(run.journal_path).log(fitted.steps, fitted.tokens, scores)
        seconds = fitted.seconds + time.monotonic() - began
        totals = {"steps": fitted.steps, "tokens_seen": fitted.tokens, "seconds": seconds}
        return results | totals | fitted.changes


def runs_folder() -> Path:
    """The folder that new runs go in.

    In a cluster only the chief keeps its run. Other hosts decide as it does, in a scratch folder.
    """
    if Cluster.from_environment().is_chief:
        return RUNS
    scratch = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    return scratch


def require_success(run: Run) -> Run:
    if run.record.status == "diverged":
        kept = "its best weights are kept" if run.weights_path.exists() else "before any validation"
        raise UserError(f"{run.name}: {run.record.problem} ({kept})")
    return run
