"""The plain recurrent cell: h' = f(input W + b + h U), as in `keras.layers.SimpleRNN`."""

from keras import ops

from zoo.backend import Tensor
from zoo.models.layers.recurrence import Carry, Cell, Memo


class RNNCell(Cell):
    gate_names = ("hidden",)

    def __init__(self, activation: str) -> None:
        self.activation = activation

    def step(self, x: Tensor, r: Tensor, carry: Carry) -> tuple[Carry, Memo]:
        h = ops.tanh(x + r) if self.activation == "tanh" else ops.relu(x + r)
        return (h,), (h,)

    def step_back(self, memo: Memo, d_next: Carry) -> tuple[tuple[Tensor, ...], Carry]:
        (h,), (d_h,) = memo, d_next
        slope = 1 - h * h if self.activation == "tanh" else ops.cast(h > 0, h.dtype)
        return (d_h * slope,), (ops.zeros_like(d_h),)
