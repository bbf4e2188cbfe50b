"""Choosing and starting Keras's backend, and finding its devices."""

import contextlib
import functools
import importlib.util
import os
import sys
from typing import Any

from data_prep.errors import UserError
from zoo.backend.lean_import import is_own_process, lean_import
from zoo.backend.native_logs import environment, muted

BACKENDS = ("tensorflow", "jax")


def is_installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def default_name() -> str:
    """The backend that is running, or else the one that `start` would choose."""
    if keras := sys.modules.get("keras"):
        return str(keras.backend.backend())
    usual = "tensorflow" if is_installed("tensorflow") else "jax"
    return os.environ.get("KERAS_BACKEND") or usual


def start(
    backend: str | None = None, device: str = "auto", devices: int = 1, in_cluster: bool = False
) -> str:
    """Import Keras quietly, unless it is loaded already, and return the backend's name.

    With no GPU, the CPU is divided into as many logical devices as `devices` asks for.
    """
    if "keras" not in sys.modules:
        _import_quietly(backend or default_name(), device, devices, in_cluster)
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
    if on_jax():
        import jax

        device = jax.devices()[0]
        return None if device.platform == "cpu" else str(device.device_kind)
    import tensorflow as tf

    gpus = tf.config.get_visible_devices("GPU")
    if not gpus:
        return None
    details = tf.config.experimental.get_device_details(gpus[0])
    return str(details.get("device_name", "GPU"))


def device_names() -> list[str]:
    """This host's GPUs, or else its CPU devices."""
    if on_jax():
        import keras

        return list(keras.distribution.list_devices())
    import tensorflow as tf

    found = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    return [device.name for device in found]


@functools.cache
def cluster_strategy() -> Any:
    import tensorflow as tf

    return tf.distribute.MultiWorkerMirroredStrategy()


def on_jax() -> bool:
    import keras

    return bool(keras.backend.backend() == "jax")


def _import_quietly(backend: str, device: str, devices: int, in_cluster: bool) -> None:
    if backend not in BACKENDS:
        raise UserError(f"the backend cannot be {backend!r}: choose tensorflow or jax")
    if not is_installed(backend):
        package = "'.[jax]'" if backend == "jax" else "."
        raise UserError(f"{backend} is not installed: run `pip install {package}` in the project")
    defaults = {
        # Otherwise a step's scratch memory is handed back to the system, and faulted in anew.
        "TF_CPU_ALLOCATOR_USE_BFC": "true",
        # Otherwise JAX takes three quarters of the GPU, and a second worker finds no room.
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }
    settings = {name: os.environ.get(name, value) for name, value in defaults.items()}
    importing: contextlib.AbstractContextManager[None] = contextlib.nullcontext()
    if is_own_process():  # a user's program keeps the libraries as they come
        from zoo.backend import code_cache

        settings |= code_cache.library_settings(backend)
        importing = lean_import(backend)
    try:
        with environment(settings | {"KERAS_BACKEND": backend}), muted(), importing:
            _import(backend, device, devices, in_cluster)
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:300]
        raise UserError(f"{backend} does not start ({cause}): `zoo doctor` may say why") from error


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
