"""The sLSTM (Beck et al. 2024): an LSTM with an exponential input gate and a normaliser.

Its gates see h, so it has no parallel form. m rescales c and n, as it does in the mLSTM.
"""

import numpy as np
from keras import ops

from zoo.backend import Tensor, scan
from zoo.families.base.matrix_memory import NEVER
from zoo.families.base.mixer import Gates, Memory, Mixer, by_head, heads_joined, layer_norm, silu
from zoo.families.xlstm.settings import XLSTM
from zoo.layers.precision import product
from zoo.layers.recurrence import unroll_for_training


def cell_step(x: Tensor, r: Tensor, memory: Memory) -> tuple[Memory, Memory]:
    """One step: from x = input W + b and r = h R, it returns the new memory and the gates."""
    _, c, n, m = memory
    log_i, F, Z, O = ops.split(x + r, 4, axis=-1)  # noqa: E741, the paper's letter
    log_kept = ops.where(n > 0, ops.log_sigmoid(F) + m, NEVER)  # at first there is nothing to keep
    m = ops.stop_gradient(ops.maximum(log_kept, log_i))
    f = ops.exp(log_kept - m)
    i = ops.exp(log_i - m)
    z = ops.tanh(Z)
    o = ops.sigmoid(O)
    c = f * c + i * z
    n = f * n + i
    h = o * c / n
    return (h, c, n, m), (ops.sigmoid(F), z, o)


class SLSTMMixer(Mixer):
    def __init__(self, settings: XLSTM, name: str) -> None:
        width, heads = settings.hidden_size, settings.heads
        size = width // heads
        vector = (width,)
        super().__init__(settings, name, width, vector, vector, vector, vector)  # h, c, n and m
        self.heads, self.width = heads, width
        self.convolution_bias = self.vector("convolution_bias", np.zeros(width))
        self.input_forget = self.matrix("input_forget", width, 2 * width)
        self.candidate_output = self.matrix("candidate_output", width, 2 * width)
        self.recurrent = self.matrix("recurrent", width, 4 * size)  # each head's R, stacked
        biases = np.zeros((4, heads, size))
        biases[1] = np.linspace(-5, 5, size)  # forget gates, from the shortest memory to a long one
        self.gate_bias = self.vector("gate_bias", biases.ravel())
        self.gain = self.vector("gain", np.ones(width))

    def call(
        self, x: Tensor, recent: Tensor, memory: Memory, training: bool = False
    ) -> tuple[Tensor, Tensor, Memory, Gates]:
        convolved, recent = self.convolve(x, recent)
        halves = [
            product(silu(convolved + self.convolution_bias), self.input_forget),
            product(x, self.candidate_output),
        ]
        x = ops.swapaxes(ops.concatenate(halves, axis=-1) + self.gate_bias, 0, 1)  # [T, B, 4 d]
        R = self._block_diagonal()
        gates = {}

        def step(memory: Memory, x: Tensor) -> tuple[Memory, Memory]:
            memory, gates = cell_step(x, ops.matmul(memory[0], R), memory)
            return memory, (memory[0], *gates)

        if training:
            h, *last = unroll_for_training(
                cell_step=cell_step,
                cell_step_back=None,
                x=x,
                matrix=R,
                bias=ops.zeros_like(R[0]),
                extras={},
                first=memory,
            )
            memory = tuple(last)
        else:
            memory, (h, *each) = scan(step, memory, x)
            named = zip(("forget", "candidate", "output"), each, strict=True)
            gates = {name: ops.swapaxes(gate, 0, 1) for name, gate in named}
        y = heads_joined(layer_norm(by_head(ops.swapaxes(h, 0, 1), self.heads))) * self.gain
        return y, recent, memory, gates

    def _block_diagonal(self) -> Tensor:
        """R as [d, 4 d], since one plain product is faster than a small one for each head."""
        own_head = np.repeat(np.eye(self.heads, dtype="float32"), self.width // self.heads, axis=0)
        blocks = ops.reshape(self.recurrent, (self.width, 4, 1, -1)) * own_head[:, None, :, None]
        return ops.reshape(blocks, (self.width, -1))
