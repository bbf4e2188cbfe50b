"""A step whose rows are split: among TensorFlow's replicas, and into parts taken in turn.

Each part keeps its own rows of the state. The gradients are summed first and clipped afterwards,
so the step is the one that a single large device would take. The variables stay ordinary ones, so
checkpoints do not depend on how a run was split.
"""

from typing import Any

from keras import ops

from zoo import backend
from zoo.backend import Tensor
from zoo.layers.language_model import LanguageModel
from zoo.settings import Train
from zoo.training.neural.trainer import Batch, Outcome, Trainer


class SplitTrainer(Trainer):
    """A trainer that splits its batch. JAX's devices share it by themselves, with no `strategy`."""

    def __init__(self, model: LanguageModel, train: Train, strategy: Any = None) -> None:
        # XLA cannot compile the exchange between replicas, so what is around it is compiled apart.
        super().__init__(model, train, is_compiled_whole=strategy is None)
        self._parts = train.accumulate
        self._strategy = lambda: strategy  # behind a function, so that Keras does not track it

    def gradients(self, weights: list[Tensor], others: list[Tensor], batch: Batch) -> Outcome:
        if strategy := self._strategy():
            return _on_replicas(strategy, backend.on_xla(self._in_turn), weights, others, batch)
        return self._in_turn(weights, others, batch)

    def _in_turn(self, weights: list[Tensor], others: list[Tensor], batch: Batch) -> Outcome:
        """Take the parts of a batch one after another, and average their gradients and losses."""

        def add_part(carry: Any, part: Batch) -> tuple[Any, Tensor]:
            sums, others = carry
            gradients, loss, state, others = Trainer.gradients(self, weights, others, part)
            new = [*gradients, loss]
            return ([s + n / self._parts for s, n in zip(sums, new, strict=True)], others), state

        parts = {k: ops.reshape(v, (self._parts, -1, *v.shape[1:])) for k, v in batch.items()}
        zeros = [*map(ops.zeros_like, weights), ops.zeros(())]
        (sums, others), states = backend.scan(add_part, (zeros, others), parts)
        return Outcome(sums[:-1], sums[-1], ops.reshape(states, batch["state"].shape), others)


def _on_replicas(
    strategy: Any, in_turn: Any, weights: list[Tensor], others: list[Tensor], batch: Batch
) -> Outcome:
    """Give each replica its rows of the batch, and average their gradients and losses."""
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
            tf.cast([number, 0], v.dtype) if seed else 0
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

    return Outcome(*strategy.experimental_local_results(strategy.run(replica))[0])
