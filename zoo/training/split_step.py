"""A step whose rows are split: among TensorFlow's replicas, and into parts taken in turn.

Each part keeps its own rows of the state. The gradients are summed first and clipped afterwards,
so the step is the one that a single large device would take. The variables stay ordinary ones, so
checkpoints do not depend on how a run was split.
"""

from typing import Any

import keras
from keras import ops

from zoo import backend
from zoo.backend import Tensor
from zoo.layers.language_model import LanguageModel
from zoo.settings import Train
from zoo.training.trainer import Trainer

Batch = dict[str, Tensor]


class SplitTrainer(Trainer):
    def __init__(self, model: LanguageModel, train: Train, strategy: Any = None) -> None:
        super().__init__(model, train)
        self._parts, self._strategy = train.accumulate, lambda: strategy

    def train_step(self, state: Any, data: Any) -> tuple[dict[str, Tensor], Any]:
        """JAX's form. Its devices share a batch by themselves, through `keras.distribution`."""
        groups = (self.trainable_variables, self.non_trainable_variables, self.optimizer.variables)
        values = [value for group in state[:3] for value in group]
        with keras.StatelessScope(list(zip(self.all_variables(), values, strict=True))) as scope:
            batch = keras.utils.unpack_x_y_sample_weight(data)[0]
            loss = self._update(*self._in_turn(*self._arguments(batch)))
        updated = ([scope.get_current_value(variable) for variable in group] for group in groups)
        return {"loss": loss}, (*updated, state[3])

    def step_function(self) -> Any:
        if keras.backend.backend() == "jax":
            return super().step_function()
        import tensorflow as tf

        # Compiled apart, since XLA cannot compile the exchange between them.
        in_turn, update = (
            tf.function(lambda *a, f=f: f(*a), jit_compile=True, autograph=False)
            for f in (self._in_turn, self._update)
        )

        def step(iterator: Any) -> dict[str, Tensor]:
            arguments, strategy = self._arguments(next(iterator)), self._strategy()
            results = (
                _on_replicas(strategy, in_turn, *arguments) if strategy else in_turn(*arguments)
            )
            return {"loss": update(*results)}

        return tf.function(step, autograph=False)

    def _arguments(self, batch: Batch) -> tuple[list[Tensor], list[Tensor], Batch]:
        groups = (self.model.trainable_variables, self.model.non_trainable_variables)
        weights, others = ([ops.copy(variable.value) for variable in group] for group in groups)
        rows = {key: value for key, value in batch.items() if key != "fresh"}
        return weights, others, rows | {"state": self.starting_state(batch)}

    def _in_turn(
        self, weights: list[Tensor], others: list[Tensor], batch: Batch
    ) -> tuple[Any, ...]:
        """The mean gradients and loss of `batch`, its state, and the dropout seeds moved on."""

        def add_part(carry: Any, part: Batch) -> tuple[Any, Tensor]:
            sums, others = carry
            gradients, (loss, state, others) = backend.gradient_and_rest(
                lambda at: self._objective(at, others, part), weights
            )
            new = [*map(backend.dense, gradients), loss]
            return ([s + n / self._parts for s, n in zip(sums, new, strict=True)], others), state

        parts = {k: ops.reshape(v, (self._parts, -1, *v.shape[1:])) for k, v in batch.items()}
        zeros = [*map(ops.zeros_like, weights), ops.zeros(())]
        (sums, others), states = backend.scan(add_part, (zeros, others), parts)
        return sums[:-1], sums[-1], ops.reshape(states, batch["state"].shape), others

    def _objective(self, weights: list[Tensor], others: list[Tensor], part: Batch) -> Any:
        model = self.model
        variables = [*model.trainable_variables, *model.non_trainable_variables]
        mapping = list(zip(variables, [*weights, *others], strict=True))
        with keras.StatelessScope(mapping, collect_losses=True) as scope:
            loss, state = self.loss_of(part, part["state"])
            objective = loss + sum(model.losses)
        others = [scope.get_current_value(variable) for variable in model.non_trainable_variables]
        return objective, (loss, state, others)

    def _update(
        self, gradients: list[Tensor], loss: Tensor, state: Tensor, others: list[Tensor]
    ) -> Tensor:
        for variable, value in zip(self.model.non_trainable_variables, others, strict=True):
            variable.assign(value)
        self.remember(loss, state)
        self.optimizer.apply(gradients, self.trainable_variables)
        return loss


def _on_replicas(
    strategy: Any, in_turn: Any, weights: list[Tensor], others: list[Tensor], batch: Batch
) -> tuple[Any, ...]:
    import tensorflow as tf

    count = strategy.num_replicas_in_sync

    def replica() -> tuple[Any, ...]:
        context = tf.distribute.get_replica_context()
        number = context.replica_id_in_sync_group
        rows = {
            key: tf.gather(tf.stack(tf.split(whole, count)), number) for key, whole in batch.items()
        }
        # A seed is a pair, and no two replicas may draw the same masks.
        is_seed = [value.shape == (2,) and value.dtype.is_integer for value in others]
        shifts = [
            tf.cast([number * seed, 0], v.dtype) if seed else 0
            for v, seed in zip(others, is_seed, strict=True)
        ]
        seeds = [value + shift for value, shift in zip(others, shifts, strict=True)]
        gradients, loss, state, seeds = in_turn(weights, seeds, rows)
        # As floats, with zeros for the other replicas' rows, the state is gathered by the same sum.
        own = tf.reshape(tf.one_hot(number, count), [count] + [1] * len(state.shape))
        placed = tf.reshape(own * tf.cast(state, tf.float32), batch["state"].shape)
        *sums, state = context.all_reduce("sum", [*(x / count for x in [*gradients, loss]), placed])
        seeds = [value - shift for value, shift in zip(seeds, shifts, strict=True)]
        return sums[:-1], sums[-1], tf.cast(state, batch["state"].dtype), seeds

    return tuple(strategy.experimental_local_results(strategy.run(replica))[0])
