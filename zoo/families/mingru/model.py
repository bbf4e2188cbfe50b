"""minGRU (Feng et al. 2024): h <- a h + b, where a and b depend on the input alone."""

from keras import ops

from zoo.backend import Tensor
from zoo.families.base.mixer import Gates, Memory, Mixer, split
from zoo.families.mingru.settings import MinGRU
from zoo.layers.precision import product


class MinGRUMixer(Mixer):
    def __init__(self, settings: MinGRU, name: str) -> None:
        width = settings.hidden_size
        units = settings.expansion * settings.hidden_size
        super().__init__(settings, name, width, (units,))
        self.units = units
        self.project = self.matrix("project", width, 2 * units)
        self.merge = self.output_matrix("merge", units, width)

    def call(
        self, x: Tensor, recent: Tensor, memory: Memory, training: bool = False
    ) -> tuple[Tensor, Tensor, Memory, Gates]:
        convolved, recent = self.convolve(x, recent)
        u, z = split(product(x + convolved, self.project), self.units)
        z = ops.sigmoid(z)
        candidate = ops.where(u >= 0, u + 0.5, ops.sigmoid(u))  # which is always positive
        memory, h = self.recur(memory, (z, candidate))
        return product(h, self.merge), recent, memory, {"forget": 1 - z}

    def step(self, memory: Memory, inputs: Memory) -> tuple[Memory, Tensor]:
        (h,) = memory
        z, candidate = inputs
        h = (1 - z) * h + z * candidate
        return (h,), h

    def chunk(self, memory: Memory, inputs: Memory) -> tuple[Memory, Tensor]:
        (first,) = memory
        z, candidate = inputs
        h = _associative_scan(1 - z, z * candidate, first[:, None])
        return (h[:, -1],), h


def _associative_scan(a: Tensor, b: Tensor, first: Tensor) -> Tensor:
    """Every h [B, T, H] of h <- a h + b, in log T rounds.

    Two steps in a row, (a1, b1) and (a2, b2), are the one step (a1 a2, a2 b1 + b2).
    """
    length, units = a.shape[1:]
    if length == 1:
        return a * first + b
    if length % 2:
        h = _associative_scan(a[:, :-1], b[:, :-1], first)
        return ops.concatenate([h, a[:, -1:] * h[:, -1:] + b[:, -1:]], axis=1)
    in_pairs = (-1, length // 2, 2 * units)
    a1, a2 = split(ops.reshape(a, in_pairs), units)
    b1, b2 = split(ops.reshape(b, in_pairs), units)
    h2 = _associative_scan(a1 * a2, a2 * b1 + b2, first)  # after the second step of each pair
    h1 = a1 * ops.concatenate([first, h2], axis=1)[:, :-1] + b1  # and after the first
    return ops.reshape(ops.concatenate([h1, h2], axis=-1), (-1, length, units))
