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
    """A layer that runs a cell's `step` over time, and holds its weights W, U and b."""

    def __init__(self, cell: Cell, input_size: int, width: int, name: str) -> None:
        super().__init__(name=name)
        self.cell = cell
        self._stock: Callable[..., Any] | None = None
        self.weight_drop = Dropout(cell.weight_drop)
        size = len(cell.gate_names) * width
        initializers = cell.initializers()

        def weight(name: str, shape: tuple[int, ...], role: Any, values: Any = None) -> Tensor:
            if values is None:
                initializer = initializers(role, width)
            else:
                initializer = keras.initializers.Constant(values)
            with keras.name_scope(self.name):
                return self.add_weight(shape=shape, initializer=initializer, name=name)

        self.kernel = weight("kernel", (input_size, size), "kernel")  # W
        self.recurrent_kernel = weight("recurrent_kernel", (width, size), "recurrent")  # U
        bias_values = None
        if (by_gate := cell.first_bias()) is not None:
            bias_values = np.repeat(by_gate, width).astype("float32")
        bias_shape = (size,) if cell.biases == 1 else (2, size)
        self.bias = weight("bias", bias_shape, "bias", bias_values)
        self.extras = [
            weight(name, shape, "kernel" if len(shape) > 1 else "bias")
            for name, shape in cell.extra_weights(input_size, width).items()
        ]

    def build(self, *shapes: object) -> None:
        """Its weights are made already."""

    def check_step_back(self) -> None:
        """Refuse a cell's `step_back` if it is wrong, since it would train badly without a word."""
        step_back = self.cell.optional_method("step_back")
        if not step_back:
            return
        random = np.random.default_rng(0)
        width, size = self.recurrent_kernel.shape
        x, r = ops.array(random.normal(size=(2, 3, size)), "float32")
        vectors = ops.array(random.normal(size=(2, self.cell.carry_size, 3, width)), "float32")
        carry, d_next = map(tuple, vectors)
        extras = self._extras_by_name()
        _, memo = self.cell.step(x, r, carry, **extras)
        d_products, *rest = step_back(memo, d_next, **extras)
        found = keras.tree.flatten([d_products[0], d_products[-1], rest])
        derived = _derived_step_back(self.cell.step, (x, r, carry), d_next, **extras)
        pairs = zip(found, keras.tree.flatten(derived), strict=True)
        if not all(np.allclose(a, b, rtol=1e-2, atol=1e-3) for a, b in pairs):
            raise UserError("step_back is not the gradient of step: mend it, or leave it out")

    def stock_layer(self, **options: Any) -> keras.Layer:
        """A new layer of Keras's own that has the same cell and width."""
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
        """Returns x = input W + b for all of `inputs` [..., E], and then U and r's own bias."""
        bias = ops.convert_to_tensor(self.bias)
        if len(bias.shape) == 2:  # as the GRU's is
            input_bias, recurrent_bias = bias[0], bias[1]
        else:
            input_bias, recurrent_bias = bias, ops.zeros_like(bias)
        x = product(inputs, self.kernel) + input_bias
        return x, ops.copy(self.recurrent_kernel), recurrent_bias

    def stepping(self, inputs: Tensor) -> tuple[Step, Tensor]:
        """The function of one time step, and the sequence to run it over."""
        projected, matrix, bias = self.products(inputs)
        extras = self._extras_by_name()

        def step(carry: Carry, x: Tensor) -> tuple[Carry, Memo]:
            r = ops.matmul(carry[0], matrix) + bias  # h U
            return self.cell.step(x, r, carry, **extras)

        return step, projected

    def gates(self, inputs: Tensor, carry: Carry) -> dict[str, Tensor]:
        """The gates at every step, [T, B, H] each, for looking inside."""
        step, sequence = self.stepping(inputs)
        _, memos = scan(step, carry, sequence)
        return dict(zip(self.cell.gate_names, memos, strict=False))

    def call(
        self, inputs: Tensor, carry: Carry, ids: Tensor = None, training: bool = False
    ) -> tuple[Tensor, Carry]:
        """inputs [T, B, E], carry -> hidden vectors [T, B, H], carry.

        With `ids` [T, B], in training, `inputs` is a table [V, E] whose rows are projected once.
        """
        if not training:
            step, sequence = self.stepping(inputs)
            return unroll(step, sequence, carry)
        if self._stock:
            kernel, matrix, bias = map(ops.copy, (self.kernel, self.recurrent_kernel, self.bias))
            weights = [kernel, self.weight_drop(matrix, training=True), bias]
            if ids is not None:
                inputs = ops.take(inputs, ids, axis=0)
            return self._stock(weights, inputs, carry)
        projected, matrix, bias = self.products(inputs)
        if ids is not None:
            projected = ops.take(projected, ids, axis=0)
        matrix = self.weight_drop(matrix, training=True)  # once, for the whole window
        outputs, *last = unroll_for_training(
            cell_step=self.cell.step,
            cell_step_back=self.cell.optional_method("step_back"),
            x=projected,
            matrix=matrix,
            bias=bias,
            extras=self._extras_by_name(),
            first=carry,
        )
        return outputs, tuple(last)

    def _extras_by_name(self) -> dict[str, Tensor]:
        return {weight.name: ops.copy(weight) for weight in self.extras}


