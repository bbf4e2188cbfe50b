"""Minimal pairs: a pair is right if the whole good sentence is likelier than the bad one."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, Self

from zoo.evaluation.entries import ScoredEntry

Outcome = Literal["right", "wrong", "tie"]


@dataclass(frozen=True)
class PairAccuracy:
    run: str
    file: str | None  # None for all the files together
    pairs: int
    ties: int
    accuracy: float  # a tie is not right
    low: float  # of Wilson's 95% interval
    high: float

    @classmethod
    def of(cls, run: str, file: str | None, outcomes: Counter[Outcome]) -> Self:
        from scipy.stats import binomtest

        pairs = outcomes.total()
        right = outcomes["right"]
        low, high = binomtest(right, pairs).proportion_ci(method="wilson")
        return cls(run, file, pairs, outcomes["tie"], right / pairs, float(low), float(high))


def pair_accuracies(scored: Iterable[ScoredEntry]) -> list[PairAccuracy]:
    """Returns each run's accuracy on each file, if there are several, and then on all of them."""
    tallies: dict[str, dict[str | None, Counter[Outcome]]] = {}
    for one in scored:
        for run, (good, bad) in one.by_run.items():
            found = outcome(good.log_probability, bad.log_probability)
            tallies.setdefault(run, defaultdict(Counter))[one.entry.file][found] += 1
    apart = []
    together = []
    for run, by_file in tallies.items():
        apart += [PairAccuracy.of(run, file, tally) for file, tally in by_file.items() if file]
        together.append(PairAccuracy.of(run, None, sum(by_file.values(), Counter())))
    return apart + together


def outcome(good: float, bad: float) -> Outcome:
    """Judges a pair by its log-probabilities. The same terms, summed in another order, tie."""
    if math.isclose(good, bad, rel_tol=1e-9):
        return "tie"
    return "right" if good > bad else "wrong"
