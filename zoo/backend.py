"""Choosing and starting Keras's backend, and the few things that differ between the two."""

import contextlib
import contextvars
import functools
import importlib.util
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from data_prep.errors import UserError

Tensor = Any
BACKENDS = ("tensorflow", "jax")
# Waits for a byte that says all went well. If none comes, it shows what was held back.
_WATCHER = """
import os, sys
if not os.read(0, 1):
    os.lseek(1, 0, 0)
    os.write(2, os.read(1, 1 << 20) + sys.argv[1].encode())
"""
_is_step_compiled = contextvars.ContextVar("is_step_compiled", default=True)


def is_installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def require(package: str, purpose: str) -> None:
    if not is_installed(package):
        raise UserError(f"{purpose} needs {package}: run `pip install {package}`")


def start(
    backend: str | None = None, device: str = "auto", devices: int = 1, in_cluster: bool = False
) -> str:
    """Import Keras without the libraries' chatter, unless it is loaded. Returns the backend.

    With no GPU, the CPU is made to stand for that many `devices`.
    """
    if "keras" not in sys.modules:
        usual = "tensorflow" if is_installed("tensorflow") else "jax"
        chosen = backend or os.environ.get("KERAS_BACKEND") or usual
        if chosen not in BACKENDS:
            raise UserError(f"the backend cannot be {chosen!r}: choose tensorflow or jax")
        if not is_installed(chosen):
            raise UserError(f"{chosen} is not installed: run `pip install {chosen}`")
        defaults = {
            # Otherwise a step's scratch memory is handed back to the system, and faulted in anew.
            "TF_CPU_ALLOCATOR_USE_BFC": "true",
            # Otherwise JAX takes three quarters of the GPU, and a second worker finds no room.
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        }
        settings = {name: os.environ.get(name, value) for name, value in defaults.items()}
        settings |= {"KERAS_BACKEND": chosen, "TF_CPP_MIN_LOG_LEVEL": "3"}
        way_out = "`zoo doctor` may say why"
        try:
            with _environment(settings), _muted(f"Error: {chosen} crashed on starting: {way_out}"):
                _import(chosen, device, devices, in_cluster)
        except Exception as error:
            cause = " ".join(f"{type(error).__name__}: {error}".split())[:300]
            raise UserError(f"{chosen} does not start ({cause}): {way_out}") from error
    import keras

    running: str = keras.backend.backend()
    if running not in BACKENDS or backend not in (None, running):
        raise UserError(
            f"Keras is already running on {running}: start a new process, with "
            f"KERAS_BACKEND={backend or 'tensorflow'} set before Keras is imported"
        )
    if device == "gpu" and not gpu_name():
        raise UserError(f"{running} sees no GPU: `zoo doctor` says why; or drop --device gpu")
    if device == "cpu" and gpu_name():
        raise UserError("Keras has already taken the GPU: hide it with CUDA_VISIBLE_DEVICES=-1")
    return running


def gpu_name() -> str | None:
    if _on_jax():
        import jax

        device = jax.devices()[0]
        return None if device.platform == "cpu" else str(device.device_kind)
    import tensorflow as tf

    gpus = tf.config.get_visible_devices("GPU")
    details = tf.config.experimental.get_device_details(gpus[0]) if gpus else None
    return None if details is None else str(details.get("device_name", "GPU"))


def device_names() -> list[str]:
    """This host's GPUs, or else its CPU devices."""
    if _on_jax():
        import keras

        return list(keras.distribution.list_devices())
    import tensorflow as tf

    found = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    return [device.name for device in found]


@functools.cache
def cluster_strategy() -> Any:
    import tensorflow as tf

    return tf.distribute.MultiWorkerMirroredStrategy()


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed what Keras builds inside, and leave the caller's random generators as they were."""
    import keras

    states = random.getstate(), np.random.get_state()
    keras.utils.set_random_seed(seed)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


def compiled(function: Callable[..., Any], variables: Sequence[Any]) -> Callable[..., Any]:
    """`function` compiled by XLA, reading the current values of `variables` at each call.

    Its products are in full float32. Left alone, a GPU rounds their inputs to ten bits (TF32).
    """
    if not _on_jax():
        import tensorflow as tf

        traces: dict[tuple[Any, ...], Any] = {}

        def call(*arrays: Tensor) -> Any:
            tensors = [tf.constant(a) if isinstance(a, np.ndarray) else a for a in arrays]
            shapes = tuple(tuple(array.shape) for array in arrays)
            if shapes not in traces:
                traced = tf.function(lambda *a: function(*a), jit_compile=True, autograph=False)
                with _without_tf32():  # XLA reads the choice as it compiles, in the first call
                    traces[shapes] = traced, traced.get_concrete_function(*tensors)
                    return call(*tensors)
            # Past the checks of the public call, which take longer than a small model's step.
            concrete = traces[shapes][1]
            return concrete._call_flat(tensors, concrete.captured_inputs)

        return call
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
    """Marks a TensorFlow step that XLA does not compile as a whole, as around cuDNN."""
    token = _is_step_compiled.set(False)
    try:
        yield
    finally:
        _is_step_compiled.reset(token)


