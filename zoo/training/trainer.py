"""What `fit` trains: a language model, wrapped so that its state flows from batch to batch."""

import contextlib
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

from zoo import backend
from zoo.backend import Tensor
from zoo.layers.head import Head
from zoo.layers.language_model import LanguageModel
from zoo.layers.loss import softmax_nats
from zoo.layers.precision import products_in
from zoo.settings import Train
from zoo.training.averaging import Average
from zoo.training.optimizers import optimizer_for


class Trainer(keras.Model):
    train_function: Any

    def __init__(self, model: LanguageModel, train: Train, path: str = "xla") -> None:
        super().__init__(name="trainer")
        self.model, self.precision = model, train.precision
        first = model.initial_state(train.batch_size)
        # TensorFlow keeps an int32 variable on the host, where a GPU's step cannot reach it.
        is_int32 = keras.backend.standardize_dtype(first.dtype) == "int32"
        dtype = "int64" if is_int32 and keras.backend.backend() == "tensorflow" else first.dtype
        self.state = self.add_weight(
            shape=first.shape, dtype=dtype, initializer="zeros", trainable=False, name="state"
        )
        self.state.assign(ops.cast(first, dtype))
        self.learning_rate = train.learning_rate  # of the next step
        self.loss_sum = self.add_weight(shape=(), initializer="zeros", trainable=False, name="loss")
        self.average = None if train.average_after is None else Average(model.trainable_variables)
        self.built = True
        if path == "cudnn":
            model.train_on_cudnn()
        # TensorFlow cannot call cuDNN's recurrence from XLA.
        is_compiled = path == "xla" or keras.backend.backend() == "jax"
        self.compile(optimizer=optimizer_for(model, train), jit_compile=is_compiled)
        self.optimizer.build(self.trainable_variables)  # now, so that a checkpoint can fill it

    def call(self, batch: dict[str, Tensor], training: bool = False) -> Tensor:
        """The batch's mean loss. Gradients stop at the state: truncated backpropagation."""
        with contextlib.nullcontext() if self.jit_compile else backend.uncompiled_step():
            loss, state = self.loss_of(batch, self.starting_state(batch))
        self.remember(loss, state)
        return loss

    def make_train_function(self, force: bool = False) -> None:
        """A step that reports the loss of the one before, so that the device always has work."""
        if self.train_function is not None and not force:
            return
        step, logs = self.step_function(), [{"loss": 0.0}]
        rate = self.optimizer.learning_rate
        place = [variable is rate for variable in self.optimizer.variables].index(True)

        def on_tensorflow(iterator: Any) -> Any:
            rate.assign(self.learning_rate)
            logs.append(step(iterator))
            return logs.pop(0)

        def on_jax(state: Any, iterator: Any) -> Any:
            # `fit` holds the variables' values. Assigning to one would mean fetching them all.
            optimizer = [*state[2][:place], np.float32(self.learning_rate), *state[2][place + 1 :]]
            latest, state = step((*state[:2], optimizer, state[3]), iterator)
            logs.append(latest)
            return logs.pop(0), state

        self.train_function = on_jax if keras.backend.backend() == "jax" else on_tensorflow

    def step_function(self) -> Callable[..., Any]:
        super().make_train_function(force=True)
        return self.train_function

    def starting_state(self, batch: dict[str, Tensor]) -> Tensor:
        if "state" in batch:
            return batch["state"]
        fresh = ops.reshape(batch["fresh"], (-1,) + (1,) * (len(self.state.shape) - 1))
        first = self.model.initial_state(self.state.shape[0])
        return ops.where(fresh, first, ops.cast(self.state, first.dtype))

    def loss_of(self, batch: dict[str, Tensor], state: Tensor) -> tuple[Tensor, Tensor]:
        with products_in(self.precision):
            features, state = self.model.features(batch["tokens"], state, training=True)
            features, head = ops.reshape(features, (-1, features.shape[-1])), self.model.head
            targets = ops.reshape(batch["targets"], (-1,))
            if "candidates" in batch:
                drawn = batch["candidates"][0], batch["log_weights"][0]
                return head.sampled_loss(features, targets, *drawn), state
            if isinstance(head, Head):
                return head.mean_loss(features, targets), state
            return ops.mean(softmax_nats(head(features), targets)), state

    def remember(self, loss: Tensor, state: Tensor) -> None:
        if self.average:
            self.average.update()
        self.state.assign(ops.cast(ops.stop_gradient(state), self.state.dtype))
        self.loss_sum.assign_add(ops.stop_gradient(loss))

    def compute_loss(
        self, x: Any = None, y: Any = None, y_pred: Any = None, *_: Any, **__: Any
    ) -> Tensor:
        return y_pred + sum(self.losses)  # a user's layers may add penalties

    def averaged(self) -> contextlib.AbstractContextManager[None]:
        """For a while, the model has the weights that are scored and kept."""
        return self.average.in_place() if self.average else contextlib.nullcontext()

    def all_variables(self) -> list[keras.Variable]:
        """All that a resumed run needs: weights, dropout seeds, state and the optimizer's."""
        return [*self.trainable_variables, *self.non_trainable_variables, *self.optimizer.variables]
