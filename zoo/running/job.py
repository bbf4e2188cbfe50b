"""A run that is ready to train: everything that could be refused has been checked."""

import atexit
import contextlib
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from data_prep.errors import UserError
from data_prep.progress import Progress
from data_prep.tokens import Prepared
from zoo import backend
from zoo.running.finish import final_results
from zoo.settings import CBOW, MLP, NeuralSettings, NGram, Recipe
from zoo.store import system
from zoo.store.files import read_arrays, read_notes, write_arrays
from zoo.store.journal import Journal
from zoo.store.run import RUNS, Run
from zoo.tracking.launch import LONGEST_WAIT_SECONDS, Mirror
from zoo.training import paths
from zoo.training.batches import Batches
from zoo.training.counting import check_ngram, fit_ngram, unigram_logits
from zoo.training.devices import Cluster, Devices, lost_worker
from zoo.training.outcomes import Diverged, check_memory, out_of_memory
from zoo.training.schedule import UNBOUNDED, Schedule

if TYPE_CHECKING:
    from zoo.models.language_model import LanguageModel
    from zoo.training.trainee import Trainee

# Given the share of training done and the validation bits per byte, whether to give up.
Judge = Callable[[float, float], bool]
_WAIT_AFTER_STOP_SECONDS = 5


@dataclass(frozen=True)
class Options:
    """How to run, as against what: none of this changes the result."""

    backend: str | None = None
    device: str = "auto"
    offline: bool = False
    devices: int = 1

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Options":
        return cls(**{field.name: given[field.name] for field in fields(cls)})

    def defaulting_to(self, earlier_backend: str | None) -> "Options":
        """With the backend that a run began on, unless another is asked for or already running."""
        is_free = not self.backend and "keras" not in sys.modules
        usable = earlier_backend in backend.BACKENDS and backend.is_installed(str(earlier_backend))
        return replace(self, backend=earlier_backend) if is_free and usable else self


