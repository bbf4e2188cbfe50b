"""The first runs of an `auto`: counted n-grams, which are quick and choose its tokenizer."""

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
_TOKEN_COUNT_POWER = 0.065
_LEAST_TOKEN_COUNT_POWER = 0.03
_AMPLE_PASSES = 10
CHARACTERS: dict[str, object] = {"tokenizer.kind": "char"}
_SHARE_FOR_THE_KIND, _SHARE_FOR_THE_SIZE = 0.12, 0.07  # of the budget, by when a trial must end
_UNIGRAM_SLOWNESS = 3.5  # of its trial, against that of BPE
_SIZES = (384, 512, 1024, 2048, 4096, 8192, 16_384)
_MINUTES_FOR_THE_LARGEST = 15  # with that size, a mixture takes minutes by itself
_MOST_BYTES_FOR_5_GRAMS = 20_000_000
_BYTES_AN_NGRAM = 16
_HIGHEST_ORDER = 5
_NEXT_ORDER_SLOWNESS = 2  # against the order before


class TrainNGram(Protocol):
    """A function that takes an n-gram run to its end, unless the deadline cuts it off."""

    def __call__(
        self, label: str, overrides: dict[str, object], deadline: Deadline = NO_DEADLINE
    ) -> Run: ...


def choose_tokens(runs: AutoRuns, train_ngram: TrainNGram) -> Run:
    """Try an n-gram on several tokenizers, and return the run whose tokenizer later runs take.

    Only the first trial has no deadline.
    """
    plan, budget = runs.plan, runs.budget
    began = timing.now()
    text_bytes = runs.text.splits["train"].bytes
    order = _order_for(text_bytes)
    stated = plan.recipe.tokenizer
    usual_size = text_rule.least_vocabulary(plan.recipe, text_bytes)
    if plan.parent or stated.vocab_size or stated.file or not usual_size:  # nothing to choose
        return train_ngram("counts", {**order})

    def trial(kind: str, size: int, deadline: Deadline = NO_DEADLINE) -> Run:
        tokens = {"tokenizer.kind": kind, "tokenizer.vocab_size": size}
        return train_ngram(f"counts-{kind}-{size}", order | tokens, deadline)

    largest_size = _largest_size(plan)
    try:
        first = trial(stated.kind, min(usual_size, largest_size))
    except VocabularyTooSmall as error:
        first = trial(stated.kind, 2 ** math.ceil(math.log2(error.least + 512)))
    seconds_a_trial = timing.now() - began

    earlier = runs.by_label()
    finished = [label for label, run in earlier.items() if run.record.status == "finished"]
    later_stages = [run for label, run in earlier.items() if not label.startswith("counts")]
    if later_stages:
        # The choice was made before it was stopped, and another timing must not change it.
        digest = later_stages[0].record.tokenizer_digest
        ngrams = (earlier[label] for label in finished if label.startswith("counts"))
        return next((run for run in ngrams if run.record.tokenizer_digest == digest), first)

    trials = [first]
    score = partial(_adjusted_score, power=_token_count_power(plan, first))
    is_kind_given = "tokenizer.kind" in plan.shared
    for kind, size in _further_trials(trials, score, largest_size, is_kind_given):
        seconds = seconds_a_trial * (_UNIGRAM_SLOWNESS if kind == "unigram" else 1)
        share = _SHARE_FOR_THE_KIND if size == _asked_size(first) else _SHARE_FOR_THE_SIZE
        deadline = Deadline(budget.time_at(share), cut_off=budget.time_at(2 * share))
        if f"counts-{kind}-{size}" in finished or seconds <= deadline.seconds_left():
            with contextlib.suppress(VocabularyTooSmall):
                trials.append(trial(kind, size, deadline))
    return min(trials, key=score)


def count_characters(runs: AutoRuns, train_ngram: TrainNGram) -> Run:
    """Count an n-gram of characters, for later runs to take their tokens from."""
    return train_ngram("counts-char", _order_for(runs.text.splits["train"].bytes) | CHARACTERS)


