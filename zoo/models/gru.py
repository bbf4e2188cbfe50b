"""The gated recurrent unit, as in `keras.layers.GRU`: the reset gate acts after the product."""

from keras import ops

from zoo.backend import Tensor
from zoo.models.layers.recurrence import Carry, Cell, Memo


class GRUCell(Cell):
    gate_names = ("update", "reset", "candidate")

    def step(self, x: Tensor, r: Tensor, carry: Carry) -> tuple[Carry, Memo]:
        x_update, x_reset, x_candidate = ops.split(x, 3, axis=-1)
        r_update, r_reset, r_candidate = ops.split(r, 3, axis=-1)
        update = ops.sigmoid(x_update + r_update)
        reset = ops.sigmoid(x_reset + r_reset)
        candidate = ops.tanh(x_candidate + reset * r_candidate)
        h = update * carry[0] + (1 - update) * candidate
        return (h,), (update, reset, candidate, r_candidate, carry[0])

    def step_back(self, memo: Memo, d_next: Carry) -> tuple[tuple[Tensor, ...], Carry]:
        (update, reset, candidate, r_candidate, h), (d_h,) = memo, d_next
        d_candidate = d_h * (1 - update) * (1 - candidate * candidate)
        d_update = d_h * (h - candidate) * update * (1 - update)
        d_reset = d_candidate * r_candidate * reset * (1 - reset)
        d_x = ops.concatenate([d_update, d_reset, d_candidate], axis=-1)
        d_r = ops.concatenate([d_update, d_reset, d_candidate * reset], axis=-1)
        return (d_x, d_r), (d_h * update,)
