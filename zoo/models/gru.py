"""The gated recurrent unit, as in `keras.layers.GRU`: the reset gate acts after the product."""

from keras import ops

from zoo.backend import Tensor
from zoo.models.layers.recurrence import Carry, Cell


class GRUCell(Cell):
    gate_names = ("update", "reset", "candidate")

    def gates(self, x: Tensor, r: Tensor) -> tuple[Tensor, ...]:
        x_update, x_reset, x_candidate = ops.split(x, 3, axis=-1)
        r_update, r_reset, r_candidate = ops.split(r, 3, axis=-1)
        update = ops.sigmoid(x_update + r_update)
        reset = ops.sigmoid(x_reset + r_reset)
        return update, reset, ops.tanh(x_candidate + reset * r_candidate)

    def step(self, x: Tensor, r: Tensor, carry: Carry) -> Carry:
        (h,), (update, _, candidate) = carry, self.gates(x, r)
        return (update * h + (1 - update) * candidate,)

    def step_back(
        self, x: Tensor, r: Tensor, carry: Carry, d_next: Carry
    ) -> tuple[tuple[Tensor, ...], Carry]:
        (h,), (d_h,), (update, reset, candidate) = carry, d_next, self.gates(x, r)
        d_candidate = d_h * (1 - update) * (1 - candidate * candidate)
        d_update = d_h * (h - candidate) * update * (1 - update)
        d_reset = d_candidate * ops.split(r, 3, axis=-1)[2] * reset * (1 - reset)
        d_x = ops.concatenate([d_update, d_reset, d_candidate], axis=-1)
        d_r = ops.concatenate([d_update, d_reset, d_candidate * reset], axis=-1)
        return (d_x, d_r), (d_h * update,)