def count_longer_contexts(runs: AutoRuns, ngram_run: Run, train_ngram: TrainNGram) -> None:
    """Count ever higher orders while there is time, for a text too long for a mixture."""
    memory = Fitter.memory(runs.plan.recipe, runs.text.splits["train"].bytes)
    if runs.plan.megabytes or memory > system.memory_limit() / 2:
        return
    last = ngram_run
    for order in range(ngram_run.record.settings["model.order"] + 1, _HIGHEST_ORDER + 1):
        deadline = runs.budget.deadline
        seconds = _NEXT_ORDER_SLOWNESS * last.record.seconds
        if last.record.status != "finished" or timing.now() + seconds > deadline.cut_off:
            return
        overrides = tokenizer_overrides(ngram_run) | {"model.order": order}
        last = train_ngram(f"counts-order-{order}", overrides, deadline)


def count_within_size(runs: AutoRuns, ngram_run: Run, train_ngram: TrainNGram) -> None:
    """If no trial is small enough to win, count the highest order that is."""
    limit, record = runs.plan.megabytes, ngram_run.record
    if not limit or any(map(is_eligible, runs.by_label().values())):
        return
    tokenizer = tokenizer_bytes(ngram_run.folder)
    totals = itertools.accumulate(record.parameters_by_layer.values())
    sizes = (
        export_bytes(tokenizer + _BYTES_AN_NGRAM * total, record, order)
        for order, total in enumerate(totals, 1)
    )
    within_limit = [size for size in sizes if size <= limit * 1e6]
    if within_limit:
        train_ngram(
            "counts-small", tokenizer_overrides(ngram_run) | {"model.order": len(within_limit)}
        )


def tokenizer_overrides(run: Run) -> dict[str, object]:
    """The overrides that give another run the same tokenizer."""
    return {key: v for key, v in run.record.overrides.items() if key.startswith("tokenizer.")}


def _largest_size(plan: AutoPlan) -> int:
    """The largest vocabulary that the minutes and the megabytes allow."""
    largest = _SIZES[-1] if plan.minutes >= _MINUTES_FOR_THE_LARGEST else _SIZES[-2]
    if plan.megabytes:  # or the embeddings would leave no room for the rest
        room = max(2000 * (plan.megabytes - 0.8), 512)
        largest = max(size for size in _SIZES if size <= min(room, largest))
    return largest


def _further_trials(
    trials: list[Run], score: Callable[[Run], float], largest_size: int, is_kind_given: bool
) -> Iterator[tuple[str, int]]:
    """Yield each kind and size of tokenizer to try, while the caller adds its runs to `trials`.

    Unigram comes first. Then the size goes down, and then up, for as long as that does better.
    """

    def best() -> Run:
        return min(trials, key=score)

    first_size = _asked_size(trials[0])
    if not is_kind_given:
        yield "unigram", first_size
    kind = best().record.tokenizer_kind
    smaller = [size for size in reversed(_SIZES) if size < first_size]
    is_full = best().record.vocab_size == first_size  # a short text yields fewer
    larger = [size for size in _SIZES if first_size < size <= largest_size and is_full]
    for sizes in (smaller, larger):
        for before, size in itertools.pairwise([first_size, *sizes]):
            if _asked_size(best()) == before:
                yield kind, size


def _order_for(text_bytes: int) -> dict[str, object]:
    return {} if text_bytes <= _MOST_BYTES_FOR_5_GRAMS else {"model.order": 3}


def _asked_size(trial: Run) -> int:
    """The vocabulary size that a trial asked for, which its text may not have filled."""
    return int(trial.record.settings["tokenizer.vocab_size"])


def _token_count_power(plan: AutoPlan, trial: Run) -> float:
    """The power of the number of tokens by which a score is multiplied, to compare tokenizers."""
    operations = time_rule.operations_a_token(plan.recipe.model, trial.record.vocab_size)
    passes = 60 * plan.minutes * guessed_rate() / operations / trial.record.splits["train"].tokens
    power = _TOKEN_COUNT_POWER * math.sqrt(min(_AMPLE_PASSES / passes, 1))
    return max(power, _LEAST_TOKEN_COUNT_POWER)


def _adjusted_score(trial: Run, power: float) -> float:
    """A trial's bits per byte, with a penalty for cutting the text into many tokens."""
    return float(score_of(trial) * trial.record.splits["train"].tokens ** power)
