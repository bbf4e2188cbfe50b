"""The Mogrifier LSTM (Melis et al. 2020): input and hidden vector gate each other before a step."""

import keras
from keras import ops

from zoo.backend import Tensor
from zoo.families.mogrifier.settings import Mogrifier
from zoo.layers.precision import product
from zoo.layers.recurrence import Carry, Memo, Recurrence, Step, unroll


class Mogrification(Recurrence):
    """An LSTM layer that mogrifies its input and its hidden vector before each step."""

    def __init__(self, settings: Mogrifier, input_size: int, width: int, name: str) -> None:
        super().__init__(settings, input_size, width, name)
        self.map_scale = settings.map_scale
        with keras.name_scope(name):
            # A round's map is one matrix or, at low rank, the product of two.
            self.maps = [
                [
                    self.add_weight(
                        shape=shape,
                        initializer=settings.initializers()("kernel", width),
                        name=f"round_{number}_{part}",
                    )
                    for part, shape in enumerate(shapes, 1)
                ]
                for number, shapes in enumerate(settings.map_shapes(input_size, width), 1)
            ]

    def mogrify(self, x: Tensor, h: Tensor, maps: list[list[Tensor]]) -> tuple[Tensor, Tensor]:
        """Odd rounds gate x by h, through a map Q. Even rounds gate h by x, through a map R."""
        for number, factors in enumerate(maps, 1):
            if number % 2:
                x = 2 * ops.sigmoid(self._mapped(h, factors)) * x
            else:
                h = 2 * ops.sigmoid(self._mapped(x, factors)) * h
        return x, h

    def _mapped(self, vector: Tensor, factors: list[Tensor]) -> Tensor:
        for factor in factors:
            vector = ops.matmul(vector, factor)
        return self.map_scale * vector

    def stepping(self, inputs: Tensor, training: bool = False) -> tuple[Step, Tensor]:
        # The input now depends on the state, so its product cannot leave the loop.
        matrix = self.weight_drop(ops.convert_to_tensor(self.recurrent_kernel), training=training)
        kernel = ops.convert_to_tensor(self.kernel)
        bias = ops.convert_to_tensor(self.bias)
        maps = [[ops.convert_to_tensor(factor) for factor in factors] for factors in self.maps]

        def step(carry: Carry, x: Tensor) -> tuple[Carry, Memo]:
            x, h = self.mogrify(x, carry[0], maps)
            return self.cell.step(product(x, kernel) + bias, product(h, matrix), carry)

        return step, inputs

    def call(
        self, inputs: Tensor, carry: Carry, ids: Tensor = None, training: bool = False
    ) -> tuple[Tensor, Carry]:
        if ids is not None:
            inputs = ops.take(inputs, ids, axis=0)
        step, sequence = self.stepping(inputs, training)
        return unroll(step, sequence, carry)
