"""The one ranking, of runs, races and sweeps: a row for all the seeds of a recipe, and ties."""

import json
import re
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from zoo.comparison import comparability
from zoo.comparison.comparability import Group, deciding_group, group_of, letters
from zoo.comparison.improvement import was_still_improving
from zoo.comparison.significance import BlockScores
from zoo.store.results import Results
from zoo.store.run_text import PATH_KEYS

# These change no result. The text is known by its digests, wherever it lay.
_IGNORED = ["seed", *PATH_KEYS, "data.repeats"]
_IGNORED += ["train.log_every", "train.checkpoint_seconds", "train.keep_at"]


class RunScore(NamedTuple):
    """One run's final score. A sweep's trial that another machine trained has no `results`."""

    name: str
    status: str
    score: float | None  # validation bits per byte
    group: Group | None
    results: Results | None = None

    @classmethod
    def of(cls, results: Results) -> "RunScore":
        record = results.record
        return cls(results.name, results.status, record.final_score(), group_of(record), results)


@dataclass(eq=False)
class Contender:
    """One row of a ranking: the runs that differ only in their seeds.

    A `Ranking` fills in the fields after the label.
    """

    runs: list[RunScore]
    label: str
    rank: int | None = None  # among those whose scores compare with its own
    tied_with: list[int] = field(default_factory=list)  # the ranks of the rows that it ties with
    has_rivals: bool = False  # whether any other row's score compares with its own
    doubts: list[str] = field(default_factory=list)

    @cached_property
    def results(self) -> list[Results]:
        return [run.results for run in self.runs if run.results]

    @cached_property
    def group(self) -> Group | None:
        groups = {run.group for run in self.runs if run.group}
        return groups.pop() if len(groups) == 1 else None

    @cached_property
    def scores(self) -> list[float]:
        """The scores of the seeds that finished.

        If one seed diverged there are none, since the mean of the rest would flatter.
        """
        if not self.group or any(run.status == "diverged" for run in self.runs):
            return []
        return [run.score for run in self._finished if run.score is not None]

    @property
    def mean(self) -> float | None:
        return statistics.fmean(self.scores) if self.scores else None

    @property
    def spread(self) -> float | None:
        return statistics.stdev(self.scores) if len(self.scores) > 1 else None

    @cached_property
    def blocks(self) -> BlockScores | None:
        """Its score on each block of the validation text, or None unless all seeds have theirs."""
        nats = [run.results.valid_blocks if run.results else None for run in self._finished]
        if not self.scores or any(one is None for one in nats):
            return None
        return BlockScores.of(np.array(nats), self.results[0].record.splits["valid"].bytes)

    @cached_property
    def was_still_improving(self) -> bool:
        """Whether at least half of its seeds were."""
        improving = sum(1 for results in self.results if was_still_improving(results))
        return improving > 0 and 2 * improving >= len(self.results)

    @property
    def lacks_seeds(self) -> bool:
        """Whether it is a network with only one seed, so that the seed's luck is unmeasured."""
        return len(self.scores) == 1 and any(results.record.has_network for results in self.results)

    @property
    def _finished(self) -> list[RunScore]:
        return [run for run in self.runs if run.status == "finished"]


class Difference(NamedTuple):
    """Validation bits per byte of `run` less those of `against`, with a 95% interval."""

    run: str
    against: str
    bpb: float
    low: float
    high: float
    one_seed: list[str]  # the rows with only one seed, whose luck the interval leaves out


