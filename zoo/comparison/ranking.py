"""A ranking with one row for all the seeds of a recipe, and ties where luck could explain a gap."""

import json
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from data_prep import cache
from zoo.comparison.comparability import DOUBT_MARK, final_score, group_of, scores_compare
from zoo.comparison.improvement import longer_command
from zoo.comparison.significance import BlockScores
from zoo.reports.curves import place, summary
from zoo.store.files import DamagedFile, read_arrays
from zoo.store.run import Run

# These change no result. The text is known by its digests, wherever it lay.
_PLACES = ("data.text", "data.valid", "data.test")
_IGNORED = ["seed", *_PLACES, "data.repeats"]
_IGNORED += ["train.log_every", "train.checkpoint_seconds", "train.keep_at"]


@dataclass(eq=False)
class Contender:
    """Runs that differ only in their seeds."""

    runs: list[Run]
    label: str = ""
    rank: int | None = None  # among those whose scores compare with its own
    tied_with: list[int] = field(default_factory=list)  # their ranks
    has_rivals: bool = False
    beside: Sequence[Run] = ()  # all that are shown with it

    @property
    def mark(self) -> str:
        return DOUBT_MARK * any(summary["doubts"] for summary in self.summaries)

    @cached_property
    def summaries(self) -> list[dict[str, Any]]:
        return [summary(run, self.beside) for run in self.runs]

    @cached_property
    def scores(self) -> list[float]:
        """None at all if one seed has none: the mean of the others would flatter."""
        found = [score for run in self.runs if (score := final_score(run.record)) is not None]
        return found if len(found) == len(self.runs) else []

    @property
    def spread(self) -> float | None:
        return statistics.stdev(self.scores) if len(self.scores) > 1 else None

    @cached_property
    def mean(self) -> dict[str, Any]:
        """A run's summary, with each figure averaged over the seeds."""
        each = self.summaries
        if len(each) == 1:
            return each[0]
        shared = set.intersection(*(set(one["metrics"]) for one in each))
        statuses = Counter(one["status"] for one in each)
        counted = ", ".join(f"{count} {status}" for status, count in statuses.items())
        return each[0] | {
            **{key: statistics.fmean(one[key] for one in each) for key in ("seconds", "passes")},
            **{key: each[0][key] if self.scores else None for key in ("group", "test_group")},
            "metrics": {k: statistics.fmean(one["metrics"][k] for one in each) for k in shared},
            "status": counted if len(statuses) > 1 else each[0]["status"],
            "still_improving": 2 * sum(bool(one["still_improving"]) for one in each) >= len(each),
        }

    @cached_property
    def blocks(self) -> BlockScores | None:
        paths = (run.folder / "valid_blocks.npz" for run in self.runs)
        try:
            nats = np.stack([read_arrays(path)[0]["nats"] for path in paths])
        except DamagedFile:
            return None
        size = self.runs[0].record.splits["valid"].bytes
        return BlockScores.of(nats, size) if self.scores else None

    @property
    def lacks_seeds(self) -> bool:
        """Whether it has a luck of the seed that nothing has measured."""
        return len(self.runs) == 1 and self.runs[0].record.is_trained

    @property
    def standing(self) -> dict[str, Any]:
        """What `--json` and `--csv` add to each of its runs."""
        return {
            "rank": self.rank,
            "tied_with": self.tied_with,
            "seeds": len(self.runs),
            "mean": statistics.fmean(self.scores) if self.scores else None,
            "spread": self.spread,
        }


def contenders(runs: Sequence[Run], by_experiment: bool = False) -> list[Contender]:
    """In the order of `runs`, ranked within each group, and each experiment if `by_experiment`."""
    rows: dict[tuple[object, int], list[int]] = {}
    repeats: Counter[object] = Counter()
    # The same seed twice says nothing of the spread, so the older run starts a row of its own.
    for index in sorted(range(len(runs)), key=lambda index: -runs[index].record.created):
        identity, seed = _identity(runs[index]) or index, runs[index].record.settings["seed"]
        rows.setdefault((identity, repeats[identity, seed]), []).append(index)
        repeats[identity, seed] += 1
    in_order = sorted(rows.values(), key=min)
    found = [Contender([runs[i] for i in sorted(row)], beside=runs) for row in in_order]
    _label(found)
    for rivals in rival_sets(found, by_experiment):
        _rank(rivals)
    return found


def summaries(found: Sequence[Contender]) -> dict[Run, dict[str, Any]]:
    """Each run's summary, with the standing of its row."""
    return {
        run: summary | contender.standing
        for contender in found
        for run, summary in zip(contender.runs, contender.summaries, strict=True)
    }


def best_first(found: Sequence[Contender]) -> list[Contender]:
    return sorted(found, key=lambda contender: place(contender.mean))


def rival_sets(found: Sequence[Contender], by_experiment: bool = False) -> list[list[Contender]]:
    """Those that may be ranked together, best first. One with no final score is in no set."""
    sets: dict[object, list[Contender]] = {}
    for contender in (contender for contender in found if contender.scores):
        record = contender.runs[0].record
        key = by_experiment and record.experiment, group_of(record)
        sets.setdefault(key, []).append(contender)
    return [sorted(rivals, key=lambda c: statistics.fmean(c.scores)) for rivals in sets.values()]


