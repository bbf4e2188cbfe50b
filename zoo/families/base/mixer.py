"""The part of a block that mixes along time, and the two ways in which it can run."""

from typing import Any

import keras
import numpy as np
from keras import ops

from zoo.backend import Tensor, scan
from zoo.families.base.block_settings import Blocks

Memory = tuple[Tensor, ...]
Gates = dict[str, Tensor]  # [B, T, heads or units] each; "forget" is the share of memory kept
CHUNK = 64  # the most tokens that a parallel form takes at once, since its work grows as the square
EPSILON = 1e-5


class Part(keras.Layer):
    """A layer of a block, which makes its weights as it is constructed."""

    def __init__(self, settings: Blocks, name: str) -> None:
        super().__init__(name=name)
        self.start = settings.initializers()

    def build(self, *shapes: object) -> None:
        """Its weights are made already."""

    def matrix(self, name: str, *shape: int, start: Any = None) -> keras.Variable:
        with keras.name_scope(self.name):
            return self.add_weight(shape, start or self.start("kernel"), name=name)

    def output_matrix(self, name: str, *shape: int) -> keras.Variable:
        """A matrix whose product is added to the residual stream.

        Under the default `init` it starts at 0, so the block starts by changing nothing.
        """
        return self.matrix(name, *shape, start="zeros" if self.start.scheme == "keras" else None)

    def vector(self, name: str, values: np.ndarray) -> keras.Variable:
        start = keras.initializers.Constant(values.astype("float32"))
        return self.matrix(name, *values.shape, start=start)


class Mixer(Part):
    """A layer that mixes along time. A subclass gives `call` and `step`.

    It begins with a causal convolution of `channels` values. Its state is that convolution's
    `recent` inputs, and then a memory of the shapes given.
    """

    def __init__(
        self, settings: Blocks, name: str, channels: int, *memory_shapes: tuple[int, ...]
    ) -> None:
        super().__init__(settings, name)
        taps = settings.convolution
        start = keras.initializers.RandomUniform(-(taps**-0.5), taps**-0.5)
        self.taps = self.matrix("convolution", taps, channels, start=start)
        # Never empty, since some runtimes cannot hold an empty tensor.
        self.state_shapes = ((max(taps - 1, 1), channels), *memory_shapes)

    def call(
        self, x: Tensor, recent: Tensor, memory: Memory, training: bool = False
    ) -> tuple[Tensor, Tensor, Memory, Gates]:
        """x [B, T, d] and the state -> the output [B, T, d], the state after it, and the gates."""
        raise NotImplementedError

    def step(self, memory: Memory, inputs: Memory) -> tuple[Memory, Tensor]:
        """The step form: it takes one token's inputs [B, ...] to the new memory and an output."""
        raise NotImplementedError

    def chunk(self, memory: Memory, inputs: Memory) -> tuple[Memory, Tensor]:
        """The parallel form: it does what `step` does for many tokens at once, [B, T, ...]."""
        raise NotImplementedError

    def convolve(self, x: Tensor, recent: Tensor) -> tuple[Tensor, Tensor]:
        """Each channel's weighted sum of its own last few values, and the new `recent`."""
        padded = ops.concatenate([recent, x], axis=1)
        kept = self.state_shapes[0][0]
        taps = ops.unstack(ops.convert_to_tensor(self.taps))[::-1]
        terms = (tap * padded[:, kept - ago : -ago or None] for ago, tap in enumerate(taps))
        return sum(terms), padded[:, -kept:]

    def recur(self, memory: Memory, inputs: Memory) -> tuple[Memory, Tensor]:
        """Run the recurrence over inputs [B, T, ...], in whichever form suits their length."""
        # An export does not know its length, and so cannot cut it into chunks.
        if inputs[0].shape[1] in (None, 1):
            return self.in_steps(memory, inputs)
        return self.in_chunks(memory, inputs)

    def in_steps(self, memory: Memory, inputs: Memory) -> tuple[Memory, Tensor]:
        memory, outputs = scan(self.step, memory, tuple(ops.swapaxes(x, 0, 1) for x in inputs))
        return memory, ops.swapaxes(outputs, 0, 1)

    def in_chunks(self, memory: Memory, inputs: Memory) -> tuple[Memory, Tensor]:
        length = inputs[0].shape[1]
        if length <= CHUNK:
            return self.chunk(memory, inputs)
        count = length // CHUNK
        end = count * CHUNK
        cut = (ops.reshape(x[:, :end], (-1, count, CHUNK, *x.shape[2:])) for x in inputs)
        memory, outputs = scan(self.chunk, memory, tuple(ops.swapaxes(x, 0, 1) for x in cut))
        outputs = ops.reshape(ops.swapaxes(outputs, 0, 1), (-1, end, *outputs.shape[3:]))
        if end == length:
            return memory, outputs
        memory, last = self.chunk(memory, tuple(x[:, end:] for x in inputs))
        return memory, ops.concatenate([outputs, last], axis=1)


def split(x: Tensor, *sizes: int) -> list[Tensor]:
    """Cut the last axis into parts of these sizes, and one more that holds the rest."""
    ends = np.cumsum([0, *sizes]).tolist()
    return [x[..., start:end] for start, end in zip(ends, [*ends[1:], None], strict=True)]


def by_head(x: Tensor, heads: int) -> Tensor:
    """[B, T, heads * P] -> [B, T, heads, P]."""
    return ops.reshape(x, (*ops.shape(x)[:2], heads, x.shape[-1] // heads))


def heads_joined(x: Tensor) -> Tensor:
    """[B, T, heads, P] -> [B, T, heads * P]."""
    return ops.reshape(x, (*ops.shape(x)[:2], x.shape[2] * x.shape[3]))


def silu(x: Tensor) -> Tensor:
    return x * ops.sigmoid(x)


def rms_norm(x: Tensor) -> Tensor:
    return x * ops.rsqrt(ops.mean(x * x, axis=-1, keepdims=True) + EPSILON)


def layer_norm(x: Tensor) -> Tensor:
    return rms_norm(x - ops.mean(x, axis=-1, keepdims=True))
