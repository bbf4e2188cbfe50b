"""Giving up on a trial that trails the others at the same share of their training.

Optuna's own pruners compare only checks with equal step numbers, and trials of different lengths
or batch sizes seldom have any. So the others' curves are read between their checks.
"""

import statistics
from collections.abc import Mapping, Sequence

import numpy as np

_FEWEST_FINISHED = 4
_FEWEST_CURVES = 2
_WARMUP_PERCENT = 25

Checks = Mapping[int, float]  # validation bits per byte, by the percentage of training done


def should_prune(checks: Checks, finished: Sequence[Checks]) -> bool:
    """Whether the best of `checks` is worse than the median of `finished` at the latest one."""
    now = max(checks)
    if now < _WARMUP_PERCENT or len(finished) < _FEWEST_FINISHED:
        return False
    others = [
        float(np.interp(now, sorted(curve), [curve[percent] for percent in sorted(curve)]))
        for curve in finished
        if curve and min(curve) <= now
    ]
    return len(others) >= _FEWEST_CURVES and min(checks.values()) > statistics.median(others)