def difference(first: Contender, second: Contender) -> dict[str, Any] | None:
    """Validation bits per byte of `second` less `first`, with a 95% interval, if they compare."""
    records = first.runs[0].record, second.runs[0].record
    if not (scores_compare(*records) and first.blocks and second.blocks):
        return None
    gap, margin = map(float, second.blocks.gap_from(first.blocks))
    return {
        "run": second.label,
        "against": first.label,
        "bpb": gap,
        "low": gap - margin,
        "high": gap + margin,
        "one_seed": [one.label for one in (first, second) if one.lacks_seeds],
    }


def verdict(first: Contender, second: Contender) -> str | None:
    if not (gap := difference(first, second)):
        return None
    seeds = " and of the seeds" * (len(first.runs) + len(second.runs) > 2)
    meaning = f"which could be the luck of the validation text{seeds}, so they are tied."
    if gap["low"] > 0 or gap["high"] < 0:
        better, worse = (second, first) if gap["high"] < 0 else (first, second)
        meaning = f"so {better.label} is better on this text"
        if gap["one_seed"]:
            meaning += f", unless that is the luck of one seed of {' and '.join(gap['one_seed'])}"
        if better.mark:
            meaning += f", though it may have seen that text ({DOUBT_MARK})"
        meaning += "." + f" {worse.label} was still improving." * bool(
            worse.mean["still_improving"]
        )
    return (
        f"{second.label} less {first.label}: {gap['bpb']:+.4f} bits per byte "
        f"(95% interval {gap['low']:+.4f} to {gap['high']:+.4f}), {meaning}"
    )


def remarks(found: Sequence[Contender], most_commands: int | None = None) -> list[str]:
    """What the ranks leave out, and how to find it out."""
    contested, lines = [contender for contender in found if contender.has_rivals], []
    if any(contender.lacks_seeds for contender in contested):
        lines.append(
            "A model that was trained with one seed may owe its rank to that seed: "
            "`zoo run` with --seeds 3 measures this."
        )
    if any(len(contender.runs) == 2 and contender.tied_with for contender in contested):
        lines.append("Two seeds can tell only very large gaps from luck: try --seeds 3 or more.")
    if untested := [contender.label for contender in contested if not contender.blocks]:
        lines.append(
            f"Ties were not tested for {', '.join(untested)}, whose valid_blocks.npz is missing "
            "or damaged."
        )
    improving = [contender for contender in found if contender.mean["still_improving"]]
    for one in improving[:most_commands]:
        command = longer_command(one.runs)
        lines.append(f"{one.label} was still improving. To give it longer: {command}")
    if more := len(improving) - len(improving[:most_commands]):
        lines.append(f"`zoo compare RUN` gives that command for the {more:,} others.")
    return lines


def rank_text(contender: Contender) -> str:
    """Such as "3 (tied with 1-2, 4)"."""
    tied = set(contender.tied_with)
    starts, ends = (sorted(rank for rank in tied if rank + side not in tied) for side in (-1, 1))
    spans = (f"{a}-{b}" if a < b else str(a) for a, b in zip(starts, ends, strict=True))
    return str(contender.rank or "") + f" (tied with {', '.join(spans)})" * bool(tied)


def cost_cells(contender: Contender) -> dict[str, str]:
    """For one of its runs, on average."""
    size, passes, seconds = map(contender.mean.__getitem__, ("parameters", "passes", "seconds"))
    return {
        "parameters": f"{size:,}" if size else "",
        "passes": f"{passes:,.2f}" if passes else "",
        "minutes": f"{seconds / 60:,.2f}" if seconds else "",
        "copies left out": f"{gone:,} bytes" if (gone := contender.mean["left_out_bytes"]) else "",
    }


def status_text(contender: Contender) -> str:
    marks = [
        contender.mean["status"],
        contender.mean["still_improving"] and "still improving",
        contender.runs[0].record.is_borrowed and "trained elsewhere",
    ]
    return ", ".join(mark for mark in marks if mark)


def _identity(run: Run) -> str | None:
    """Equal for runs that differ only in their seeds. None for a run that stands alone."""
    record = run.record
    if not record.is_trained or record.status not in ("finished", "diverged"):
        return None
    # A switch that is off is left out, since runs from before it existed do not have it.
    settings = {k: v for k, v in record.settings.items() if k not in _IGNORED and v is not False}
    texts = {split: facts.digest for split, facts in record.splits.items()}
    # A user's own class may have been edited between two runs.
    code = record.code_digest or (record.is_custom and _script_digest(run))
    model = [record.recipe, record.family, record.parameters, record.parent, code]
    machine = [record.system.get(key) for key in ("backend", "device")]
    return json.dumps(
        [settings, texts, record.tokenizer_digest, model, machine, record.experiment],
        sort_keys=True,
    )


def _script_digest(run: Run) -> str:
    """For a run from before code had digests. With no script either, it is pooled with none."""
    return cache.file_digest(run.script_path) if run.script_path.exists() else run.record.id


def _label(found: Sequence[Contender]) -> None:
    """By recipe where that is enough, since a row of several seeds has no name of its own."""
    recipes = Counter(one.runs[0].record.recipe for one in found)
    names = Counter(one.runs[0].name for one in found)
    for one in found:
        first = one.runs[0]
        one.label = first.name if names[first.name] == 1 else first.handle
        if len(one.runs) > 1:
            name = first.record.recipe if recipes[first.record.recipe] == 1 else one.label
            one.label = f"{name} ({len(one.runs)} seeds)"


def _rank(rivals: Sequence[Contender]) -> None:
    for rank, contender in enumerate(rivals, 1):
        contender.rank, contender.has_rivals = rank, len(rivals) > 1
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
