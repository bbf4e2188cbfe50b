"""Fitting by gradients: the batches, the devices and the model, put together and trained."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from data_prep.errors import UserError, listed
from data_prep.progress import Progress
from zoo import backend
from zoo.families.base.settings import NeuralSettings
from zoo.machine import system, timing
from zoo.settings import Recipe, time_rule
from zoo.store.files import read_arrays
from zoo.store.run import Run
from zoo.training.costs import COMPILINGS_A_RUN, Speed
from zoo.training.devices import Devices, Hardware
from zoo.training.failures import Diverged, check_memory, out_of_memory, training_memory
from zoo.training.fitters.base import FitResult, Fitter
from zoo.training.neural import speed_trial
from zoo.training.neural.batches import Batches
from zoo.training.neural.checkpoints import Checkpoints
from zoo.training.neural.schedule import UNBOUNDED, Schedule
from zoo.training.neural.softmax_candidates import ALWAYS_SCORED, Candidates

if TYPE_CHECKING:
    from zoo.layers.language_model import LanguageModel
    from zoo.training.neural.trainer import Trainer

_TIMED_CALLS = 4
_LARGE_VOCABULARY = 16_000  # taken for a tokenizer whose size is not yet known
_BYTES_A_WEIGHT = 32


class GradientDescentFitter(Fitter):
    needs_keras = True
    _timed_trainer: "Trainer | None" = None

    @staticmethod
    def memory(recipe: Recipe, text_bytes: int) -> int:
        vocab_size = recipe.tokenizer.vocab_size or _LARGE_VOCABULARY
        model = cast(NeuralSettings, recipe.model)
        # Its widths are not yet chosen, if it asks for a size.
        sized = _BYTES_A_WEIGHT * (model.wanted_parameters() or 0)
        return max(training_memory(model, recipe.train, vocab_size, on_gpu=False), sized)

    def start(self, hardware: Hardware) -> dict[str, str]:
        self.settings = cast(NeuralSettings, self.recipe.model)
        train = self.recipe.train
        ids = self.prepared.streams["train"].ids
        self.batches = Batches(ids, train, self.recipe.seed, self.settings.tokens_in_state())
        self.devices = devices = Devices(hardware, train)
        gpu = backend.gpu_name()
        self._precisions = speed_trial.precisions(self.batches, bool(gpu), devices.is_split)
        self._paths = speed_trial.paths(
            self.settings, self.batches, devices.backend, bool(gpu), devices.is_split
        )
        vocab_size = self.prepared.tokenizer.vocab_size
        facts = devices.describe()
        check_memory(self.settings, train, vocab_size, bool(gpu))
        # With so few tokens, the full softmax is no more work.
        if train.softmax == "sampled" and vocab_size > ALWAYS_SCORED + train.softmax_draws:
            candidates = Candidates.of(self.batches.token_counts(vocab_size), train.softmax_draws)
            parts = devices.replicas * train.accumulate
            self.batches = replace(self.batches, candidates=candidates, parts=parts)
            facts["training_loss"] = "estimated by a sampled softmax"
        return system.describe(devices.backend, gpu) | facts

    def build(self, weights: Mapping[str, np.ndarray] | None) -> int:
        from zoo.layers.language_model import load_weights

        self.model = model = self._timed_trainer.model if self._timed_trainer else self._new_model()
        if self.batches.candidates and not hasattr(model.head, "sampled_loss"):
            raise UserError("this model has a head of its own, so it needs train.softmax=full")
        if weights:
            load_weights(model, weights)
        elif self.recipe.train.start_from_unigram and getattr(model.head, "bias", None) is not None:
            # Left to learn the tokens' frequencies, a recurrent layer saturates to supply them.
            counts = self.batches.token_counts(self.prepared.tokenizer.vocab_size) + 0.5
            model.head.bias.assign(np.log(counts / counts.sum()).astype(np.float32))
        return int(model.count_params())

    def fit(self, run: Run, progress: Progress) -> FitResult:
        from zoo.layers.language_model import load_weights
        from zoo.training.neural.loop import TrainingLoop

        changes: dict[str, Any] = {}
        with self.devices.scope():
            trainer = self._trainer(run, progress)
            valid = self.prepared.streams["valid"]
            training = TrainingLoop(
                run, trainer, self.batches, valid, progress, self.pruner, self.deadline
            )
            position = training.position
            progress.note(self._announcement(run, training.schedule, position.step))
            if run.record.steps and training.share_done < 1:
                position.checks_since_best = 0  # a run that is asked to go on gets new patience
            try:
                training.train_to_end()
            except Diverged as diverged:
                problem = diverged.explained(self.settings, self.recipe.train)
                changes = {"status": "diverged", "problem": problem, "reproduced": None}
            if training.is_pruned:
                changes = {"status": "pruned", "reproduced": None}
                progress.note("Pruned: it trails the trials before it.")
            if not changes and training.share_done < 1:
                checks = position.checks_since_best
                progress.note(f"Stopped early: {checks} checks without a new best.")
            keep_at = self.recipe.train.keep_at
            if missed := [step for step in keep_at if not run.snapshot_path(step).exists()]:
                progress.tell(
                    f"Step {listed(missed)} has no snapshot: the run ended at {position.step:,}."
                )
            figures = dict(position.latest)
            predictor = None
            if training.validation.best:
                weights, notes = read_arrays(run.weights_path)
                load_weights(self.model, weights)
                figures["valid/best_step"] = notes["step"]
                predictor = training.validation.predictor
        tokens = training.tokens_seen
        return FitResult(predictor, figures, position.step, tokens, position.seconds, changes)

    def time_steps(self) -> Speed:
        """Time a few steps and undo them. `fit` reuses the trainer, so that it compiles once."""
        from keras import ops

        began = timing.now()
        with self.devices.scope():
            trainer = self.devices.trainer(self._new_model(), self._paths[0], self._precisions[0])
            first_values = [*map(ops.convert_to_numpy, trainer.all_variables())]
            step_seconds = speed_trial.step_seconds(trainer, self.batches, _TIMED_CALLS)
            for variable, value in zip(trainer.all_variables(), first_values, strict=True):
                variable.assign(value)
        self._timed_trainer = trainer
        # The first two calls take one step each, since no speed is known until then.
        stepping = 2 * step_seconds + (_TIMED_CALLS - 1) * trainer.steps_a_call * step_seconds
        compiling = max(timing.now() - began - stepping, 0)
        return Speed(self._operations_a_step() / step_seconds, COMPILINGS_A_RUN * compiling)

    def expected_seconds(self, speed: Speed) -> float | None:
        seconds = 60 * (self.batches.train.minutes or math.inf)
        if self.settings.parameters_by_layer(self.prepared.tokenizer.vocab_size):
            steps = Schedule.of(self.batches).total_steps
            seconds = min(seconds, steps * self._operations_a_step() / speed.rate)
        return seconds + speed.overhead if seconds < math.inf else None

    def _operations_a_step(self) -> float:
        vocab_size = self.prepared.tokenizer.vocab_size
        operations = time_rule.operations_a_token(self.settings, vocab_size)
        return operations * self.batches.tokens_per_step

    def describe_change(self, run: Run, before: Recipe) -> list[str]:
        old = Schedule.of(replace(self.batches, train=before.train))
        new = Schedule.of(self.batches)
        step = Checkpoints(run.folder).newest_step
        if run.record.steps and not step:
            raise UserError(
                f"{run.name} has no checkpoint to go on from: start from its weights with "
                f"`zoo run {run.record.recipe} --from {run.handle}`"
            )
        if new.total_steps <= step:
            raise UserError(
                f"{run.name} has taken {step:,} steps ({step / new.steps_per_epoch:.3g} epochs) "
                "already: give a train.epochs or train.max_steps beyond that"
            )
        if new.train.minutes:
            if new.train.minutes * 60 <= run.record.seconds:
                raise UserError(
                    f"{run.name} has used its time: give a train.minutes beyond what it took"
                )
            return [
                f"The run now has {new.train.minutes:g} minutes in all, and its schedule fits that."
            ]
        remark = f"The run is now {new.total_steps:,} steps long (it was {old.total_steps:,})."
        if not new.falls_to_zero:
            return [f"{remark} The {new.train.schedule} schedule goes on as it was."]
        was = old.learning_rate(min(step, old.total_steps - 1), plateaus=0)
        now = new.learning_rate(min(step, new.total_steps - 1), plateaus=0)
        return [
            f"{remark} The {new.train.schedule} schedule is fitted to that, so the learning rate "
            f"goes from {was:.2g} to {now:.2g} and then falls to 0 again."
        ]

    def _new_model(self) -> "LanguageModel":
        vocab_size = self.prepared.tokenizer.vocab_size
        try:
            with self.devices.scope():
                return self.settings.build_model(
                    vocab_size, self.prepared.boundary_id, self.recipe.seed
                )
        except Exception as error:
            raise out_of_memory(error) or error from None

    def _trainer(self, run: Run, progress: Progress) -> "Trainer":
        """Make a trainer with the path and precision that the run began on, or else the fastest."""
        devices, facts = self.devices, run.record.system

        def throwaway(path: str, precision: str) -> "Trainer":
            return devices.trainer(self._new_model(), path, precision)

        path, precision = facts.get("path", ""), facts.get("precision", "")
        if path not in self._paths:
            on_path = partial(throwaway, precision=self._precisions[0])
            path = speed_trial.fastest(self._paths, on_path, self.batches)
        if precision not in self._precisions:
            in_precision = partial(throwaway, path)
            precision = speed_trial.fastest(self._precisions, in_precision, self.batches)
        run.update(system=facts | {"path": path, "precision": precision})
        if self.recipe.train.path not in ("auto", path):
            progress.tell(f"{devices.backend} has no cuDNN for this model, so it trains on {path}.")
        if self._timed_trainer and (path, precision) == (self._paths[0], self._precisions[0]):
            return self._timed_trainer
        return devices.trainer(self.model, path, precision)

    def _announcement(self, run: Run, schedule: Schedule, step: int) -> str:
        train = self.recipe.train
        epochs = schedule.total_steps / schedule.steps_per_epoch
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
        if train.precision == "auto":
            plan += f"; products are in {run.record.system['precision']}"
        if self.batches.candidates:
            plan += "; the softmax is sampled, so the training perplexity is an estimate"
        elif train.softmax == "sampled":
            plan += "; with so few tokens, the softmax is full"
        if step:
            plan += f"; carrying on from step {step:,}"
        return plan
