"""Minimal pairs: a pair is right if the whole good sentence is likelier than the bad one."""

import math
from collections import Counter
from typing import Literal

Outcome = Literal["right", "wrong", "tie"]
_Z = 1.959964  # of a 95% interval


def outcome(good: float, bad: float) -> Outcome:
    """From two log-probabilities. The same terms summed in another order are still a tie."""
    if math.isclose(good, bad, rel_tol=1e-9):
        return "tie"
    return "right" if good > bad else "wrong"


def figures(outcomes: Counter[Outcome]) -> dict[str, float]:
    """A tie is not right. `low` and `high` are Wilson's interval for the accuracy."""
    pairs, right = outcomes.total(), outcomes["right"]
    centre = (right + _Z**2 / 2) / (pairs + _Z**2)
    margin = _Z * math.sqrt(right * (pairs - right) / pairs + _Z**2 / 4) / (pairs + _Z**2)
    interval = {"low": max(centre - margin, 0), "high": min(centre + margin, 1)}
    return {"pairs": pairs, "ties": outcomes["tie"], "accuracy": right / pairs, **interval}
