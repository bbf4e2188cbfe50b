"""Training on several devices or hosts, on each framework's own engine."""

import contextlib
import functools
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from data_prep.errors import UserError
from zoo import backend
from zoo.settings import Train

if TYPE_CHECKING:
    from zoo.layers.language_model import LanguageModel
    from zoo.training.neural.trainer import Trainer


@dataclass(frozen=True)
class Cluster:
    """The hosts that TF_CONFIG names, and this process's place among them."""

    hosts: int = 1
    is_chief: bool = True

    @classmethod
    def from_environment(cls) -> "Cluster":
        try:
            config = json.loads(os.environ.get("TF_CONFIG") or "{}")
            if not config:
                return cls()
            jobs, task = config["cluster"], config["task"]
            leader = "chief" if "chief" in jobs else "worker"
            hosts = len(jobs.get("chief", ())) + len(jobs.get("worker", ()))
            return cls(hosts, (task["type"], int(task["index"])) == (leader, 0))
        except (AttributeError, KeyError, TypeError, ValueError):
            raise UserError(
                "TF_CONFIG must be JSON with a cluster and a task: mend or unset it"
            ) from None


@dataclass(frozen=True)
class Hardware:
    """What the user asks for with --backend, --device, --devices and --workers."""

    backend: str | None = None
    device: str = "auto"  # or cpu, gpu
    count: int = 1  # of devices on this host
    workers: int | None = None  # runs that train at once


class Devices:
    """The devices that one run trains on. Constructing this starts the backend."""

    def __init__(self, hardware: Hardware, train: Train) -> None:
        backend_name, device, count = hardware.backend, hardware.device, hardware.count
        self.cluster = Cluster.from_environment()
        self.count = count
        is_alone = self.cluster.hosts == 1
        parts = count * self.cluster.hosts * train.accumulate  # that each batch is cut into
        if train.batch_size % parts:
            raise UserError(
                f"train.batch_size={train.batch_size} does not divide into {parts} parts (devices "
                f"times train.accumulate): make it a multiple of {parts}"
            )
        if not is_alone and train.minutes:
            raise UserError(
                "hosts cannot share one clock: set train.minutes=none, and train.epochs"
            )
        if not is_alone and (backend_name or os.environ.get("KERAS_BACKEND")) == "jax":
            raise UserError("TF_CONFIG names several hosts, which needs --backend tensorflow")
        self.backend = backend.start(backend_name, device, count, in_cluster=not is_alone)
        found = backend.device_names()
        if len(found) < count:
            raise UserError(f"{self.backend} has {len(found)} device(s) here: lower --devices")
        self.train = train
        self.is_split = parts > 1
        self._names = found[:count]
        self.replicas = count if is_alone else backend.cluster_strategy().num_replicas_in_sync

    def describe(self) -> dict[str, str]:
        facts = {"replicas": str(self.replicas), "hosts": str(self.cluster.hosts)}
        return facts if self.replicas > 1 else {}

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Build and train the model inside this, so that JAX spreads it over the devices."""
        if self.backend == "jax" and self.count > 1:
            import keras

            with keras.distribution.DataParallel(devices=self._names).scope():
                yield
        else:
            yield

    def trainer(self, model: "LanguageModel", path: str, precision: str) -> "Trainer":
        from zoo.training.neural.split_step import SplitTrainer
        from zoo.training.neural.trainer import Trainer

        train = self.train.changed({"precision": precision})
        strategy = None
        if self.cluster.hosts > 1:
            strategy = backend.cluster_strategy()
        elif self.backend == "tensorflow" and self.count > 1:
            strategy = _mirrored_strategy(tuple(self._names))
        if strategy or train.accumulate > 1:
            return SplitTrainer(model, train, strategy)
        return Trainer(model, train, path)


@functools.cache
def _mirrored_strategy(devices: tuple[str, ...]) -> object:
    """Make the strategy once in a process, since two would number their exchanges alike."""
    import tensorflow as tf

    return tf.distribute.MirroredStrategy(devices)


def lost_worker(error: BaseException) -> UserError | None:
    """An error for the user if this one means that another host has gone, or else None."""
    signs = ("UnavailableError", "AbortedError", "DeadlineExceededError", "CancelledError")
    # "ollective" finds TensorFlow's collective operations, with a capital or without.
    is_from_an_exchange = type(error).__name__ in signs or "ollective" in str(error)
    if Cluster.from_environment().hosts > 1 and is_from_an_exchange:
        return UserError("a worker was lost: start `zoo resume` on every host, or on one alone")
    return None
