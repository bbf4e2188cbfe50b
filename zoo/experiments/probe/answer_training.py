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
from zoo.layers.language_model import NeuralPredictor
from zoo.layers.loss import softmax_nats
from zoo.settings import Train
from zoo.training.failures import Diverged
from zoo.training.neural.batches import Block
from zoo.training.neural.schedule import Schedule
from zoo.training.neural.trainer import Batch, Trainer

VALIDATION_SEQUENCES = 256  # at each length
TEST_SEQUENCES = 1024
_ROWS, _WINDOW = 128, 24  # one shape for all lengths, so that scoring compiles once
_STEPS_A_BLOCK = 20
_TRAINING, _VALIDATION, _TEST = range(3)  # each draws its own sequences


class AnswerTrainer(Trainer):
    """A trainer whose loss counts only the positions at which an answer is asked for."""

    def loss_of(self, batch: Batch) -> tuple[Tensor, Tensor]:
        targets = ops.reshape(batch["targets"], (-1,))
        logits, state = self.model(batch["tokens"], batch["state"], training=True)
        nats = softmax_nats(ops.reshape(logits, (-1, logits.shape[-1])), ops.maximum(targets, 0))
        is_asked = ops.cast(targets != UNASKED, "float32")
        return ops.sum(nats * is_asked) / ops.sum(is_asked), state


def run_probe(plan: ProbePlan, progress: Progress) -> dict[str, Any]:
    began = time.monotonic()
    task = plan.task
    model = plan.model.build_model(task.vocab_size, task.boundary_id, plan.seed)
    trainer = AnswerTrainer(model, plan.trainings[0])
    predictor = NeuralPredictor(model)
    start_over = _restorer(trainer.all_variables())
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
    predictor: NeuralPredictor, plan: ProbePlan, purpose: int, sequences: int
) -> dict[str, float]:
    """By length, the share of questions at which the likeliest of the answers is the right one."""
    task = plan.task
    shares = {}
    for length in task.lengths:
        random = np.random.default_rng([plan.seed, purpose, length])
        hits = []
        for _ in range(sequences // _ROWS):
            tokens, targets = task.test_batch(random, _ROWS, length)
            padded = np.pad(tokens, [(0, 0), (0, -tokens.shape[1] % _WINDOW)])
            state = predictor.initial_state(_ROWS)
            guesses = []
            for window in np.split(padded, padded.shape[1] // _WINDOW, axis=1):
                logits, state = predictor.step(np.ascontiguousarray(window), state)
                guesses.append(logits[..., : task.answers].argmax(-1))
            is_right = np.concatenate(guesses, axis=1)[:, : tokens.shape[1]] == targets
            hits.append(is_right[targets != UNASKED])
        shares[str(length)] = float(np.mean(hits))
    return shares


def _train(trainer: AnswerTrainer, plan: ProbePlan, train: Train, progress: Progress) -> bool:
    """Train at one learning rate, and return whether the loss stayed finite."""
    steps = train.max_steps or 1
    random = np.random.default_rng([plan.seed, _TRAINING])
    schedule = Schedule(train, steps_per_epoch=steps, total_steps=steps, check_every=steps)
    title = f"{plan.label} at {train.learning_rate:g}"

    def batch_at(step: int) -> dict[str, np.ndarray]:
        tokens, targets = plan.task.training_batch(random, train.batch_size, step / steps)
        return {"tokens": tokens, "targets": targets, "fresh": np.ones(len(tokens), bool)}

    step = 0
    while step < steps:
        if step % _STEPS_A_BLOCK == 0:
            block = Block.of([batch_at(step + ahead) for ahead in range(_STEPS_A_BLOCK)], step)
        stop = min(step + trainer.steps_a_call, block.steps.stop, steps)
        rates = [schedule.learning_rate(one, plateaus=0) for one in range(step, stop)]
        trainer.loss_sum.assign(0.0)
        try:
            trainer.take_steps(block, step, rates)
        except Diverged:
            return False
        step = stop
        loss = float(ops.convert_to_numpy(trainer.loss_sum)) / len(rates)
        progress.advance(title, step, steps, f"loss {loss:.3f}")
    return True


def _restorer(variables: list[keras.Variable]) -> Callable[[], None]:
    """A function that gives the variables back the values that they have now."""
    values = [ops.convert_to_numpy(variable) for variable in variables]

    def restore() -> None:
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)

    return restore