def fused(function: Callable[..., Any], *tensors: Tensor) -> Any:
    """`function(*tensors)`, without a gradient, compiled even where the step around it is not.

    Outside XLA, TensorFlow runs int32 operations on the host, however large they are.
    """
    if _is_step_compiled.get():
        return function(*tensors)
    import tensorflow as tf

    part = tf.function(lambda *a: function(*a), jit_compile=True, autograph=False)
    return part(*map(tf.stop_gradient, tensors))


def gradient(function: Callable[[Any], Tensor], argument: Any) -> Any:
    """The gradient of a scalar `function` at `argument`, a tensor or a list of them."""
    return gradient_and_rest(lambda at: (function(at), None), argument)[0]


def gradient_and_rest(
    function: Callable[[Any], tuple[Tensor, Any]], argument: Any
) -> tuple[Any, Any]:
    """For a `function` that returns a scalar and something else: the gradient, and that."""
    if _on_jax():
        import jax

        return jax.grad(function, has_aux=True)(argument)
    import tensorflow as tf

    with tf.GradientTape() as tape:
        tape.watch(argument)
        value, rest = function(argument)
    return tape.gradient(value, argument, unconnected_gradients="zero"), rest


def dense(gradient: Tensor) -> Tensor:
    """TensorFlow keeps an embedding's gradient as rows, with repeated ids not yet summed."""
    if _on_jax():
        return gradient
    import tensorflow as tf

    return tf.convert_to_tensor(gradient)


def scan(
    step: Callable[[Any, Any], tuple[Any, Any]], carry: Any, inputs: Any, reverse: bool = False
) -> tuple[Any, Any]:
    """`jax.lax.scan` on either backend. Keras's own needs outputs shaped like the carry."""
    if _on_jax():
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
        new_carry = nest.map_structure(lambda n, o: tf.ensure_shape(n, o.shape), new_carry, carry)
        return (
            count + 1,
            new_carry,
            nest.map_structure(lambda a, o: a.write(time, o), outputs, output),
        )

    after_one, example = step(carry, at(0))  # else only for its structure, and pruned
    if first.shape[0] == 1:
        return after_one, nest.map_structure(lambda output: output[None], example)
    empty = nest.map_structure(
        lambda o: tf.TensorArray(o.dtype, length, element_shape=o.shape), example
    )
    _, carry, outputs = tf.while_loop(
        lambda count, *_: count < length, body, (0, carry, empty), maximum_iterations=length
    )
    return carry, nest.map_structure(lambda array: array.stack(), outputs)


def _on_jax() -> bool:
    import keras

    return bool(keras.backend.backend() == "jax")


def _import(backend: str, device: str, devices: int, in_cluster: bool) -> None:
    if backend == "jax":
        import jax

        if device == "cpu":
            jax.config.update("jax_platforms", "cpu")
        if devices > 1:
            jax.config.update("jax_num_cpu_devices", devices)
        jax.devices()
    if is_installed("tensorflow"):
        import tensorflow as tf

        # RuntimeError: the caller has used TensorFlow already, and its devices are settled.
        with contextlib.suppress(RuntimeError):
            if device == "cpu" or backend == "jax":  # beside JAX, it only feeds batches
                tf.config.set_visible_devices([], "GPU")
            for gpu in tf.config.get_visible_devices("GPU"):
                tf.config.experimental.set_memory_growth(gpu, True)
            if devices > 1 and not tf.config.get_visible_devices("GPU"):
                parts = [tf.config.LogicalDeviceConfiguration()] * devices
                tf.config.set_logical_device_configuration(
                    tf.config.get_visible_devices("CPU")[0], parts
                )
        if in_cluster:
            cluster_strategy()  # waits for the other hosts, and must precede any operation
        tf.constant(0)
    import keras  # noqa: F401


@contextlib.contextmanager
def _environment(settings: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in settings}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


@contextlib.contextmanager
def _without_tf32() -> Iterator[None]:
    from tensorflow import config

    before = config.experimental.tensor_float_32_execution_enabled()
    config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        config.experimental.enable_tensor_float_32_execution(before)


@contextlib.contextmanager
def _muted(last_words: str) -> Iterator[None]:
    """Hold back what C++ writes before any log level applies, unless the process dies of it."""
    sys.stderr.flush()
    command = [sys.executable, "-I", "-S", "-c", _WATCHER, f"{last_words}\n"]
    with tempfile.TemporaryFile() as held:
        watcher = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=held, start_new_session=True
        )
        kept = os.dup(2)
        os.dup2(held.fileno(), 2)
        try:
            yield
        finally:
            sys.stderr.flush()
            os.dup2(kept, 2)
            os.close(kept)
            watcher.communicate(b".")
