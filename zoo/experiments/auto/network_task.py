"""One network of an `auto`, in the process that trains it: timed, sized, trained and converted."""

import math
from dataclasses import dataclass, replace

import numpy as np

from data_prep.progress import Progress
from zoo import backend
from zoo.experiments.auto.counted import tokens_of
from zoo.experiments.auto.plan import AutoPlan
from zoo.inference.quick import quick_predictor
from zoo.machine import timing
from zoo.machine.timing import Deadline
from zoo.settings import Recipe, sizing, time_rule
from zoo.settings.scripts import load_script
from zoo.store.model_source import ModelSource
from zoo.store.run import Run
from zoo.store.run_text import TextLoader
from zoo.store.sizes import export_bytes, tokenizer_bytes
from zoo.training.costs import MixtureCosts, Speed, first_guess, guessed_reading, rounded
from zoo.training.job import Options
from zoo.training.neural.checkpoints import Checkpoints
from zoo.training.resume import resume
from zoo.training.start import NewRun, Request

_PRUNED_FROM, _PRUNED_BEHIND = 0.45, 1.04
_PACKED_BYTES_A_WEIGHT = 1.04  # vectors stay in 32 bits
_MOST_FOR_THE_MIXTURE = 0.4  # of the time left, unless even a hurried one needs more
_MIXTURE_MARGIN = 1.5  # its last seconds are worth far more than a network's
_FINE_TUNING_RATE = 0.25  # of the usual one, which would undo what a network has learnt
_SHARE_AFTER_STEPS = 0.35  # of a run's overhead
_SHARE_CHECKED = 0.002  # a check reads so much of what training does, and so takes little time


@dataclass(frozen=True)
class Curve:
    """Validation bits per byte, by the share of training done."""

    shares: list[float]
    scores: list[float]

    @classmethod
    def of(cls, run: Run) -> "Curve":
        results = run.results()
        tokens, scores = results.curve("valid/latest_bpb")
        if not tokens:
            tokens, scores = results.curve("valid/latest_bpb_lossy")
        return cls([count / run.record.tokens_seen for count in tokens], scores)

    def is_far_ahead_of(self, share: float, score: float) -> bool:
        is_known = self.shares and max(self.shares[0], _PRUNED_FROM) <= share
        return bool(
            is_known and score > _PRUNED_BEHIND * np.interp(share, self.shares, self.scores)
        )


@dataclass(frozen=True)
class Size:
    """A network, as it would be if it were begun now."""

    overrides: dict[str, object]
    recipe: Recipe
    weights: int
    seconds: float  # that it has for steps
    read: float  # tokens
    deadline: Deadline


@dataclass(frozen=True)
class NetworkSizing:
    """All that sizing a network needs but its speed. `chosen` is the run whose tokens it takes."""

    plan: AutoPlan
    chosen: Run
    deadline: Deadline  # of the last model
    mixing: MixtureCosts | None = None  # if a mixture is to follow
    members: int = 1  # that it is expected to have
    work_besides: float = 0  # processor seconds before it can begin

    def size(self, family: str, speed: Speed) -> Size:
        """By bisection, since more time gives a larger network, which leaves less time."""
        enough, too_many = 1.0, max(self.deadline.seconds_left(), 1)
        while too_many > 1.02 * enough:
            middle = math.sqrt(enough * too_many)
            if self._size_for(family, speed, middle).seconds >= middle:
                enough = middle
            else:
                too_many = middle
        return self._size_for(family, speed, enough)

    def _size_for(self, family: str, speed: Speed, seconds: float) -> Size:
        record, overrides = self.chosen.record, self._overrides(family, seconds)
        recipe = self.plan.request(family, overrides).recipe()
        plan = time_rule.plan(recipe, record.splits["train"].tokens, record.vocab_size, speed.rate)
        recipe = recipe.with_overrides(plan.settings)
        weights = sum(recipe.model.parameters_by_layer(record.vocab_size).values())
        weights = int(min(weights, self.most_weights()))
        checked = np.clip(round(_SHARE_CHECKED * plan.read, -3), 4000, 40_000)
        overrides["train.valid_tokens"] = int(checked)
        if self.plan.megabytes:
            overrides["train.quantize"] = True
            if not self.plan.inherited:
                overrides["model.parameters"] = weights
        deadline = self.deadline_for(weights, speed.overhead)
        left = deadline.seconds_left() - (1 - _SHARE_AFTER_STEPS) * speed.overhead
        return Size(overrides, recipe, weights, left, plan.read, deadline)

    def deadline_for(self, weights: int, overhead: float) -> Deadline:
        """It leaves time to score and convert the network, and for the mixture."""
        splits, reading = self.chosen.record.splits, guessed_reading(weights)
        work = reading * sum(facts.tokens for split, facts in splits.items() if split != "train")
        work += _SHARE_AFTER_STEPS * overhead / timing.slowdown()
        if self.mixing:
            members, left = [reading] * self.members, self.deadline.seconds_left()
            most = _MOST_FOR_THE_MIXTURE * left / timing.slowdown()
            wanted = min(_MIXTURE_MARGIN * self.mixing.whole(members), most)
            work += max(wanted, self.mixing.least(members)) + self.work_besides
        return replace(self.deadline, work_after=work)

    def most_weights(self) -> float:
        if not self.plan.megabytes:
            return math.inf
        record, tokenizer = self.chosen.record, tokenizer_bytes(self.chosen.folder)
        room = (self.plan.megabytes * 1e6 - export_bytes(tokenizer, record)) / 2
        return (room - 4 * record.vocab_size) / _PACKED_BYTES_A_WEIGHT / (1 + sizing.TOLERANCE)

    def _overrides(self, family: str, seconds: float) -> dict[str, object]:
        overrides = tokens_of(self.chosen) | {"train.minutes": round(seconds / 60, 3)}
        if self.mixing and load_script(family).recipe.has_key("model.token_dropout"):
            # A network that is kept from its rare tokens does worse in a mixture.
            overrides["model.token_dropout"] = 0
        if self.plan.inherited:
            usual = load_script(family).recipe.train.learning_rate
            overrides["train.learning_rate"] = _FINE_TUNING_RATE * usual
        return overrides


