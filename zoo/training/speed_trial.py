"""What `auto` chooses by timing: our loop under XLA or cuDNN, and float32 or bfloat16."""

import statistics
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from data_prep.errors import UserError
from zoo import system
from zoo.backend import BACKENDS
from zoo.families.base.settings import NeuralSettings
from zoo.training.batches import Batches
from zoo.training.schedule import Schedule

if TYPE_CHECKING:
    from zoo.training.trainer import Trainer

_TRIAL_STEPS = 12
_WORTH_A_TRIAL = 2000  # steps; a shorter run would not win back the time


def paths(
    model: NeuralSettings, batches: Batches, backend: str, on_gpu: bool, is_split: bool
) -> list[str]:
    train = batches.train
    has_cudnn = (
        any(map(model.has_cudnn, BACKENDS)) and train.precision != "bfloat16" and not is_split
    )
    if train.path == "cudnn" and not has_cudnn:
        raise UserError(
            "train.path=cudnn is for a float32 LSTM or GRU on one device, with no accumulation: "
            "set train.path=auto"
        )
    if not model.has_cudnn(backend):
        return ["xla"]
    if train.path != "auto":
        return [train.path]
    # On a CPU the stock layers never win, and a trial would make a seed's result depend on timing.
    return ["xla", "cudnn"] if has_cudnn and on_gpu and _is_long(batches) else ["xla"]


def precisions(batches: Batches, on_gpu: bool, is_split: bool) -> list[str]:
    train = batches.train
    if train.precision != "auto":
        return [train.precision]
    # A GPU has TF32 already, and other hosts could choose otherwise.
    may_pay = system.has_bfloat16_units() and not (on_gpu or is_split or train.path == "cudnn")
    return ["float32", "bfloat16"] if may_pay and _is_long(batches) else ["float32"]


def fastest(ways: list[str], trainer_on: Callable[[str], "Trainer"], batches: Batches) -> str:
    """By a few steps of a throwaway model in each way."""
    if len(ways) == 1:
        return ways[0]

    def seconds(way: str) -> float:
        trainer, times = trainer_on(way), []
        for step in range(_TRIAL_STEPS):
            began = time.perf_counter()
            trainer.train_on_batch(batches[step])
            times.append(time.perf_counter() - began)
        return statistics.median(times)

    return min(ways, key=seconds)


def _is_long(batches: Batches) -> bool:
    return Schedule.of(batches).total_steps >= _WORTH_A_TRIAL