def unroll(step: Step, sequence: Tensor, carry: Carry) -> tuple[Tensor, Carry]:
    """Run `step` along `sequence`. Returns every hidden vector, and the last carry."""

    def keep_hidden(carry: Carry, x: Tensor) -> tuple[Carry, Tensor]:
        carry, _ = step(carry, x)
        return tuple(carry), carry[0]

    carry, outputs = scan(keep_hidden, tuple(carry), sequence)
    return outputs, carry


def unroll_for_training(
    cell_step: CellStep,
    cell_step_back: Callable[..., Any] | None,
    x: Tensor,
    matrix: Tensor,
    bias: Tensor,
    extras: dict[str, Tensor],
    first: Carry,
) -> tuple[Tensor, ...]:
    """Run the cell along x [T, B, ...], with backpropagation through time as its gradient.

    Returns the hidden vectors, and then the vectors of the last carry. `matrix` is U and `bias` is
    r's. Without a `cell_step_back`, each step's gradient is derived from `cell_step`.
    """
    dtype = precision.current()  # the backward pass is traced later, outside the caller's choice
    gradient_of_step = cell_step_back or partial(_derived_step_back, cell_step)
    names = list(extras)

    @ops.custom_gradient
    def with_own_gradient(
        x: Tensor, matrix: Tensor, bias: Tensor, *rest: Tensor
    ) -> tuple[Any, Any]:
        # A custom gradient takes a flat list of tensors, so these two are put together again.
        extras = dict(zip(names, rest, strict=False))
        first = rest[len(names) :]
        matrix = ops.cast(matrix, dtype)

        def step(carry: Carry, x: Tensor) -> tuple[Carry, tuple[Tensor, Memo]]:
            r = product(carry[0], matrix, dtype) + bias
            after, memo = cell_step(x, r, carry, **extras)
            if not cell_step_back:  # the derived gradient takes the step again
                memo = (x, r, carry)
            return tuple(after), (after[0], memo)

        last, (outputs, memos) = scan(step, first, x)

        def backward(*upstream: Any) -> tuple[Tensor, ...]:
            # JAX hands over the results' gradients as one tuple, TensorFlow one by one.
            d_outputs, *d_last = keras.tree.flatten(upstream)
            transposed = ops.transpose(matrix)

            def step_back(d_carry: Carry, saved: Any) -> tuple[Carry, Any]:
                memo, d_output = saved
                # h went both to the layer's output and to the next step.
                d_next = (d_carry[0] + d_output, *d_carry[1:])
                d_products, d_carry, *d_extras = gradient_of_step(memo, d_next, **extras)
                # The h before it went both into the cell and into r = h U.
                d_hidden = d_carry[0] + product(d_products[-1], transposed, dtype)
                return (d_hidden, *d_carry[1:]), (d_products, d_extras)

            d_first, (d_products, d_extras) = scan(
                step_back, tuple(d_last), (memos, d_outputs), reverse=True
            )
            # Where x and r have the same gradient, the cell gives it once.
            d_x = d_products[0]
            d_r = _rows(d_products[-1])
            # dU = the sum over time of h' dr, as one product.
            hidden_before = _rows(ops.concatenate([first[0][None], outputs[:-1]]))
            d_matrix = product(ops.transpose(hidden_before), d_r, dtype)
            d_bias = ops.sum(d_r, axis=0)
            d_extras = [ops.sum(by_step, axis=0) for by_step in d_extras]
            return d_x, d_matrix, d_bias, *d_extras, *d_first

        return (outputs, *last), backward

    return tuple(with_own_gradient(x, matrix, bias, *extras.values(), *first))


def _derived_step_back(
    cell_step: CellStep, memo: Memo, d_next: Carry, **extras: Tensor
) -> tuple[Any, ...]:
    """The gradients that a `step_back` would return, found by differentiating one step."""

    def weighted(at: Any) -> Tensor:
        x, r, carry, weights = at
        after, _ = cell_step(x, r, carry, **weights)
        return sum(ops.sum(vector * d) for vector, d in zip(after, d_next, strict=True))

    d_x, d_r, d_carry, d_extras = gradient(weighted, (*memo, extras))
    return (d_x, d_r), d_carry, *(d_extras[name] for name in extras)


def _rows(sequence: Tensor) -> Tensor:
    """[T, B, H] -> [T * B, H]."""
    return ops.reshape(sequence, (-1, sequence.shape[-1]))