class Job:
    def __init__(
        self, recipe: Recipe, prepared: Prepared, options: Options, judge: Judge | None = None
    ) -> None:
        self.judge = judge
        self.recipe, self.prepared, self.options = recipe, prepared, options
        self.batches: Batches | None = None
        self.devices: Devices | None = None
        self.system = system.describe("numpy", None)
        self._is_tracked = not options.offline and Cluster.from_environment().is_chief
        self._mirror: Mirror | None = None
        if isinstance(recipe.model, NGram):
            check_ngram(recipe.model)
        if isinstance(recipe.model, NeuralSettings):
            if self._is_tracked and "keras" not in sys.modules:
                # Keras loads on one core, so MLflow can load now at no cost to training.
                self._mirror = Mirror.if_installed()
            # Only the built-in windowed models are known to keep their last tokens as state.
            context = recipe.model.context if isinstance(recipe.model, CBOW | MLP) else 0
            self.batches = Batches(
                prepared.streams["train"].ids, recipe.train, recipe.seed, context
            )
            self.devices = Devices(options.backend, options.device, options.devices, recipe.train)
            self.system = (
                system.describe(self.devices.backend, backend.gpu_name()) | self.devices.describe()
            )
            on_gpu = bool(backend.gpu_name())
            self._paths = paths.candidates(
                recipe, self.batches, self.devices.backend, on_gpu, self.devices.is_split
            )
            check_memory(recipe, prepared.tokenizer.vocab_size, on_gpu)

    def heading(self, name: str) -> str:
        replicas = f", in {self.system['replicas']} replicas" if "replicas" in self.system else ""
        return f"{name} on {self.system['device']} with {self.system['backend']}{replicas}"

    def _scope(self) -> contextlib.AbstractContextManager[None]:
        return self.devices.scope() if self.devices else contextlib.nullcontext()

    def build(self, weights: Path | None) -> "LanguageModel | None":
        """The untrained model, or with stored `weights`. A counted model has none yet."""
        if not isinstance(self.recipe.model, NeuralSettings):
            return None
        from zoo.models.language_model import build_model, load_weights

        vocab_size, boundary_id = self.prepared.tokenizer.vocab_size, self.prepared.boundary_id
        try:
            with self._scope():
                model = build_model(self.recipe.model, vocab_size, boundary_id, self.recipe.seed)
        except Exception as error:
            raise out_of_memory(error) or error from None
        if weights:
            load_weights(model, read_arrays(weights)[0])
        elif self.recipe.train.start_from_unigram and getattr(model.head, "bias", None) is not None:
            # Left to learn the tokens' frequencies, a recurrent layer saturates to supply them.
            model.head.bias.assign(unigram_logits(self.prepared.streams["train"].ids, vocab_size))
        return model

    def carry_out(self, run: Run, model: "LanguageModel | None", progress: Progress) -> None:
        """Train a claimed run to its end. However that comes, the record and MLflow say so."""
        mirror = (self._mirror or Mirror.if_installed()) if self._is_tracked else None
        if mirror:
            mirror.follow(run)
        elif self._is_tracked:
            progress.tell("MLflow is not installed: `zoo sync` sends this run where it is.")
        patience = LONGEST_WAIT_SECONDS
        try:
            with self._scope():
                results = (
                    self._train(run, model, progress)
                    if self.batches
                    else self._count(run, progress)
                )
            run.update(**{"status": "finished", **results})
        except KeyboardInterrupt:
            patience = _WAIT_AFTER_STOP_SECONDS
            with contextlib.suppress(OSError):
                run.update(status="stopped")
            raise
        except Exception as error:
            explained = out_of_memory(error) or lost_worker(error) or error
            with contextlib.suppress(OSError):  # such as the full disk that brought us here
                run.update(status="failed", problem=str(explained)[:500])
            if explained is error:
                raise
            raise explained from None
        finally:
            if mirror:
                mirror.finish(patience, progress)

    def _count(self, run: Run, progress: Progress) -> dict[str, Any]:
        assert isinstance(self.recipe.model, NGram)
        began, prepared = time.monotonic(), self.prepared
        train, valid = prepared.streams["train"], prepared.streams["valid"]
        is_stream = prepared.text.reading.documents == "stream"
        model, figures = fit_ngram(
            self.recipe.model,
            train.ids,
            valid.ids,
            prepared.tokenizer.vocab_size,
            is_stream,
            progress,
        )
        write_arrays(run.weights_path, model.arrays(), {})
        results: dict[str, Any] = final_results(run, model, prepared, figures, progress)
        Journal(run.journal_path).log(0, train.tokens, results["metrics"])
        sizes = {f"{n}-grams": len(level.keys) for n, level in enumerate(model.levels, 1)}
        return results | {
            "parameters": sum(sizes.values()),
            "parameters_by_layer": sizes,
            "tokens_seen": train.tokens,
            "seconds": time.monotonic() - began,
        }

    def _train(self, run: Run, model: "LanguageModel | None", progress: Progress) -> dict[str, Any]:
        from zoo.models.language_model import load_weights
        from zoo.training.fit import Training

        assert self.batches and self.devices and model is not None
        journal, valid = Journal(run.journal_path), self.prepared.streams["valid"]
        training = Training(
            run,
            self.recipe,
            self._trainee(run, model, progress),
            self.batches,
            valid,
            journal,
            progress,
            self.judge,
        )
        position, ending = training.position, {}
        progress.tell(self._plan(run, training.schedule, position.step))
        if run.record.steps and training.share_done < 1:
            position.checks_since_best = 0  # a run that is asked to go on gets new patience
        try:
            training.carry_on()
        except Diverged as diverged:
            ending = {"status": "diverged", "problem": str(diverged), "reproduced": None}
        began = time.monotonic()
        if training.is_pruned:
            ending = {"status": "pruned", "reproduced": None}
            progress.tell("Pruned: it trails the trials before it.")
        if not ending and training.share_done < 1:
            progress.tell(f"Stopped early: {position.checks_since_best} checks without a new best.")
        tokens = position.step * self.batches.tokens_per_step
        results: dict[str, Any] = {"metrics": position.latest}
        if training.best:
            load_weights(model, run.weights())
            figures = {**position.latest, "valid/best_step": read_notes(run.weights_path)["step"]}
            results = final_results(run, training.predictor, self.prepared, figures, progress)
            scores = {k: v for k, v in results["metrics"].items() if not k.startswith("train/")}
            journal.log(position.step, tokens, scores)
        seconds = position.seconds + time.monotonic() - began
        return (
            results | ending | {"steps": position.step, "tokens_seen": tokens, "seconds": seconds}
        )

    def _trainee(self, run: Run, model: "LanguageModel", progress: Progress) -> "Trainee":
        """On the path that the run began on, if it can be, or else on the fastest."""
        assert self.batches and self.devices
        devices, path = self.devices, run.record.system.get("path", "")

        def throwaway(path: str) -> "Trainee":
            return devices.trainee(cast("LanguageModel", self.build(None)), path)

        if path not in self._paths:
            path = paths.fastest(self._paths, throwaway, self.batches)
            run.update(system=run.record.system | {"path": path})
        if self.recipe.train.path not in ("auto", path):
            progress.tell(f"{devices.backend} has no cuDNN for this model, so it trains on {path}.")
        return devices.trainee(model, path)

    def _plan(self, run: Run, schedule: Schedule, step: int) -> str:
        train, epochs = self.recipe.train, schedule.total_steps / schedule.steps_per_epoch
        length = f"{schedule.total_steps:,} steps ({round(epochs, 2):,g} epochs)"
        if train.minutes:
            budget = f"{train.minutes:g} minutes"
            length = budget if schedule.total_steps == UNBOUNDED else f"{length} or {budget}"
        plan = (
            f"Run {run.name}: {run.record.parameters:,} parameters, {train.batch_size} x "
            f"{train.window} tokens a step for {length}"
        )
        if epochs < 1 and not (train.epochs or train.max_steps):
            plan += "; train.epochs=1 would read the whole text"
        return plan + (f"; carrying on from step {step:,}" if step else "")


def runs_folder() -> Path:
    """Only the chief keeps its run. Other hosts decide as it does, in a scratch folder."""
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
