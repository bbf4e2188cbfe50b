"""The first runs of an `auto`: counted ones, which are quick and choose its tokenizer."""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Protocol

from data_prep.tokenizers.characters import VocabularyTooSmall
from zoo.experiments.auto.plan import AutoPlan
from zoo.experiments.auto.runs import AutoRuns
from zoo.machine import system, timing
from zoo.machine.timing import NO_DEADLINE, Deadline
from zoo.settings import text_rule, time_rule
from zoo.store.auto_status import is_eligible, score_of
from zoo.store.run import Run
from zoo.store.sizes import export_bytes, tokenizer_bytes
from zoo.training.costs import guessed_rate
from zoo.training.fitters.base import Fitter

# Counts do best with small tokens. A network reads more text in its time if they are fewer, and
# gains as this power of their number; but less, if it has time for over so many passes anyway.
_WORTH_OF_FEWER_TOKENS, _LEAST_WORTH, _AMPLE_PASSES = 0.065, 0.03, 10
CHARACTERS: dict[str, object] = {"tokenizer.kind": "char"}
_SHARE_FOR_THE_KIND, _SHARE_FOR_THE_SIZE = 0.12, 0.07  # of the budget, by when a trial must end
_UNIGRAM_SLOWNESS = 3.5  # of its trial, against that of BPE
_SIZES = (384, 512, 1024, 2048, 4096, 8192, 16_384)
_MINUTES_FOR_THE_LARGEST = 15  # with that size, a mixture takes minutes by itself
_MOST_BYTES_FOR_5_GRAMS = 20_000_000
_BYTES_AN_NGRAM = 16
_HIGHEST_ORDER = 5
_NEXT_ORDER_SLOWNESS = 2  # against the order before


class Count(Protocol):
    """Takes a counted run to its end, unless the deadline cuts it off."""

    def __call__(
        self, label: str, overrides: dict[str, object], deadline: Deadline = NO_DEADLINE
    ) -> Run: ...


def choose_tokens(runs: AutoRuns, count: Count) -> Run:
    """The trial whose tokenizer all later runs take. Only the first has no deadline."""
    plan, budget, began = runs.plan, runs.budget, timing.now()
    text_bytes = runs.text.splits["train"].bytes
    order = _order_for(text_bytes)
    stated, usual = plan.recipe.tokenizer, text_rule.least_vocabulary(plan.recipe, text_bytes)
    if plan.parent or stated.vocab_size or stated.file or not usual:
        return count("counts", {**order})

    def trial(kind: str, size: int, deadline: Deadline = NO_DEADLINE) -> Run:
        tokens = {"tokenizer.kind": kind, "tokenizer.vocab_size": size}
        return count(f"counts-{kind}-{size}", order | tokens, deadline)

    most = _SIZES[-1 if plan.minutes >= _MINUTES_FOR_THE_LARGEST else -2]
    if plan.megabytes:  # or the embeddings would leave no room for the rest
        most = max(
            size for size in _SIZES if size <= min(max(2000 * (plan.megabytes - 0.8), 512), most)
        )
    try:
        trials = [trial(stated.kind, min(usual, most))]
    except VocabularyTooSmall as error:
        trials = [trial(stated.kind, 2 ** math.ceil(math.log2(error.least + 512)))]
    each, earlier, first = timing.now() - began, runs.by_label(), _size(trials[0])
    finished = [label for label, run in earlier.items() if run.record.status == "finished"]
    if later := [run for label, run in earlier.items() if not label.startswith("counts")]:
        # The choice was made before it was stopped, and another timing must not change it.
        digest = later[0].record.tokenizer_digest
        alike = (earlier[label] for label in finished if label.startswith("counts"))
        return next((run for run in alike if run.record.tokenizer_digest == digest), trials[0])
    promise = partial(_promise, worth=_worth_of_fewer_tokens(plan, trials[0]))
    for kind, size in _others(trials, promise, most, "tokenizer.kind" in plan.shared):
        seconds = each * (_UNIGRAM_SLOWNESS if kind == "unigram" else 1)
        share = _SHARE_FOR_THE_SIZE if size != first else _SHARE_FOR_THE_KIND
        deadline = Deadline(budget.after(share), cut_off=budget.after(2 * share))
        if f"counts-{kind}-{size}" in finished or seconds <= deadline.seconds_left():
            with contextlib.suppress(VocabularyTooSmall):
                trials.append(trial(kind, size, deadline))
    return min(trials, key=promise)


