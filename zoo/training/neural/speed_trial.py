"""Timing steps, to settle train.path=auto (XLA or cuDNN) and train.precision=auto."""

import statistics
from collections.abc import Callable
from typing import TYPE_CHECKING

from data_prep.errors import UserError
from zoo.backend import BACKENDS
from zoo.families.base.settings import NeuralSettings
from zoo.machine import system
from zoo.training.neural.batches import Batches
from zoo.training.neural.schedule import Schedule

if TYPE_CHECKING:
    from zoo.training.neural.trainer import Trainer

_TRIAL_CALLS = 5
_TRIAL_RATE = 1e-5  # so low that no model diverges
_WORTH_A_TRIAL = 2000  # steps; a shorter run would not win back the time


def paths(
    model: NeuralSettings, batches: Batches, backend: str, on_gpu: bool, is_split: bool
) -> list[str]:
    """The values of train.path that are worth timing. Often there is only one."""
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
    """The values of train.precision that are worth timing. Often there is only one."""
    train = batches.train
    if train.precision != "auto":
        return [train.precision]
    # A GPU has TF32 already, and other hosts could choose otherwise.
    may_pay = system.has_bfloat16_units() and not (on_gpu or is_split or train.path == "cudnn")
    return ["float32", "bfloat16"] if may_pay and _is_long(batches) else ["float32"]


def fastest(ways: list[str], trainer_on: Callable[[str], "Trainer"], batches: Batches) -> str:
    """Find the fastest of the `ways`, by a few steps of a throwaway model in each."""
    if len(ways) == 1:
        return ways[0]
    return min(ways, key=lambda way: step_seconds(trainer_on(way), batches))


def step_seconds(trainer: "Trainer", batches: Batches, calls: int = _TRIAL_CALLS) -> float:
    """How long a step takes now, on the trainer's device. This trains its model, so use a spare.

    It compiles, and then takes the median of so many calls, each as long as in a real run.
    """
    block = batches.block(0)
    times: list[float] = []
    while len(times) < calls:
        count = min(trainer.steps_a_call, len(block.steps))
        trainer.take_steps(block, 0, [_TRIAL_RATE] * count)
        if trainer.step_seconds is not None:
            times.append(trainer.step_seconds)
    return statistics.median(times)


def _is_long(batches: Batches) -> bool:
    return Schedule.of(batches).total_steps >= _WORTH_A_TRIAL
