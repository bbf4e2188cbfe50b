"""How fast this machine is. Each measure is kept, so that runs alike get the same sizes."""

import json
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from data_prep import cache
from zoo import backend, system
from zoo.training.devices import Cluster, Hardware

_SHARE_OF_RATE = 0.64  # of one core's, that a training step reaches
_GAIN_FROM_CORES = 0.65  # so many cores train as fast as this power of their number
_GPU_RATE = 2e12  # a small recurrent model waits on a GPU's latency, however large the GPU is
_ARRAY_SECONDS = 0.83e-3  # of `_array_seconds`, on the processor that the costs were measured on
_MOST_SLOWNESS = 4  # more says that the machine was busy, which must not be kept as its speed


def training_rate(hardware: Hardware) -> float:
    """Operations a second, as `time_rule` counts them. This starts the backend."""
    in_cluster = Cluster.from_environment().hosts > 1
    if not in_cluster:  # where a timed run is refused, and starting would wait for the others
        backend.start(hardware.backend, hardware.device, hardware.count)
    return _GPU_RATE if not in_cluster and backend.gpu_name() else cpu_rate(system.cores())


def cpu_rate(cores: int) -> float:
    return _SHARE_OF_RATE * _kept("products", _rate_of_one_core) * cores**_GAIN_FROM_CORES


def slowness() -> float:
    """At sorting, looking up and Python: 1 on the processor that the costs were measured on."""
    measured = _kept("slowness", lambda: min(_array_seconds() / _ARRAY_SECONDS, _MOST_SLOWNESS))
    # Half of a gain is believed: a quick core still waits for memory, and a moment may be lucky.
    return max(measured, (1 + measured) / 2)


def _kept(name: str, measure: Callable[[], float]) -> float:
    def fill(folder: Path) -> None:
        (folder / "speed.json").write_text(json.dumps(measure()))

    key = cache.key_of(name, system.cpu_name().rpartition(",")[0])
    return float((cache.entry("speeds", key, fill) / "speed.json").read_text())


def _rate_of_one_core() -> float:
    from threadpoolctl import threadpool_limits

    matrix = np.ones((384, 384), np.float32)
    with threadpool_limits(1, "blas"):
        return 2 * len(matrix) ** 3 / _best_seconds(lambda: matrix @ matrix, 40)


def _array_seconds() -> float:
    values = np.random.default_rng(0).random(1 << 13)

    def work() -> None:
        np.add.at(np.zeros(len(values)), values.argsort(kind="stable") // 2, np.exp(values))
        sum(part.max() for part in values.reshape(128, -1))

    return _best_seconds(work, 100)


def _best_seconds(work: Callable[[], object], tries: int) -> float:
    """The best of several short tries is nearly that of an idle machine."""
    times = []
    for _ in range(tries):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)