class Ranking:
    """Rows in order of their scores, with their ties.

    Only rivals are ranked together: rows of one group and, if `by_experiment`, of one experiment.
    """

    def __init__(self, contenders: Sequence[Contender], by_experiment: bool = False) -> None:
        self.as_given = list(contenders)
        self.results = [results for one in contenders for results in one.results]
        sets: dict[tuple[str, bool, Group], list[Contender]] = {}
        for one in contenders:
            one.doubts = [*dict.fromkeys(doubt for r in one.results for doubt in self.doubts(r))]
            if one.group and one.scores:
                experiment = one.results[0].record.experiment if by_experiment else ""
                key = experiment, bool(one.group.lossy_vocabulary), one.group
                sets.setdefault(key, []).append(one)
        # Each set of rivals is best first, and the sets of lossy scores come last.
        self.rival_sets = [sorted(sets[key], key=lambda one: one.mean or 0) for key in sorted(sets)]
        self.unranked = [one for one in contenders if not one.scores]
        self.best_first = [one for rivals in [*self.rival_sets, self.unranked] for one in rivals]
        self.letters = letters(rivals[0].group for rivals in self.rival_sets)
        for rivals in self.rival_sets:
            _rank(rivals)

    @classmethod
    def of_runs(cls, runs: Sequence[Results], by_experiment: bool = False) -> Self:
        return cls(_by_recipe(runs), by_experiment)

    @property
    def winner(self) -> Contender | None:
        """The best of all, if the scores allow one to be named."""
        deciding = deciding_group(self._groups)
        return next((rivals[0] for rivals in self.rival_sets if rivals[0].group == deciding), None)

    def doubts(self, results: Results) -> list[str]:
        return comparability.doubts(results.record, (other.record for other in self.results))

    def cautions(self, shows_perplexity: bool = True) -> list[str]:
        """Returns warnings of what not to conclude from these figures, side by side."""
        found = comparability.group_cautions(self._groups)
        records = [results.record for results in self.results]
        if shows_perplexity:
            found += comparability.perplexity_cautions(records)
        found += comparability.cautions(records)
        if self.unranked and len(self.as_given) > 1:
            found.append("A row with no final score, or a seed that diverged, is not ranked.")
        return found + comparability.doubt_cautions({r.handle: r.record for r in self.results})

    @property
    def _groups(self) -> list[Group]:
        return [run.group for one in self.as_given for run in one.runs if run.group]


def difference(first: Contender, second: Contender) -> Difference | None:
    """Returns `second`'s score less `first`'s, or None if they do not compare."""
    if first.group != second.group or not (first.blocks and second.blocks):
        return None
    gap, margin = map(float, second.blocks.gap_from(first.blocks))
    one_seed = [one.label for one in (first, second) if one.lacks_seeds]
    return Difference(second.label, first.label, gap, gap - margin, gap + margin, one_seed)


def _rank(rivals: Sequence[Contender]) -> None:
    """Gives each of these rivals, which are best first, its rank and its ties."""
    for rank, contender in enumerate(rivals, 1):
        contender.rank = rank
        contender.has_rivals = len(rivals) > 1
    if len(rivals) == 1:
        return
    tested = {rank: one.blocks for rank, one in enumerate(rivals, 1) if one.blocks}
    everyone = BlockScores(
        np.array([blocks.by_block for blocks in tested.values()]),
        np.array([blocks.seed_margin for blocks in tested.values()]),
    )
    for rank, blocks in tested.items():
        gaps, margins = everyone.gap_from(blocks)
        tied = np.array([*tested])[abs(gaps) <= margins].tolist()
        rivals[rank - 1].tied_with = [other for other in tied if other != rank]


def _by_recipe(runs: Sequence[Results]) -> list[Contender]:
    """Gathers the runs that differ only in their seeds into rows, in the order of `runs`."""
    places: dict[tuple[object, int], list[int]] = {}
    repeats: Counter[object] = Counter()
    # The same seed twice says nothing of the spread, so the older run starts a row of its own.
    for index in sorted(range(len(runs)), key=lambda index: -runs[index].record.created):
        identity = _identity(runs[index]) or index  # no other run has its index
        seed = runs[index].record.settings["seed"]
        places.setdefault((identity, repeats[identity, seed]), []).append(index)
        repeats[identity, seed] += 1
    rows = [[runs[index] for index in sorted(row)] for row in sorted(places.values(), key=min)]
    recipes = Counter(row[0].record.recipe for row in rows)
    names = Counter(row[0].name for row in rows)
    contenders = []
    for first, *others in rows:
        label = first.name if names[first.name] == 1 else first.handle
        if others:  # several seeds have no name of their own
            recipe = first.record.recipe
            label = f"{recipe if recipes[recipe] == 1 else label} ({1 + len(others)} seeds)"
        contenders.append(Contender([*map(RunScore.of, (first, *others))], label))
    return contenders


def _identity(run: Results) -> str | None:
    """Returns a key that is equal for runs that differ only in their seeds.

    It is None for a run that has a row to itself: one that is counted, or that did not finish.
    """
    record = run.record
    if not record.is_neural or run.status not in ("finished", "diverged"):
        return None
    # A setting that is off is left out, since runs from before it existed do not have it.
    settings = {k: v for k, v in record.settings.items() if v is not False and v is not None}
    settings = {key: value for key, value in settings.items() if key not in _IGNORED}
    model = [record.recipe, record.family, record.parameters, record.parent, run.code_digest]
    device = record.system.get("device", "")
    if not settings.get("train.minutes"):  # then a run's share of the cores changes only rounding
        device = re.sub(r", \d+ cores?", "", device)
    machine = [record.system.get("backend", ""), device]
    return json.dumps(
        [settings, record.digests, record.tokenizer_digest, model, machine, record.experiment],
        sort_keys=True,
    )