@dataclass(frozen=True)
class Trained:
    run: Run | None  # None if there turned out to be no time for it
    speed: Speed | None  # that its run had
    loading: float  # the processor seconds in which the framework loaded


def train(
    request: Request,
    sizing: NetworkSizing,
    speed: Speed | None,
    rival: Curve,
    options: Options,
    texts: TextLoader,
    progress: Progress,
) -> Trained:
    """Its steps are timed first, unless earlier networks have shown the `speed`."""
    loading = _load_framework(options)
    if backend.default_name() == "jax":  # nothing converts, so the mixture must load it too
        sizing = replace(sizing, work_besides=framework_work(loading, sizing.members))
    # Until it is known, compiling is taken to be as long as loading was.
    guess = speed or Speed(first_guess(), loading * timing.slowdown())
    size, began = sizing.size(request.script.name, guess), timing.now()
    if size.seconds <= 0:
        return Trained(None, None, loading)

    def new_run(size: Size, rate: float) -> NewRun:
        sized = replace(request, overrides={**request.overrides, **size.overrides}, rate=rate)
        return NewRun(sized, options, texts, progress, rival.is_far_ahead_of, size.deadline)

    new = new_run(size, rounded(guess.rate))
    if not speed and (rate := new.size_by_timing(progress).rate) != guess.rate:
        resized = sizing.size(request.script.name, replace(guess, rate=rate))
        if resized.weights != size.weights:
            new, began = new_run(resized, rate), timing.now()
    return _converted(new.train(progress), began, loading, progress)


def carry_on(run: Run, sizing: NetworkSizing, options: Options, progress: Progress) -> Trained:
    options = options.defaulting_to(run.record.system.get("backend"))
    loading = _load_framework(options)
    began = timing.now() - Checkpoints(run.folder).newest_position().seconds
    deadline = sizing.deadline_for(run.record.parameters, loading * timing.slowdown())
    run = resume(run, {}, options, progress, deadline=deadline)
    return _converted(run, began, loading, progress)


def framework_work(loading: float, members: int) -> float:
    """The processor seconds that a mixture needs to load the framework and compile its members."""
    return loading * (1 + members / 2)


def _load_framework(options: Options) -> float:
    hardware, began = options.hardware, timing.processor_seconds()
    backend.start(hardware.backend, hardware.device, hardware.count)
    return timing.processor_seconds() - began


def _converted(run: Run, began: float, loading: float, progress: Progress) -> Trained:
    """Converting is quick here, where the framework is loaded already."""
    record, source = run.record, ModelSource.of_run(run)
    if record.status == "finished":
        quick_predictor(source, progress.note)
    if record.status not in ("finished", "pruned"):
        return Trained(run, None, loading)
    stepping = max(Checkpoints(run.folder).newest_position().budget_seconds, 1e-3)
    operations = time_rule.operations_a_token(source.recipe.model, record.vocab_size)
    overhead = max(timing.now() - began - stepping, 0)
    return Trained(run, Speed(operations * record.tokens_seen / stepping, overhead), loading)
