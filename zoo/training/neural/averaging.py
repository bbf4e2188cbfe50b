"""The running mean of the weights, which is what gets scored once validation stalls."""

import contextlib
from collections.abc import Iterator, Sequence

import keras
from keras import ops


class Average(keras.Layer):
    def __init__(self, variables: Sequence[keras.Variable]) -> None:
        super().__init__(name="average")
        self._originals = lambda: variables  # hidden from Keras, which would count them twice
        self.means = [
            self.add_weight(shape=v.shape, initializer="zeros", trainable=False) for v in variables
        ]
        # How many weights the mean is of once the present ones are in it; 0 until it begins.
        self.count = self.add_weight(shape=(), initializer="zeros", trainable=False)
        self.built = True

    @property
    def has_begun(self) -> bool:
        return bool(ops.convert_to_numpy(self.count))

    def begin(self) -> None:
        self.count.assign(1.0)

    def update(self) -> None:
        """Take into the mean the weights that the last step left. Each step begins with this."""
        count = ops.convert_to_tensor(self.count)
        for mean, variable in zip(self.means, self._originals(), strict=True):
            mean.assign(ops.stop_gradient(mean + (variable - mean) / ops.maximum(count, 1)))
        self.count.assign(count + ops.cast(count > 0, "float32"))

    @contextlib.contextmanager
    def in_place(self) -> Iterator[None]:
        """For a while, give the model the mean of its weights up to and including these."""
        count = ops.convert_to_numpy(self.count)
        variables = self._originals()
        kept = [ops.convert_to_numpy(variable) for variable in variables] if count else []
        for variable, value, mean in zip(variables, kept, self.means, strict=False):
            before = ops.convert_to_numpy(mean)
            variable.assign(before + (value - before) / count)
        try:
            yield
        finally:
            for variable, value in zip(variables, kept, strict=False):
                variable.assign(value)


def has_stalled(checks: Sequence[float], spared: int) -> bool:
    """Whether the last check is worse than the best of all but the `spared` before it."""
    earlier = checks[: max(len(checks) - 1 - spared, 0)]
    return bool(earlier) and checks[-1] > min(earlier)
