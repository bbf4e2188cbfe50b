"""Training one model on a task at each learning rate, and testing the best."""

import time
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

from data_prep.progress import Progress
from zoo.backend import Tensor
from zoo.experiments.probe.plan import ProbePlan
from zoo.experiments.probe.tasks import UNASKED
from zoo.layers.language_model import LanguageModel, NeuralPredictor
from zoo.layers.loss import softmax_nats
from zoo.settings import Train
from zoo.training.optimizers import optimizer_for
from zoo.training.schedule import Schedule

VALIDATION_SEQUENCES, TEST_SEQUENCES = 256, 1024  # at each length
_ROWS, _WINDOW = 128, 24  # one shape for all lengths, so that scoring compiles once
_TRAINING, _VALIDATION, _TEST = range(3)  # each draws its own sequences


class AnswerTrainer(keras.Model):
    """Each row starts afresh, and only its answers count."""

    def __init__(self, model: LanguageModel, train: Train) -> None:
        super().__init__(name="answer_trainer")
        self.model, self.built = model, True
        self.compile(optimizer=optimizer_for(model, train), jit_compile=True)
        self.optimizer.build(self.trainable_variables)

    def call(self, batch: dict[str, Tensor], training: bool = False) -> Tensor:
        tokens, targets = batch["tokens"], ops.reshape(batch["targets"], (-1,))
        logits, _ = self.model(tokens, self.model.initial_state(tokens.shape[0]), training=training)
        nats = softmax_nats(ops.reshape(logits, (-1, logits.shape[-1])), ops.maximum(targets, 0))
        is_asked = ops.cast(targets != UNASKED, "float32")
        return ops.sum(nats * is_asked) / ops.sum(is_asked)

    def compute_loss(
        self, x: Any = None, y: Any = None, y_pred: Any = None, *_: Any, **__: Any
    ) -> Tensor:
        return y_pred + sum(self.losses)


def run_probe(plan: ProbePlan, progress: Progress) -> dict[str, Any]:
    began, task = time.monotonic(), plan.task
    model = plan.model.build_model(task.vocab_size, task.boundary_id, plan.seed)
    trainer, predictor = AnswerTrainer(model, plan.trainings[0]), NeuralPredictor(model)
    start_over = _restorer([*trainer.variables, *trainer.optimizer.variables])
    tried: list[dict[str, Any]] = []
    restorers = []
    for train in plan.trainings:
        start_over()  # from the same weights, and with no second compilation
        is_finite = _train(trainer, plan, train, progress)
        shares = accuracy(predictor, plan, _VALIDATION, VALIDATION_SEQUENCES)
        score = float(np.mean([*shares.values()]))
        tried.append(
            {"learning_rate": train.learning_rate, "validation": score, "diverged": not is_finite}
        )
        restorers.append(_restorer(model.variables))
    best = max(range(len(tried)), key=lambda i: (not tried[i]["diverged"], tried[i]["validation"]))
    restorers[best]()
    return {
        "recipe": plan.recipe,
        "label": plan.label,
        "task": task.name,
        "accuracy": accuracy(predictor, plan, _TEST, TEST_SEQUENCES),
        "chance": task.chance,
        "trained_length": task.trained_length,
        "learning_rate": tried[best]["learning_rate"],
        "tried": tried,
        "parameters": int(model.count_params()),
        "state": int(np.prod(model.initial_state(1).shape)),
        "settings": plan.settings(),
        "seconds": time.monotonic() - began,
    }


def accuracy(
    predictor: NeuralPredictor, plan: ProbePlan, use: int, sequences: int
) -> dict[str, float]:
    """By length, the share of questions at which the likeliest of the answers is the right one."""
    task, shares = plan.task, {}
    for length in task.lengths:
        random, hits = np.random.default_rng([plan.seed, use, length]), []
        for _ in range(sequences // _ROWS):
            tokens, targets = task.test_batch(random, _ROWS, length)
            padded = np.pad(tokens, [(0, 0), (0, -tokens.shape[1] % _WINDOW)])
            state, guesses = predictor.initial_state(_ROWS), []
            for window in np.split(padded, padded.shape[1] // _WINDOW, axis=1):
                logits, state = predictor.step(np.ascontiguousarray(window), state)
                guesses.append(logits[..., : task.answers].argmax(-1))
            is_right = np.concatenate(guesses, axis=1)[:, : tokens.shape[1]] == targets
            hits.append(is_right[targets != UNASKED])
        shares[str(length)] = float(np.mean(hits))
    return shares


def _train(trainer: AnswerTrainer, plan: ProbePlan, train: Train, progress: Progress) -> bool:
    """Whether the loss stayed finite."""
    steps, random = train.max_steps or 1, np.random.default_rng([plan.seed, _TRAINING])
    schedule, title = (
        Schedule(train, steps, steps, steps),
        f"{plan.label} at {train.learning_rate:g}",
    )
    for step in range(steps):
        tokens, targets = plan.task.training_batch(random, train.batch_size, step / steps)
        trainer.optimizer.learning_rate.assign(schedule.learning_rate(step, plateaus=0))
        trainer.reset_metrics()
        loss = float(trainer.train_on_batch({"tokens": tokens, "targets": targets}))
        if not np.isfinite(loss):
            return False
        progress.advance(title, step + 1, steps, f"loss {loss:.3f}")
    return True


def _restorer(variables: list[keras.Variable]) -> Callable[[], None]:
    values = [ops.convert_to_numpy(variable) for variable in variables]

    def restore() -> None:
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)

    return restore
