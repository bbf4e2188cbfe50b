"""One recurrent layer, with the weights of Keras's own and a faster loop.

Inputs are projected for the whole window in one product, which leaves one product and the gates
inside the loop. The backward loop is our own, so that the recurrent matrix's gradient is one large
product after it, and not a small one added up at every step.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Protocol

import keras
import numpy as np
from keras import ops

from data_prep.errors import UserError
from zoo.backend import Tensor, gradient, scan
from zoo.layers import precision
from zoo.layers.dropout import Dropout
from zoo.layers.initializers import Initializers
from zoo.layers.precision import product

Carry = tuple[Tensor, ...]  # the hidden vector first
Memo = tuple[Tensor, ...]  # what a step leaves for the backward pass, its gates first
Step = Callable[[Carry, Tensor], tuple[Carry, Memo]]
CellStep = Callable[..., tuple[Carry, Memo]]  # of x, r and the carry


class Cell(Protocol):
    """What a layer asks of its family's settings. `zoo.Recurrent` explains each."""

    gate_names: ClassVar[tuple[str, ...]]
    carry_size: ClassVar[int]
    biases: ClassVar[int]
    weight_drop: float

    @property
    def step(self) -> CellStep: ...
    def extra_weights(self, input_size: int, width: int) -> dict[str, tuple[int, ...]]: ...
    def first_bias(self) -> tuple[float, ...] | None: ...
    def initializers(self) -> Initializers: ...
    def optional_method(self, name: str) -> Any: ...


