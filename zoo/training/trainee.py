"""What `fit` trains: a language model, wrapped so that its state flows from batch to batch."""

from typing import Any

import keras
from keras import ops

from zoo.backend import Tensor
from zoo.models.language_model import LanguageModel
from zoo.settings import Train
from zoo.training.optimizers import build_optimizer


class Trainee(keras.Model):
    def __init__(self, model: LanguageModel, train: Train) -> None:
        super().__init__(name="trainee")
        self.model = model
        first = model.initial_state(train.batch_size)
        self.state = self.add_weight(
            shape=first.shape, dtype=first.dtype, initializer="zeros", trainable=False, name="state"
        )
        self.state.assign(first)
        self.loss_sum = self.add_weight(shape=(), initializer="zeros", trainable=False, name="loss")
        self.built = True
        self.compile(optimizer=build_optimizer(train), jit_compile=True)
        self.optimizer.build(self.trainable_variables)  # now, so that a checkpoint can fill it

    def call(self, batch: dict[str, Tensor], training: bool = False) -> Tensor:
        """The batch's mean loss. Gradients stop at the state: truncated backpropagation."""
        if "state" in batch:
            state = batch["state"]
        else:
            fresh = ops.reshape(batch["fresh"], (-1,) + (1,) * (len(self.state.shape) - 1))
            carried = ops.convert_to_tensor(self.state)
            state = ops.where(fresh, self.model.initial_state(carried.shape[0]), carried)
        nats, state = self.model.nats(batch["tokens"], batch["targets"], state, training=training)
        loss = ops.mean(nats)
        self.state.assign(ops.stop_gradient(state))
        self.loss_sum.assign_add(ops.stop_gradient(loss))
        return loss

    def compute_loss(
        self, x: Any = None, y: Any = None, y_pred: Any = None, *_: Any, **__: Any
    ) -> Tensor:
        return y_pred + sum(self.losses)  # a user's layers may add penalties

    def all_variables(self) -> list[keras.Variable]:
        """All that a resumed run needs: weights, dropout seeds, state and the optimizer's."""
        return [*self.trainable_variables, *self.non_trainable_variables, *self.optimizer.variables]
