"""Keras's optimizers, with global clipping that is right for embeddings and keeps a tally."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
from keras import ops

from zoo import backend
from zoo.backend import Tensor
from zoo.layers.language_model import LanguageModel
from zoo.settings import Train


class Clipping(keras.optimizers.Optimizer):
    """Clips the gradients by their global norm, before a Keras optimizer applies them.

    Keras's own `global_clipnorm` squares an embedding's repeated rows before it sums them.
    """

    def __init__(self, limit: float | None, decay_in_gradient: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.limit, self.decay_in_gradient = limit, decay_in_gradient
        # Since they were last read: the sum of the norms, and how many steps were clipped.
        self.tally = self.add_variable((2,), name="tally")

    def build(self, variables: Sequence[keras.Variable]) -> None:
        super().build(variables)
        self.trained = lambda: variables  # behind a function, or Keras would count them as ours

    def apply(self, grads: Sequence[Tensor], trainable_variables: Any = None) -> None:
        variables = trainable_variables or self.trained()
        grads = [
            ops.zeros_like(variable) if grad is None else backend.dense(grad)
            for grad, variable in zip(grads, variables, strict=True)
        ]
        norm = ops.sqrt(sum(ops.sum(ops.square(grad)) for grad in grads))
        scale = self.limit / ops.maximum(norm, self.limit) if self.limit else ops.ones(())
        is_clipped = norm > (self.limit or norm)  # never, if there is no limit
        self.tally.assign_add(ops.stack([norm, ops.cast(is_clipped, "float32")]))
        grads = [grad * scale for grad in grads]
        if self.decay_in_gradient:
            grads = [g + self.decay_in_gradient * v for g, v in zip(grads, variables, strict=True)]
        super().apply(grads, trainable_variables)


class SGD(Clipping, keras.optimizers.SGD):
    pass


class Adam(Clipping, keras.optimizers.Adam):
    pass


OPTIMIZERS: dict[str, Callable[[Train], Clipping]] = {
    "sgd": lambda t: SGD(t.clipnorm, t.weight_decay, learning_rate=t.learning_rate),
    "adam": lambda t: Adam(t.clipnorm, t.weight_decay, learning_rate=t.learning_rate),
    "adamw": lambda t: Adam(
        t.clipnorm, learning_rate=t.learning_rate, weight_decay=t.weight_decay or None
    ),
}


def optimizer_for(model: LanguageModel, train: Train) -> Clipping:
    optimizer = OPTIMIZERS[train.optimizer](train)
    optimizer.exclude_from_weight_decay(model.undecayed_weights(), var_names=["bias"])
    return optimizer