class Recurrence(keras.Layer):
    def __init__(self, cell: Cell, input_size: int, width: int, name: str) -> None:
        super().__init__(name=name)
        self.cell = cell
        self._stock: Callable[..., Any] | None = None
        self.weight_drop = Dropout(cell.weight_drop)
        size, start, bias = len(cell.gate_names) * width, cell.initializers(), cell.first_bias()

        def weight(name: str, shape: tuple[int, ...], role: Any, values: Any = None) -> Tensor:
            initializer = (
                start(role, width) if values is None else keras.initializers.Constant(values)
            )
            with keras.name_scope(self.name):
                return self.add_weight(shape=shape, initializer=initializer, name=name)

        self.kernel = weight("kernel", (input_size, size), "kernel")
        self.recurrent_kernel = weight("recurrent_kernel", (width, size), "recurrent")
        shape = (size,) if cell.biases == 1 else (2, size)
        self.bias = weight("bias", shape, "bias", bias and np.repeat(bias, width).astype("float32"))
        self.extras = [
            weight(name, shape, "kernel" if len(shape) > 1 else "bias")
            for name, shape in cell.extra_weights(input_size, width).items()
        ]

    def build(self, *shapes: object) -> None:
        """Its weights are made already."""

    def check_step_back(self) -> None:
        """A wrong backward step would train badly without a word."""
        if not (by_hand := self.cell.optional_method("step_back")):
            return
        random, (width, size) = np.random.default_rng(0), self.recurrent_kernel.shape
        x, r = ops.array(random.normal(size=(2, 3, size)), "float32")
        vectors = ops.array(random.normal(size=(2, self.cell.carry_size, 3, width)), "float32")
        carry, d_next = map(tuple, vectors)
        extras = {weight.name: ops.copy(weight) for weight in self.extras}
        d_products, *rest = by_hand(self.cell.step(x, r, carry, **extras)[1], d_next, **extras)
        found = keras.tree.flatten([d_products[0], d_products[-1], rest])
        expected = keras.tree.flatten(
            _derived_step_back(self.cell.step, (x, r, carry), d_next, **extras)
        )
        if not all(np.allclose(*pair, 1e-2, 1e-3) for pair in zip(found, expected, strict=True)):
            raise UserError("step_back is not the gradient of step: mend it, or leave it out")

    def stock_layer(self, **options: Any) -> keras.Layer:
        make = self.cell.optional_method("stock_layer")
        return make(self.recurrent_kernel.shape[0], return_sequences=True, **options)

    def train_on_stock_layer(self) -> None:
        """Lend the weights to Keras's own layer in training, which on a GPU calls cuDNN."""
        layer = self.stock_layer(return_state=True)
        layer.build((None, None, self.kernel.shape[0]))
        seeds = [ops.convert_to_numpy(variable) for variable in layer.non_trainable_variables]

        def run(weights: list[Tensor], inputs: Tensor, carry: Carry) -> tuple[Tensor, Carry]:
            (outputs, *after), _ = layer.stateless_call(
                weights, seeds, ops.swapaxes(inputs, 0, 1), initial_state=list(carry), training=True
            )
            return ops.swapaxes(outputs, 0, 1), tuple(after)

        self._stock = run

    def products(self, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """inputs [..., E] -> x for each, U, and the bias of r (zero but for the GRU)."""
        bias = ops.convert_to_tensor(self.bias)
        input_bias, recurrent_bias = (
            (bias[0], bias[1]) if len(bias.shape) == 2 else (bias, ops.zeros_like(bias))
        )
        projected = product(inputs, self.kernel) + input_bias
        return projected, ops.copy(self.recurrent_kernel), recurrent_bias

    def stepping(self, inputs: Tensor) -> tuple[Step, Tensor]:
        """The function of one time step, and the sequence to run it over."""
        projected, matrix, bias = self.products(inputs)
        extras = {weight.name: ops.copy(weight) for weight in self.extras}

        def step(carry: Carry, x: Tensor) -> tuple[Carry, Memo]:
            return self.cell.step(x, ops.matmul(carry[0], matrix) + bias, carry, **extras)

        return step, projected

    def gates(self, inputs: Tensor, carry: Carry) -> dict[str, Tensor]:
        """The gates at every step, [T, B, H] each, for looking inside."""
        step, sequence = self.stepping(inputs)
        return dict(zip(self.cell.gate_names, scan(step, carry, sequence)[1], strict=False))

    def call(
        self, inputs: Tensor, carry: Carry, ids: Tensor = None, training: bool = False
    ) -> tuple[Tensor, Carry]:
        """inputs [T, B, E], carry -> hidden vectors [T, B, H], carry.

        With `ids` [T, B], in training, `inputs` is a table [V, E] whose rows are projected once.
        """
        if not training:
            return unroll(*self.stepping(inputs), carry)
        if self._stock:
            kernel, matrix, bias = map(ops.copy, (self.kernel, self.recurrent_kernel, self.bias))
            weights = [kernel, self.weight_drop(matrix, training=True), bias]
            return self._stock(weights, inputs if ids is None else ops.take(inputs, ids, 0), carry)
        projected, matrix, bias = self.products(inputs)
        if ids is not None:
            projected = ops.take(projected, ids, axis=0)
        matrix = self.weight_drop(matrix, training=True)  # once, for the whole window
        extras = {weight.name: ops.copy(weight) for weight in self.extras}
        steps = self.cell.step, self.cell.optional_method("step_back")
        outputs, *last = unroll_for_training(*steps, projected, matrix, bias, extras, carry)
        return outputs, tuple(last)


def unroll(step: Step, sequence: Tensor, carry: Carry) -> tuple[Tensor, Carry]:
    def keep_hidden(carry: Carry, x: Tensor) -> tuple[Carry, Tensor]:
        carry, _ = step(carry, x)
        return tuple(carry), carry[0]

    carry, outputs = scan(keep_hidden, tuple(carry), sequence)
    return outputs, carry


def unroll_for_training(
    cell_step: CellStep,
    by_hand: Callable[..., Any] | None,
    x: Tensor,
    matrix: Tensor,
    bias: Tensor,
    extras: dict[str, Tensor],
    first: Carry,
) -> tuple[Tensor, ...]:
    """The hidden vectors, and then the last carry. `by_hand` is a cell's `step_back`, if any."""
    dtype = precision.current()  # the backward pass is traced later, outside the caller's choice
    derived, names = partial(_derived_step_back, cell_step), list(extras)

    @ops.custom_gradient
    def both_ways(x: Tensor, matrix: Tensor, bias: Tensor, *rest: Tensor) -> tuple[Any, Any]:
        extras, first = dict(zip(names, rest, strict=False)), rest[len(names) :]
        matrix = ops.cast(matrix, dtype)

        def step(carry: Carry, x: Tensor) -> tuple[Carry, tuple[Tensor, Memo]]:
            r = product(carry[0], matrix, dtype) + bias
            after, memo = cell_step(x, r, carry, **extras)
            return tuple(after), (after[0], memo if by_hand else (x, r, carry))

        last, (outputs, memos) = scan(step, first, x)

        def backward(*upstream: Any) -> tuple[Tensor, ...]:
            # JAX hands over the results' gradients as one tuple, TensorFlow one by one.
            d_outputs, *d_last = keras.tree.flatten(upstream)
            transposed = ops.transpose(matrix)

            def step_back(d_carry: Carry, saved: Any) -> tuple[Carry, Any]:
                memo, d_output = saved
                d_next = (d_carry[0] + d_output, *d_carry[1:])
                d_products, d_carry, *d_extras = (by_hand or derived)(memo, d_next, **extras)
                d_hidden = d_carry[0] + product(d_products[-1], transposed, dtype)
                return (d_hidden, *d_carry[1:]), (d_products, d_extras)

            d_first, each = scan(step_back, tuple(d_last), (memos, d_outputs), reverse=True)
            d_x, d_r = each[0][0], _rows(each[0][-1])  # where they are the same, it is given once
            hidden_before = _rows(ops.concatenate([first[0][None], outputs[:-1]]))
            d_matrix = product(ops.transpose(hidden_before), d_r, dtype)
            return d_x, d_matrix, *(ops.sum(d, axis=0) for d in (d_r, *each[1])), *d_first

        return (outputs, *last), backward

    return tuple(both_ways(x, matrix, bias, *extras.values(), *first))


def _derived_step_back(
    cell_step: CellStep, memo: Memo, d_next: Carry, **extras: Tensor
) -> tuple[Any, ...]:
    """What a `step_back` would give, by differentiating the step alone."""

    def weighted(at: Any) -> Tensor:
        after, _ = cell_step(at[0], at[1], at[2], **at[3])
        return sum(ops.sum(vector * d) for vector, d in zip(after, d_next, strict=True))

    d_x, d_r, d_carry, d_extras = gradient(weighted, (*memo, extras))
    return (d_x, d_r), d_carry, *(d_extras[name] for name in extras)


def _rows(sequence: Tensor) -> Tensor:
    return ops.reshape(sequence, (-1, sequence.shape[-1]))
