"""Choosing and starting Keras's backend, and finding its devices."""

import contextlib
import functools
import importlib.util
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

from data_prep.errors import UserError

BACKENDS = ("tensorflow", "jax")
# Waits for a byte that says all went well. If none comes, it shows what was held back.
_WATCHER = """
import os, sys
if not os.read(0, 1):
    os.lseek(1, 0, 0)
    os.write(2, os.read(1, 1 << 20) + sys.argv[1].encode())
"""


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
            with _environment(settings), muted(f"Error: {chosen} crashed on starting: {way_out}"):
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
    if on_jax():
        import jax

        device = jax.devices()[0]
        return None if device.platform == "cpu" else str(device.device_kind)
    import tensorflow as tf

    gpus = tf.config.get_visible_devices("GPU")
    details = tf.config.experimental.get_device_details(gpus[0]) if gpus else None
    return None if details is None else str(details.get("device_name", "GPU"))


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
def muted(last_words: str) -> Iterator[None]:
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
