"""The one model of cost: how much work there is, times what such work took when it was timed here.

It holds no processor's speed. Its constants only compare one part of our work with another, and a
deadline makes up for their errors.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from zoo.families.mixture import fitting
from zoo.families.mixture.gate_fitting import useful_steps
from zoo.families.mixture.model import FOLDS
from zoo.families.mixture.settings import Mixture
from zoo.machine import system, timing
from zoo.machine.threads import one_blas_thread

COMPILINGS_A_RUN = 2  # checks, final scores and samples compile about as long as the step does
_SAME_SPEED = 1.5  # rates within this factor may differ by chance, and move a width by a tenth
_SHARE_OF_PRODUCT_RATE = 0.5  # that a model is taken to reach, until it has been timed
_MOST_TIMINGS = 3
_NEAR_IN_SIZE = 2.0  # a timing holds for networks within this factor of the timed one's work
_WITH_A_NEURAL_CACHE = 1.45  # times the work of reading a token without one


@dataclass(frozen=True)
class Speed:
    """How fast training goes, on the device that trains and under the load that it had."""

    rate: float  # operations a second, as `time_rule.operations_a_token` counts them
    overhead: float = 0  # the seconds that a run spends compiling


def timed_speed(
    guess: float, operations_at: Callable[[float], float], time_steps_at: Callable[[float], Speed]
) -> Speed:
    """The speed of the network that a rule chooses for that very speed.

    Each function is given a rate, and answers for the network that the rule then chooses. A GPU
    does far more a second in a large network than in a small one, so one timing may not be enough.
    A rate that the steps bear out stands, so that its network need not be compiled again.
    """
    rate = guess
    for _ in range(_MOST_TIMINGS):
        speed = time_steps_at(rate)
        if is_same_speed(speed.rate, rate):
            return replace(speed, rate=rate)
        growth = operations_at(speed.rate) / operations_at(rate)
        rate = rounded_rate(speed.rate)
        if 1 / _NEAR_IN_SIZE <= growth <= _NEAR_IN_SIZE:
            break
    return replace(speed, rate=rate)


def is_same_speed(rate: float, other: float) -> bool:
    return 1 / _SAME_SPEED <= rate / other <= _SAME_SPEED


def rounded_rate(rate: float) -> float:
    """Round a rate to the three digits that a run records."""
    return float(f"{rate:.3g}")


def guessed_rate_under_load() -> float:
    """Guess the operations a second of training on all cores, under the present load.

    More cores give less than their share, so the rate grows as the root of their number.
    """
    return rounded_rate(guessed_rate() * math.sqrt(system.physical_cores()) / timing.slowdown())


@functools.cache
def guessed_rate() -> float:
    """Guess the operations in a processor second, for a model that cannot be timed yet.

    The guess comes from timing a few matrix products.
    """
    matrix = np.ones((384, 384), np.float32)
    products = 0
    with one_blas_thread():
        matrix @ matrix
        began = timing.thread_seconds()
        while (seconds := timing.thread_seconds() - began) < 0.04:
            matrix @ matrix
            products += 1
    return _SHARE_OF_PRODUCT_RATE * products * 2 * len(matrix) ** 3 / seconds


def guessed_seconds_a_token(weights: int) -> float:
    """Guess the processor seconds in which a network of so many weights will score a token."""
    return 2 * weights / guessed_rate()


@dataclass(frozen=True)
class MixtureCosts:
    """What fitting and scoring a mixture costs, in processor seconds.

    The figures come from timing a mixture with no members on this text. The methods take `members`
    as the seconds that each member needs for a token.
    """

    valid_tokens: int
    held_out_tokens: int
    seconds_a_token: float
    seconds_a_gate_step: float
    other_seconds: float  # such as for writing it to disk

    def least_seconds(self, members: Sequence[float] = ()) -> float:
        """The cost of a mixture whose gates get the fewest tokens and steps that will do."""
        return self._seconds(members, fitting.FEWEST_GATE_TOKENS, fitting.FEWEST_GATE_STEPS)

    def full_seconds(self, members: Sequence[float] = ()) -> float:
        """The cost of a mixture whose gates get their usual tokens and steps."""
        return self._seconds(members, Mixture().gate_tokens, Mixture().gate_steps)

    def _seconds(self, members: Sequence[float], gate_tokens: int, gate_steps: int) -> float:
        seconds_a_token = self.seconds_a_token
        if members:
            seconds_a_token = seconds_a_token * _WITH_A_NEURAL_CACHE + sum(members)
        examples = round(fitting.EXAMPLES_A_TOKEN * min(gate_tokens, self.valid_tokens))
        steps = (FOLDS + 1) * min(gate_steps, useful_steps(examples))
        reading = seconds_a_token * (examples + self.held_out_tokens)
        return self.other_seconds + reading + self.seconds_a_gate_step * steps
