"""The Mogrifier LSTM (Melis et al. 2020): input and hidden vector gate each other before a step."""

import keras
from keras import ops

from zoo.backend import Tensor, scan
from zoo.models.layers.initializers import initializer
from zoo.models.layers.precision import product
from zoo.models.layers.recurrence import Carry, Cell, Recurrence
from zoo.settings.models import Mogrifier


class Mogrification(Recurrence):
    def __init__(
        self, settings: Mogrifier, cell: Cell, input_size: int, width: int, name: str
    ) -> None:
        super().__init__(settings, cell, input_size, width, name)
        self.map_scale = settings.map_scale
        with keras.name_scope(name):
            # A round's map is one matrix or, at low rank, the product of two.
            self.maps = [
                [
                    self.add_weight(
                        shape=shape,
                        initializer=initializer(settings, "kernel", width),
                        name=f"round_{number}_{part}",
                    )
                    for part, shape in enumerate(shapes, 1)
                ]
                for number, shapes in enumerate(settings.map_shapes(input_size, width), 1)
            ]

    def mogrify(self, x: Tensor, h: Tensor, maps: list[list[Tensor]]) -> tuple[Tensor, Tensor]:
        for number, factors in enumerate(maps, 1):
            mapped = h if number % 2 else x
            for factor in factors:
                mapped = ops.matmul(mapped, factor)
            gate = 2 * ops.sigmoid(self.map_scale * mapped)
            x, h = (gate * x, h) if number % 2 else (x, gate * h)
        return x, h

    def gates(self, inputs: Tensor, hidden_before: Tensor) -> tuple[Tensor, ...]:
        return super().gates(*self.mogrify(inputs, hidden_before, self.maps))

    def call(
        self, inputs: Tensor, carry: Carry, ids: Tensor = None, training: bool = False
    ) -> tuple[Tensor, Carry]:
        inputs = inputs if ids is None else ops.take(inputs, ids, axis=0)
        # The input now depends on the state, so its product cannot leave the loop.
        matrix = self.weight_drop(ops.convert_to_tensor(self.recurrent_kernel), training=training)
        kernel, bias = ops.convert_to_tensor(self.kernel), ops.convert_to_tensor(self.bias)
        maps = [[ops.convert_to_tensor(factor) for factor in factors] for factors in self.maps]

        def step(carry: Carry, x: Tensor) -> tuple[Carry, Tensor]:
            x, h = self.mogrify(x, carry[0], maps)
            carry, _ = self.cell.step(product(x, kernel) + bias, product(h, matrix), carry)
            return carry, carry[0]

        carry, outputs = scan(step, tuple(carry), inputs)
        return outputs, carry
