"""What `fit` trains: a language model, wrapped so that its state flows from batch to batch."""

from typing import Any

import keras
from keras import ops

from zoo.backend import Tensor
from zoo.models.language_model import LanguageModel
from zoo.models.layers.ends import Head
from zoo.models.layers.loss import softmax_nats
from zoo.models.layers.precision import products_in
from zoo.settings import Train
from zoo.training.averaging import Average
from zoo.training.optimizers import build_optimizer


class Trainee(keras.Model):
    def __init__(self, model: LanguageModel, train: Train, path: str = "xla") -> None:
        super().__init__(name="trainee")
        self.model, self.precision = model, train.precision
        first = model.initial_state(train.batch_size)
        self.state = self.add_weight(
            shape=first.shape, dtype=first.dtype, initializer="zeros", trainable=False, name="state"
        )
        self.state.assign(first)
        self.loss_sum = self.add_weight(shape=(), initializer="zeros", trainable=False, name="loss")
        self.average = None if train.average_after is None else Average(model.trainable_variables)
        self.built = True
        for layer in model.stack if path == "cudnn" else []:
            layer.train_on_stock_layer(getattr(keras.layers, model.name.upper()))
        # TensorFlow cannot call cuDNN's recurrence from XLA.
        is_compiled = path == "xla" or keras.backend.backend() == "jax"
        self.compile(optimizer=build_optimizer(train), jit_compile=is_compiled)
        self.optimizer.build(self.trainable_variables)  # now, so that a checkpoint can fill it

    def call(self, batch: dict[str, Tensor], training: bool = False) -> Tensor:
        """The batch's mean loss. Gradients stop at the state: truncated backpropagation."""
        loss, state = self.loss_of(batch, self.starting_state(batch))
        self.remember(loss, state)
        return loss

    def starting_state(self, batch: dict[str, Tensor]) -> Tensor:
        if "state" in batch:
            return batch["state"]
        fresh = ops.reshape(batch["fresh"], (-1,) + (1,) * (len(self.state.shape) - 1))
        carried = ops.convert_to_tensor(self.state)
        return ops.where(fresh, self.model.initial_state(carried.shape[0]), carried)

    def loss_of(self, batch: dict[str, Tensor], state: Tensor) -> tuple[Tensor, Tensor]:
        with products_in(self.precision):
            features, state = self.model.features(batch["tokens"], state, training=True)
            features, head = ops.reshape(features, (-1, features.shape[-1])), self.model.head
            targets = ops.reshape(batch["targets"], (-1,))
            if isinstance(head, Head):
                return head.mean_loss(features, targets), state
            return ops.mean(softmax_nats(head(features), targets)), state

    def remember(self, loss: Tensor, state: Tensor) -> None:
        if self.average:
            self.average.update()
        self.state.assign(ops.stop_gradient(state))
        self.loss_sum.assign_add(ops.stop_gradient(loss))

    def compute_loss(
        self, x: Any = None, y: Any = None, y_pred: Any = None, *_: Any, **__: Any
    ) -> Tensor:
        return y_pred + sum(self.losses)  # a user's layers may add penalties

    def all_variables(self) -> list[keras.Variable]:
        """All that a resumed run needs: weights, dropout seeds, state and the optimizer's."""
        return [*self.trainable_variables, *self.non_trainable_variables, *self.optimizer.variables]