def count_characters(runs: AutoRuns, count: Count) -> Run:
    """The run that later ones take their tokens from, if those are to be characters."""
    return count("counts-char", _order_for(runs.text.splits["train"].bytes) | CHARACTERS)


def count_longer_contexts(runs: AutoRuns, chosen: Run, count: Count) -> None:
    """For a long text with no time for a mixture: higher orders, while there is time for those."""
    memory, last = Fitter.memory(runs.plan.recipe, runs.text.splits["train"].bytes), chosen
    if runs.plan.megabytes or memory > system.memory_limit() / 2:
        return
    for order in range(chosen.record.settings["model.order"] + 1, _HIGHEST_ORDER + 1):
        deadline = runs.budget.deadline
        seconds = _NEXT_ORDER_SLOWNESS * last.record.seconds
        if last.record.status != "finished" or timing.now() + seconds > deadline.cut_off:
            return
        last = count(f"counts-order-{order}", tokens_of(chosen) | {"model.order": order}, deadline)


def count_within_size(runs: AutoRuns, chosen: Run, count: Count) -> None:
    """If no trial is small enough to win: the highest order that is."""
    limit, record = runs.plan.megabytes, chosen.record
    if not limit or any(map(is_eligible, runs.by_label().values())):
        return
    tokenizer = tokenizer_bytes(chosen.folder)
    totals = itertools.accumulate(record.parameters_by_layer.values())
    sizes = (
        export_bytes(tokenizer + _BYTES_AN_NGRAM * total, record, order)
        for order, total in enumerate(totals, 1)
    )
    if order := sum(size <= limit * 1e6 for size in sizes):
        count("counts-small", tokens_of(chosen) | {"model.order": order})


def tokens_of(run: Run) -> dict[str, object]:
    """The overrides that give another run the same tokenizer."""
    return {key: v for key, v in run.record.overrides.items() if key.startswith("tokenizer.")}


def _others(
    trials: list[Run], promise: Callable[[Run], float], most: int, has_kind: bool
) -> Iterator[tuple[str, int]]:
    """The kinds and sizes to try. Each follows from the `trials` as they then stand."""

    first = _size(trials[0])
    if not has_kind:
        yield "unigram", first
    kind = min(trials, key=promise).record.tokenizer_kind
    smaller = [size for size in reversed(_SIZES) if size < first]
    is_full = min(trials, key=promise).record.vocab_size == first  # a short text yields fewer
    larger = [size for size in _SIZES if first < size <= most and is_full]
    for sizes in (smaller, larger):
        for before, size in itertools.pairwise([first, *sizes]):
            if _size(min(trials, key=promise)) == before:
                yield kind, size


def _order_for(text_bytes: int) -> dict[str, object]:
    return {} if text_bytes <= _MOST_BYTES_FOR_5_GRAMS else {"model.order": 3}


def _size(trial: Run) -> int:
    """That was asked for."""
    return int(trial.record.settings["tokenizer.vocab_size"])


def _worth_of_fewer_tokens(plan: AutoPlan, trial: Run) -> float:
    """The power of the number of tokens by which a score is multiplied, to compare tokenizers."""
    operations = time_rule.operations_a_token(plan.recipe.model, trial.record.vocab_size)
    passes = 60 * plan.minutes * guessed_rate() / operations / trial.record.splits["train"].tokens
    return max(_WORTH_OF_FEWER_TOKENS * math.sqrt(min(_AMPLE_PASSES / passes, 1)), _LEAST_WORTH)


def _promise(trial: Run, worth: float) -> float:
    return float(score_of(trial) * trial.record.splits["train"].tokens ** worth)
