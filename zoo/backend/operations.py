"""Compiling, differentiating and looping, which TensorFlow and JAX do differently."""

import contextlib
import contextvars
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from zoo.backend.startup import on_jax

Tensor = Any
_is_step_compiled = contextvars.ContextVar("is_step_compiled", default=True)


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed what Keras builds inside, and leave the caller's random generators as they were."""
    import keras

    python_state = random.getstate()
    numpy_state = np.random.get_state()
    keras.utils.set_random_seed(seed)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def compiled(function: Callable[..., Any], variables: Sequence[Any]) -> Callable[..., Any]:
    """Compile `function` with XLA. Each call reads the current values of `variables`.

    Its products are in full float32. Left alone, a GPU rounds their inputs to ten bits (TF32).
    """
    if on_jax():
        return _compiled_on_jax(function, variables)
    return _compiled_on_tensorflow(function)


def _compiled_on_tensorflow(function: Callable[..., Any]) -> Callable[..., Any]:
    import tensorflow as tf

    traces: dict[tuple[Any, ...], Any] = {}  # by the arguments' shapes

    def call(*arrays: Tensor) -> Any:
        tensors = [tf.constant(a) if isinstance(a, np.ndarray) else a for a in arrays]
        shapes = tuple(tuple(array.shape) for array in arrays)
        if shapes not in traces:
            traced = on_xla(function)
            with _without_tf32():  # XLA reads the choice as it compiles, in the first call
                traces[shapes] = traced, traced.get_concrete_function(*tensors)
                return call(*tensors)
        # This skips the checks of the public call, which take longer than a small model's step.
        _, concrete = traces[shapes]
        return concrete._call_flat(tensors, concrete.captured_inputs)

    return call


def _compiled_on_jax(function: Callable[..., Any], variables: Sequence[Any]) -> Callable[..., Any]:
    import jax
    import keras

    @jax.jit
    def pure(values: list[Tensor], *arrays: Tensor) -> Any:
        mapping = list(zip(variables, values, strict=True))
        with keras.StatelessScope(mapping), jax.default_matmul_precision("highest"):
            return function(*arrays)

    return lambda *arrays: pure([variable.value for variable in variables], *arrays)


@contextlib.contextmanager
def uncompiled_step() -> Iterator[None]:
    """Mark a TensorFlow step that XLA does not compile as a whole, as for cuDNN or LiteRT."""
    token = _is_step_compiled.set(False)
    try:
        yield
    finally:
        _is_step_compiled.reset(token)


def is_step_compiled() -> bool:
    return _is_step_compiled.get()


def fused(function: Callable[..., Any], *tensors: Tensor) -> Any:
    """Call `function` without a gradient, compiled even where the step around it is not.

    Outside XLA, TensorFlow runs int32 operations on the host, however large they are.
    """
    if _is_step_compiled.get():
        return function(*tensors)
    import tensorflow as tf

    return on_xla(function)(*map(tf.stop_gradient, tensors))


def on_xla(function: Callable[..., Any]) -> Any:
    """Compile a function of TensorFlow's tensors with XLA."""
    import tensorflow as tf

    return tf.function(lambda *a: function(*a), jit_compile=True, autograph=False)


def gradient(function: Callable[[Any], Tensor], argument: Any) -> Any:
    """The gradient of a scalar `function` at `argument`, a tensor or a list of them."""
    return gradient_with_aux(lambda at: (function(at), None), argument)[0]


def gradient_with_aux(
    function: Callable[[Any], tuple[Tensor, Any]], argument: Any
) -> tuple[Any, Any]:
    """Differentiate a `function` that returns a scalar and an auxiliary value.

    The result is the scalar's gradient at `argument`, and the auxiliary value.
    """
    if on_jax():
        import jax

        return jax.grad(function, has_aux=True)(argument)
    import tensorflow as tf

    with tf.GradientTape() as tape:
        tape.watch(argument)
        value, rest = function(argument)
    return tape.gradient(value, argument, unconnected_gradients="zero"), rest


def dense(gradient: Tensor) -> Tensor:
    """Return a gradient as a dense tensor.

    TensorFlow keeps an embedding's gradient as rows, with repeated ids not yet summed.
    """
    if on_jax():
        return gradient
    import tensorflow as tf

    return tf.convert_to_tensor(gradient)


def widening_matmul(a: Tensor, b: Tensor) -> Tensor:
    """The product of two bfloat16 tensors, summed and given in float32. It has no gradient.

    On a CPU, XLA goes back to float32 if it sees that either side was transposed. Each therefore
    passes as a flat array through a barrier, which hides that and itself costs nothing.
    """
    if on_jax():
        import jax

        a, b = (jax.lax.optimization_barrier(x.ravel()).reshape(x.shape) for x in (a, b))
        return jax.numpy.matmul(a, b, preferred_element_type="float32")
    import tensorflow as tf
    from tensorflow.compiler.tf2xla.python.xla import optimization_barrier

    a, b = (tf.reshape(optimization_barrier(tf.reshape(x, [-1]))[0], tf.shape(x)) for x in (a, b))
    return tf.raw_ops.BatchMatMulV3(x=a, y=b, Tout=tf.float32)


def scan(
    step: Callable[[Any, Any], tuple[Any, Any]], carry: Any, inputs: Any, reverse: bool = False
) -> tuple[Any, Any]:
    """Run `jax.lax.scan` on either backend. Keras's scan needs outputs shaped like the carry."""
    if on_jax():
        import jax

        return jax.lax.scan(step, carry, inputs, reverse=reverse)
    import tensorflow as tf

    nest = tf.nest
    first = nest.flatten(inputs)[0]
    length = first.shape[0] or tf.shape(first)[0]

    def at(time: Tensor) -> Any:
        return nest.map_structure(lambda sequence: sequence[time], inputs)

    def body(count: Tensor, carry: Any, outputs: Any) -> tuple[Tensor, Any, Any]:
        time = length - 1 - count if reverse else count
        new_carry, output = step(carry, at(time))
        new_carry = nest.map_structure(
            lambda new, old: tf.ensure_shape(new, old.shape), new_carry, carry
        )
        outputs = nest.map_structure(lambda array, value: array.write(time, value), outputs, output)
        return count + 1, new_carry, outputs

    # In a longer scan this step only shows the outputs' structure, and is pruned from the graph.
    after_one, example = step(carry, at(0))
    if first.shape[0] == 1:
        return after_one, nest.map_structure(lambda output: output[None], example)
    empty = nest.map_structure(
        lambda output: tf.TensorArray(output.dtype, length, element_shape=output.shape), example
    )
    _, carry, outputs = tf.while_loop(
        lambda count, *_: count < length, body, (0, carry, empty), maximum_iterations=length
    )
    return carry, nest.map_structure(lambda array: array.stack(), outputs)


@contextlib.contextmanager
def _without_tf32() -> Iterator[None]:
    from tensorflow import config

    before = config.experimental.tensor_float_32_execution_enabled()
    config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        config.experimental.enable_tensor_float_32_execution(before)
