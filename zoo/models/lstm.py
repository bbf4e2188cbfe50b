"""The long short-term memory cell, with the gates in the order of `keras.layers.LSTM`."""

from typing import Any

import keras
import numpy as np
from keras import ops

from zoo.backend import Tensor
from zoo.models.layers.recurrence import Carry, Cell, Memo
from zoo.settings.models import Recurrent


class LSTMCell(Cell):
    carry_size = 2
    gate_names = ("input", "forget", "candidate", "output")

    def step(self, x: Tensor, r: Tensor, carry: Carry) -> tuple[Carry, Memo]:
        i, f, g, o = ops.split(x + r, 4, axis=-1)
        i, f, g, o = ops.sigmoid(i), ops.sigmoid(f), ops.tanh(g), ops.sigmoid(o)
        c = f * carry[1] + i * g
        h = o * ops.tanh(c)
        return (h, c), (i, f, g, o, carry[1])

    def step_back(self, memo: Memo, d_next: Carry) -> tuple[tuple[Tensor, ...], Carry]:
        (i, f, g, o, c_before), (d_h, d_c) = memo, d_next
        tanh_c = ops.tanh(f * c_before + i * g)
        d_c = d_c + d_h * o * (1 - tanh_c * tanh_c)
        d_gates = [
            d_c * g * i * (1 - i),
            d_c * c_before * f * (1 - f),
            d_c * i * (1 - g * g),
            d_h * tanh_c * o * (1 - o),
        ]
        # The cell's gradient passes back through the forget gate alone: why it lasts.
        return (ops.concatenate(d_gates, axis=-1),), (ops.zeros_like(d_h), d_c * f)

    def bias_initializer(self, settings: Recurrent, width: int) -> Any:
        if settings.init != "keras":
            return super().bias_initializer(settings, width)
        forget_gate_open = np.repeat([0.0, 1.0, 0.0, 0.0], width)
        return keras.initializers.Constant(forget_gate_open.astype("float32"))
