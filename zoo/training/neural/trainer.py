"""The training step, and taking many of them in one call."""

import contextlib
import time
from collections.abc import Sequence
from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from zoo import backend
from zoo.backend import Tensor
from zoo.layers.head import Head
from zoo.layers.language_model import LanguageModel, weights_of
from zoo.layers.loss import softmax_nats
from zoo.layers.precision import products_in
from zoo.settings import Train
from zoo.store.files import write_arrays
from zoo.store.run import Run
from zoo.training.failures import Diverged
from zoo.training.neural.averaging import Average
from zoo.training.neural.batches import Block
from zoo.training.neural.optimizers import optimizer_for

Batch = dict[str, Tensor]

# Ctrl-C is heard between calls. If the machine gets four times as slow, one still takes a second.
CALL_SECONDS = 0.25


class Outcome(NamedTuple):
    """What a pass forwards and back over a batch gives."""

    gradients: list[Tensor]
    loss: Tensor  # the mean, without penalties
    state: Tensor
    others: list[Tensor]  # the model's variables that are not trained, such as dropout's seeds


class Trainer(keras.Layer):
    """A language model with its optimizer, and the state that flows from batch to batch."""

    def __init__(
        self, model: LanguageModel, train: Train, path: str = "xla", is_compiled_whole: bool = True
    ) -> None:
        super().__init__(name="trainer")
        self.model = model
        self.precision = train.precision
        first = model.initial_state(train.batch_size)
        on_tensorflow = keras.backend.backend() == "tensorflow"
        # TensorFlow keeps an int32 variable on the host, where a GPU's step cannot reach it.
        is_int32 = keras.backend.standardize_dtype(first.dtype) == "int32"
        dtype = "int64" if is_int32 and on_tensorflow else first.dtype
        self.state = self.add_weight(
            shape=first.shape, dtype=dtype, initializer="zeros", trainable=False, name="state"
        )
        self.state.assign(ops.cast(first, dtype))
        self.loss_sum = self.add_weight(shape=(), initializer="zeros", trainable=False, name="loss")
        self.average = None if train.average_after is None else Average(model.trainable_variables)
        self.built = True
        if path == "cudnn":
            model.train_on_cudnn()
        self.optimizer = optimizer_for(model, train)
        self.optimizer.build(self.trainable_variables)  # now, so that a checkpoint can fill it
        # TensorFlow cannot call cuDNN's recurrence from XLA.
        self._is_outside_xla = path == "cudnn" and on_tensorflow
        self._is_compiled_whole = is_compiled_whole and not self._is_outside_xla
        self._steps = backend.compiled_steps(
            self.step, self.all_variables(), self._is_compiled_whole
        )
        self._has_compiled = False
        self.step_seconds: float | None = None  # in the last call, unless that one compiled

    @property
    def steps_a_call(self) -> int:
        """How many steps fit in CALL_SECONDS, at the speed of the last call."""
        return max(int(CALL_SECONDS / self.step_seconds), 1) if self.step_seconds else 1

    def take_steps(self, block: Block, first_step: int, learning_rates: Sequence[float]) -> None:
        """Take a step at each rate, on the block's batches from `first_step`, and wait for them."""
        start = block.steps.index(first_step)
        began = time.perf_counter()
        stop = start + len(learning_rates)
        rates = np.zeros(len(block.steps), np.float32)  # one shape, so that it compiles once
        rates[start:stop] = learning_rates
        reached = self._steps(block.arrays, rates, start, stop)
        if not np.isfinite(ops.convert_to_numpy(self.loss_sum)):
            raise Diverged(block.first_step + reached)
        if self._has_compiled:
            self.step_seconds = (time.perf_counter() - began) / len(learning_rates)
        self._has_compiled = True

    def step(self, batch: Batch, learning_rate: Tensor) -> Tensor:
        """One step of gradient descent. Returns whether the loss is still finite."""
        weights = [ops.copy(variable.value) for variable in self.model.trainable_variables]
        others = [ops.copy(variable.value) for variable in self.model.non_trainable_variables]
        outcome = self.gradients(weights, others, self._with_state(batch))
        update = self._update if self._is_compiled_whole else backend.on_xla(self._update)
        update(outcome, learning_rate)
        return ops.isfinite(outcome.loss)

    def gradients(self, weights: list[Tensor], others: list[Tensor], batch: Batch) -> Outcome:
        """Find the gradients of a batch's loss.

        They stop at the batch's first state: this is truncated backpropagation through time.
        """
        model = self.model
        variables = [*model.trainable_variables, *model.non_trainable_variables]

        def objective(weights: list[Tensor]) -> tuple[Tensor, tuple[Tensor, Tensor, list[Tensor]]]:
            mapping = list(zip(variables, [*weights, *others], strict=True))
            with keras.StatelessScope(mapping, collect_losses=True) as scope:
                loss, state = self(batch, training=True)
                penalties = sum(model.losses)
            after = [scope.get_current_value(one) for one in model.non_trainable_variables]
            return loss + penalties, (loss, state, after)

        gradients, rest = backend.gradient_with_aux(objective, weights)
        return Outcome([backend.dense(gradient) for gradient in gradients], *rest)

    def call(self, batch: Batch, training: bool = False) -> tuple[Tensor, Tensor]:
        with backend.uncompiled_step() if self._is_outside_xla else contextlib.nullcontext():
            return self.loss_of(batch)

    def loss_of(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The batch's mean loss, and the state after it."""
        with products_in(self.precision):
            features, state = self.model.features(batch["tokens"], batch["state"], training=True)
            features = ops.reshape(features, (-1, features.shape[-1]))
            head = self.model.head
            targets = ops.reshape(batch["targets"], (-1,))
            if "candidates" in batch:
                candidates, log_weights = batch["candidates"][0], batch["log_weights"][0]
                return head.sampled_loss(features, targets, candidates, log_weights), state
            if isinstance(head, Head):
                return head.mean_loss(features, targets), state
            return ops.mean(softmax_nats(head(features), targets)), state

    def averaged(self) -> contextlib.AbstractContextManager[None]:
        """A context in which the model has the weights that are scored and kept."""
        return self.average.in_place() if self.average else contextlib.nullcontext()

    def all_variables(self) -> list[keras.Variable]:
        """All that a resumed run needs: weights, dropout seeds, state and the optimizer's."""
        return [*self.trainable_variables, *self.non_trainable_variables, *self.optimizer.variables]

    def _with_state(self, batch: Batch) -> Batch:
        """Add each row's state to a batch: its last, unless it starts afresh or brings its own."""
        if "state" in batch:
            return batch
        fresh = ops.reshape(batch["fresh"], (-1,) + (1,) * (len(self.state.shape) - 1))
        first = self.model.initial_state(self.state.shape[0])
        state = ops.where(fresh, first, ops.cast(self.state, first.dtype))
        return {name: rows for name, rows in batch.items() if name != "fresh"} | {"state": state}

    def _update(self, outcome: Outcome, learning_rate: Tensor) -> None:
        if self.average:
            self.average.update()
        self.optimizer.learning_rate.assign(learning_rate)
        self.optimizer.apply(outcome.gradients, self.trainable_variables)
        for variable, value in zip(self.model.non_trainable_variables, outcome.others, strict=True):
            variable.assign(value)
        self.state.assign(ops.cast(outcome.state, self.state.dtype))
        self.loss_sum.assign_add(outcome.loss)


def save_snapshot(run: Run, trainer: Trainer, step: int, tokens_seen: int) -> None:
    """Keep the weights of a step in train.keep_at, which can then be used as RUN@STEP."""
    with trainer.averaged():
        weights = weights_of(trainer.model)
    path = run.snapshot_path(step)
    path.parent.mkdir(exist_ok=True)
    write_arrays(path, weights, {"step": step, "tokens_seen": tokens_seen})
