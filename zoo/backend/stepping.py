"""Running many training steps in one call, so that the device does not wait for Python."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from zoo.backend.operations import Tensor
from zoo.backend.startup import on_jax

Arrays = dict[str, Tensor]
Step = Callable[[Arrays, Tensor], Tensor]  # takes a batch and a rate; returns whether to go on
Steps = Callable[[Arrays, Tensor, int, int], int]


def compiled_steps(step: Step, variables: Sequence[Any], is_xla: bool = True) -> Steps:
    """Return the following loop, compiled. `step` may assign to `variables`.

        def steps(batches, rates, start, stop):
            for index in range(start, stop):
                if not step(batches[index], rates[index]):
                    return index + 1
            return stop

    Its bounds are arguments, so the same code runs however the steps are grouped.
    """
    return _on_jax(step, variables) if on_jax() else _on_tensorflow(step, is_xla)


def _on_tensorflow(step: Step, is_xla: bool) -> Steps:
    import tensorflow as tf

    @tf.function(jit_compile=is_xla, autograph=False)
    def steps(batches: Arrays, rates: Tensor, start: Tensor, stop: Tensor) -> Tensor:
        def body(index: Tensor, _: Tensor) -> tuple[Tensor, Tensor]:
            batch = {name: tf.gather(array, index) for name, array in batches.items()}
            return index + 1, step(batch, tf.gather(rates, index))

        def has_more(index: Tensor, goes_on: Tensor) -> Tensor:
            return goes_on & (index < stop)

        return tf.while_loop(has_more, body, (start, True))[0]

    def graph(*arguments: Any) -> bytes:
        traced = steps.get_concrete_function(*arguments).graph.as_graph_def()
        return bytes(traced.SerializeToString(deterministic=True))

    compiled = _cached(steps, graph)

    def call(batches: Arrays, rates: Tensor, start: int, stop: int) -> int:
        # As int64, since TensorFlow keeps an int32 on the host.
        return int(compiled(batches, rates, np.array(start, np.int64), np.array(stop, np.int64)))

    return call


def _on_jax(step: Step, variables: Sequence[Any]) -> Steps:
    import jax
    import keras

    def pure(values: list[Tensor], batches: Arrays, rates: Tensor, start: int, stop: int) -> Any:
        def body(carry: Any) -> Any:
            index, _, values = carry
            batch = {name: _sharded(array[index]) for name, array in batches.items()}
            with keras.StatelessScope(list(zip(variables, values, strict=True))) as scope:
                goes_on = step(batch, rates[index])
            return index + 1, goes_on, [scope.get_current_value(one) for one in variables]

        def has_more(carry: Any) -> Tensor:
            index, goes_on, _ = carry
            return goes_on & (index < stop)

        return jax.lax.while_loop(has_more, body, (start, True, values))

    jitted = jax.jit(pure, donate_argnums=0)  # the new values take the old ones' memory
    compiled = _cached(jitted, lambda *arguments: jitted.lower(*arguments).as_text().encode())

    def steps(batches: Arrays, rates: Tensor, start: int, stop: int) -> int:
        index, _, values = compiled([one.value for one in variables], batches, rates, start, stop)
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)
        return int(index)

    return steps


def _cached(function: Callable[..., Any], graph: Callable[..., bytes]) -> Callable[..., Any]:
    """Wrap `function`, so that its first call finds its code in the cache, or leaves it there."""
    from zoo.backend import code_cache

    has_compiled = False

    def call(*arguments: Any) -> Any:
        nonlocal has_compiled
        if has_compiled:
            return function(*arguments)
        has_compiled = True
        with code_cache.compiling(lambda: graph(*arguments)):
            return function(*arguments)

    return call


def _sharded(rows: Tensor) -> Tensor:
    """Give each of JAX's devices its share of a batch's rows, if there are several devices."""
    from keras import distribution

    if devices := distribution.distribution():
        return distribution.distribute_tensor(rows, devices.get_data_layout(rows.shape))
    return rows
