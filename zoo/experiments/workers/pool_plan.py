"""How many runs train at once, and what share of the machine each gets."""

import contextlib
import ctypes
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from numbers import Integral

from data_prep.errors import UserError
from data_prep.machine import thread_limits
from data_prep.progress import Progress
from zoo import backend
from zoo.experiments.workers.pool import Pool
from zoo.experiments.workers.sending import can_be_sent
from zoo.machine import system
from zoo.settings import Recipe
from zoo.settings.model import YardstickSettings
from zoo.terminal.formatting import counted
from zoo.training.devices import Cluster, Hardware
from zoo.training.job import FITTERS

MOST_WORKERS = 256
_PROCESS_BYTES = 1_200 << 20  # a framework: each worker's, the command's and the MLflow mirror's
_USABLE_MEMORY = 0.8
_GPU_DRIVERS = ("libcuda.so.1", "nvcuda.dll", "libamdhip64.so")


@dataclass(frozen=True)
class PoolPlan:
    """The environment variables of each worker process.

    With no workers, this process trains one run after another.
    """

    environments: list[dict[str, str]] = field(default_factory=list)
    remark: str = ""  # for the user, in a sentence
    share: float = 1  # of the machine's cores, for each run

    @property
    def size(self) -> int:
        return max(len(self.environments), 1)

    @classmethod
    def for_runs(
        cls, recipes: Sequence[Recipe], count: int, text_bytes: int, hardware: Hardware
    ) -> "PoolPlan":
        """Plan the workers for `count` runs that take long, the largest of which `recipes` has.

        A run's share of the cores follows from the machine and those runs, and not from how many
        workers were asked for, since its rounding depends on its threads.
        """
        asked = workers_asked(hardware)
        is_shared = hardware.count > 1 or Cluster.from_environment().hosts > 1
        if is_shared and (hardware.workers or 1) > 1:
            raise UserError("runs on several devices go one after another: drop --workers")
        if is_shared or asked == 0 or (asked is None and count < 2):
            return cls()
        if not can_be_sent([recipe.model for recipe in recipes]):
            remark = "Other processes cannot load this model's class, so its runs take turns."
            return cls(remark=f"{remark} Put the class in a recipe's script to change that.")
        shared = {"KERAS_BACKEND": hardware.backend or backend.default_name()}
        if gpus := _gpus(recipes, hardware):
            own = [shared | {"CUDA_VISIBLE_DEVICES": gpu} for gpu in gpus[: asked or count]]
            return cls(own, f"{len(own)} train at a time, a GPU each.") if len(own) > 1 else cls()
        needed = max(FITTERS[one.model.fitted_by].memory(one, text_bytes) for one in recipes)
        room = _USABLE_MEMORY * system.memory_limit() - 2 * _PROCESS_BYTES
        cores = system.physical_cores()
        usual = max(min(count, cores, int(room / (needed + _PROCESS_BYTES))), 1)
        if usual == 1 and (asked or 1) == 1:
            return cls()
        cores_each = cores // usual
        size = asked or usual
        pace = f"{size} train at a time" if size > 1 else "They train one at a time"
        remark = f"{pace}, on {counted(cores_each, 'core')} each."
        if size * cores_each > cores:
            remark += f" The machine has only {cores}, so times and timed runs will not compare."
        return cls([shared | thread_limits(cores_each)] * size, remark, cores_each / cores)


def takes_long(recipe: Recipe) -> bool:
    """Whether a run is worth a worker. Counting is over before one would have started."""
    return recipe.model.fitted_by != "counting"


def workers_asked(hardware: Hardware) -> int | None:
    """The number that --workers or ZOO_WORKERS gives, or None if neither does."""
    asked: object = hardware.workers
    if asked is None:
        text = os.environ.get("ZOO_WORKERS")
        if not text:
            return None
        asked = int(text[:9]) if text.isdecimal() else text
    if not isinstance(asked, Integral) or not 0 <= int(asked) <= MOST_WORKERS:
        raise UserError(
            f"--workers or ZOO_WORKERS cannot be {asked!r}: give a whole number up to "
            f"{MOST_WORKERS}"
        )
    return int(asked)


def _gpus(recipes: Sequence[Recipe], hardware: Hardware) -> list[str]:
    """The GPUs that these recipes can use, as CUDA_VISIBLE_DEVICES names them."""
    models = [recipe.model for recipe in recipes]
    count = 0
    if any(FITTERS[model.fitted_by].needs_keras for model in models):
        count = _gpus_of_backend(hardware)
    if any(isinstance(one, YardstickSettings) and one.gpu_name(hardware.device) for one in models):
        count = max(count, 1)
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[:count] if visible else [*map(str, range(count))]


def _gpus_of_backend(hardware: Hardware) -> int:
    """Count the GPUs in a short-lived process, since a backend takes memory on each it sees."""
    if "keras" in sys.modules:
        return _count_gpus(hardware, Progress())
    if hardware.device == "cpu" or (hardware.device == "auto" and not _has_gpu_driver()):
        return 0
    with Pool([{}]) as pool:
        pool.submit(0, partial(_count_gpus, hardware), Progress())
        return int(pool.next_ended().result or 0)


def _count_gpus(hardware: Hardware, _: Progress) -> int:
    backend.start(hardware.backend, hardware.device)
    return len(backend.device_names()) if backend.gpu_name() else 0


def _has_gpu_driver() -> bool:
    for library in _GPU_DRIVERS:
        with contextlib.suppress(OSError):
            ctypes.CDLL(library)
            return True
    return False
