"""One recurrent layer, with the weights of Keras's own and a faster loop.

Inputs are projected for the whole window in one product, which leaves one product and the gates
inside the loop. The backward pass is written by hand, so that the recurrent matrix's gradient is
one large product after the loop and not a small one added up at every step.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from zoo.backend import Tensor, scan
from zoo.models.layers import precision
from zoo.models.layers.dropout import Dropout
from zoo.models.layers.initializers import initializer
from zoo.models.layers.precision import product
from zoo.settings.models import Recurrent

Carry = tuple[Tensor, ...]  # the hidden vector first
Memo = tuple[Tensor, ...]  # what a step leaves for the backward pass, its gates first


class Cell(ABC):
    """What happens at one step between the two products, x = input W + b and r = h U."""

    carry_size = 1
    gate_names: tuple[str, ...]

    @abstractmethod
    def step(self, x: Tensor, r: Tensor, carry: Carry) -> tuple[Carry, Memo]: ...

    @abstractmethod
    def step_back(self, memo: Memo, d_next: Carry) -> tuple[tuple[Tensor, ...], Carry]:
        """From the gradient of `step`'s new carry to those of (x, r) and of the carry before.

        Where x and r have the same gradient, it is given once.
        """

    def bias_initializer(self, settings: Recurrent, width: int) -> Any:
        return initializer(settings, "bias", width)


class Recurrence(keras.Layer):
    def __init__(
        self, settings: Recurrent, cell: Cell, input_size: int, width: int, name: str
    ) -> None:
        super().__init__(name=name)
        self.cell = cell
        self._stock: Callable[..., Any] | None = None
        self.weight_drop = Dropout(settings.weight_drop)
        size = settings.gates * width
        with keras.name_scope(name):
            self.kernel = self.add_weight(
                shape=(input_size, size),
                initializer=initializer(settings, "kernel", width),
                name="kernel",
            )
            self.recurrent_kernel = self.add_weight(
                shape=(width, size),
                initializer=initializer(settings, "recurrent", width),
                name="recurrent_kernel",
            )
            self.bias = self.add_weight(
                shape=(size,) if settings.biases == 1 else (2, size),
                initializer=cell.bias_initializer(settings, width),
                name="bias",
            )

    def build(self, *shapes: object) -> None:
        """Its weights are made already."""

    def train_on_stock_layer(self, kind: type[keras.Layer]) -> None:
        """Lend the weights to Keras's own layer in training, which on a GPU calls cuDNN."""
        layer = kind(self.recurrent_kernel.shape[0], return_sequences=True, return_state=True)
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

    def gates(self, inputs: Tensor, hidden_before: Tensor) -> tuple[Tensor, ...]:
        """The gates at every step, [T, B, H] each, for looking inside."""
        projected, matrix, bias = self.products(inputs)
        carry = (hidden_before,) * self.cell.carry_size  # no gate looks past the hidden vector
        _, memo = self.cell.step(projected, ops.matmul(hidden_before, matrix) + bias, carry)
        return memo[: len(self.cell.gate_names)]

    def call(
        self, inputs: Tensor, carry: Carry, ids: Tensor = None, training: bool = False
    ) -> tuple[Tensor, Carry]:
        """inputs [T, B, E], carry -> hidden vectors [T, B, H], carry.

        With `ids` [T, B], `inputs` is a table [V, E], whose rows are projected once each.
        """
        if training and self._stock:
            kernel, matrix, bias = map(ops.copy, (self.kernel, self.recurrent_kernel, self.bias))
            weights = [kernel, self.weight_drop(matrix, training=True), bias]
            return self._stock(weights, inputs if ids is None else ops.take(inputs, ids, 0), carry)
        projected, matrix, bias = self.products(inputs)
        if ids is not None:
            projected = ops.take(projected, ids, axis=0)
        if training:
            matrix = self.weight_drop(matrix, training=True)  # once, for the whole window
            outputs, *final = _unroll_for_training(self.cell, projected, matrix, bias, *carry)
            return outputs, tuple(final)

        def step(carry: Carry, x: Tensor) -> tuple[Carry, Tensor]:
            carry, _ = self.cell.step(x, ops.matmul(carry[0], matrix) + bias, carry)
            return carry, carry[0]

        carry, outputs = scan(step, tuple(carry), projected)
        return outputs, carry


def _unroll_for_training(cell: Cell, *arguments: Tensor) -> tuple[Tensor, ...]:
    dtype = precision.current()  # the backward pass is traced later, outside the caller's choice

    @ops.custom_gradient
    def unroll(
        projected: Tensor, matrix: Tensor, bias: Tensor, *first: Tensor
    ) -> tuple[tuple[Tensor, ...], Callable[..., tuple[Tensor, ...]]]:
        matrix = ops.cast(matrix, dtype)

        def step(carry: Carry, x: Tensor) -> tuple[Carry, tuple[Tensor, Memo]]:
            carry, memo = cell.step(x, product(carry[0], matrix, dtype) + bias, carry)
            return carry, (carry[0], memo)

        last, (outputs, memos) = scan(step, first, projected)

        def backward(*upstream: Any) -> tuple[Tensor, ...]:
            # JAX hands over the results' gradients as one tuple, TensorFlow one by one.
            d_outputs, *d_last = keras.tree.flatten(upstream)
            transposed = ops.transpose(matrix)

            def step_back(d_carry: Carry, saved: Any) -> tuple[Carry, tuple[Tensor, ...]]:
                memo, d_output = saved
                d_products, d_carry = cell.step_back(memo, (d_carry[0] + d_output, *d_carry[1:]))
                d_hidden = d_carry[0] + product(d_products[-1], transposed, dtype)
                return (d_hidden, *d_carry[1:]), d_products

            d_first, d_products = scan(step_back, tuple(d_last), (memos, d_outputs), reverse=True)
            d_recurrent = _rows(d_products[-1])
            hidden_before = _rows(ops.concatenate([first[0][None], outputs[:-1]]))
            d_matrix = product(ops.transpose(hidden_before), d_recurrent, dtype)
            return d_products[0], d_matrix, ops.sum(d_recurrent, axis=0), *d_first

        return (outputs, *last), backward

    return tuple(unroll(*arguments))


def _rows(sequence: Tensor) -> Tensor:
    return ops.reshape(sequence, (-1, sequence.shape[-1]))
