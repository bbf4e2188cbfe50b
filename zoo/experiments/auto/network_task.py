"""One network of an `auto`, in the process that trains it: timed, sized, trained and converted."""

import math
from dataclasses import dataclass, replace

import numpy as np

from data_prep.progress import Progress
from zoo import backend
from zoo.experiments.auto.counted import tokenizer_overrides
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
from zoo.training.costs import (
    MixtureCosts,
    Speed,
    guessed_rate_under_load,
    guessed_seconds_a_token,
    rounded_rate,
)
from zoo.training.job import Options
from zoo.training.neural.checkpoints import Checkpoints
from zoo.training.resume import resume
from zoo.training.start import NewRun, Request

_PRUNED_FROM = 0.45  # the share of its training before which no network is pruned
_PRUNED_BEHIND = 1.04  # times the best network's score at the same share
_PACKED_BYTES_A_WEIGHT = 1.04  # vectors stay in 32 bits
_MOST_FOR_THE_MIXTURE = 0.4  # of the time left, unless even a hurried one needs more
_MIXTURE_MARGIN = 1.5  # its last seconds are worth far more than a network's
_FINE_TUNING_RATE = 0.25  # of the usual one, which would undo what a network has learnt
_SHARE_AFTER_STEPS = 0.35  # of a run's overhead
_SHARE_CHECKED = 0.002  # a check reads so much of what training does, and so takes little time


@dataclass(frozen=True)
class ValidationCurve:
    """Validation bits per byte, by the share of training done."""

    shares: list[float]
    scores: list[float]

    @classmethod
    def of(cls, run: Run) -> "ValidationCurve":
        results = run.results()
        tokens, scores = results.curve("valid/latest_bpb")
        if not tokens:
            tokens, scores = results.curve("valid/latest_bpb_lossy")
        return cls([count / run.record.tokens_seen for count in tokens], scores)

    def is_far_ahead_of(self, share: float, score: float) -> bool:
        """Whether a network that has this score at this share of its training should be pruned."""
        if not self.shares or share < max(self.shares[0], _PRUNED_FROM):
            return False
        return bool(score > _PRUNED_BEHIND * np.interp(share, self.shares, self.scores))


@dataclass(frozen=True)
class SizedNetwork:
    """The settings, size and time that a network would get if it were begun now."""

    overrides: dict[str, object]
    recipe: Recipe
    weights: int
    seconds: float  # that it has for steps
    tokens_read: float
    deadline: Deadline


@dataclass(frozen=True)
class NetworkSizing:
    """Sizes a network for the time left, given its speed. It takes the tokens of `ngram_run`."""

    plan: AutoPlan
    ngram_run: Run
    deadline: Deadline  # of the last model
    mixture_costs: MixtureCosts | None = None  # if a mixture is to follow
    members: int = 1  # that the mixture is expected to have
    extra_work: float = 0  # processor seconds before the mixture can begin

    def size(self, family: str, speed: Speed) -> SizedNetwork:
        """Find the largest network of a family that there is time to train.

        It bisects on the seconds of training, since more time gives a larger network, which is
        slower to score and so leaves less time.
        """
        enough = 1.0
        too_many = max(self.deadline.seconds_left(), 1)
        while too_many > 1.02 * enough:
            middle = math.sqrt(enough * too_many)
            if self._size_for(family, speed, middle).seconds >= middle:
                enough = middle
            else:
                too_many = middle
        return self._size_for(family, speed, enough)

    def _size_for(self, family: str, speed: Speed, seconds: float) -> SizedNetwork:
        record = self.ngram_run.record
        overrides = self._overrides(family, seconds)
        recipe = self.plan.request(family, overrides).recipe()
        plan = time_rule.plan(recipe, record.splits["train"].tokens, record.vocab_size, speed.rate)
        recipe = recipe.with_overrides(plan.settings)
        weights = sum(recipe.model.parameters_by_layer(record.vocab_size).values())
        weights = int(min(weights, self.most_weights()))
        valid_tokens = np.clip(round(_SHARE_CHECKED * plan.tokens_read, -3), 4000, 40_000)
        overrides["train.valid_tokens"] = int(valid_tokens)
        if self.plan.megabytes:
            overrides["train.quantize"] = True
            if not self.plan.inherited:
                overrides["model.parameters"] = weights
        deadline = self.deadline_for(weights, speed.overhead)
        left = deadline.seconds_left() - (1 - _SHARE_AFTER_STEPS) * speed.overhead
        return SizedNetwork(overrides, recipe, weights, left, plan.tokens_read, deadline)

    def deadline_for(self, weights: int, overhead: float) -> Deadline:
        """A network's deadline, which leaves time to score and convert it, and for the mixture."""
        splits = self.ngram_run.record.splits
        held_out_tokens = sum(facts.tokens for split, facts in splits.items() if split != "train")
        seconds_a_token = guessed_seconds_a_token(weights)
        work = seconds_a_token * held_out_tokens
        work += _SHARE_AFTER_STEPS * overhead / timing.slowdown()
        if self.mixture_costs:
            members = [seconds_a_token] * self.members
            most = _MOST_FOR_THE_MIXTURE * self.deadline.seconds_left() / timing.slowdown()
            wanted = min(_MIXTURE_MARGIN * self.mixture_costs.full_seconds(members), most)
            work += max(wanted, self.mixture_costs.least_seconds(members)) + self.extra_work
        return replace(self.deadline, work_after=work)

    def most_weights(self) -> float:
        """The most weights that a network may have, if its export is to fit in model.megabytes."""
        if not self.plan.megabytes:
            return math.inf
        record = self.ngram_run.record
        tokenizer = tokenizer_bytes(self.ngram_run.folder)
        room = (self.plan.megabytes * 1e6 - export_bytes(tokenizer, record)) / 2
        return (room - 4 * record.vocab_size) / _PACKED_BYTES_A_WEIGHT / (1 + sizing.TOLERANCE)

    def _overrides(self, family: str, seconds: float) -> dict[str, object]:
        overrides = tokenizer_overrides(self.ngram_run) | {"train.minutes": round(seconds / 60, 3)}
        if self.mixture_costs and load_script(family).recipe.has_key("model.token_dropout"):
            # A network that is kept from its rare tokens does worse in a mixture.
            overrides["model.token_dropout"] = 0
        if self.plan.inherited:
            usual = load_script(family).recipe.train.learning_rate
            overrides["train.learning_rate"] = _FINE_TUNING_RATE * usual
        return overrides


@dataclass(frozen=True)
class NetworkResult:
    """What a worker sends back about one network."""

    run: Run | None  # None if there turned out to be no time for it
    speed: Speed | None  # that its run had
    loading_seconds: float  # the processor seconds in which the framework loaded


def train_network(
    request: Request,
    sizing: NetworkSizing,
    speed: Speed | None,
    best_curve: ValidationCurve,
    options: Options,
    texts: TextLoader,
    progress: Progress,
) -> NetworkResult:
    """Size a new network for the time left, and train it.

    Its steps are timed first, unless earlier networks have shown the `speed`.
    """
    loading_seconds = _load_framework(options)
    if backend.default_name() == "jax":  # nothing converts, so the mixture must load it too
        sizing = replace(sizing, extra_work=framework_work(loading_seconds, sizing.members))
    # Until it is known, compiling is taken to be as long as loading was.
    guess = speed or Speed(guessed_rate_under_load(), loading_seconds * timing.slowdown())
    size = sizing.size(request.script.name, guess)
    began = timing.now()
    if size.seconds <= 0:
        return NetworkResult(None, None, loading_seconds)

    def new_run(size: SizedNetwork, rate: float) -> NewRun:
        sized = replace(request, overrides={**request.overrides, **size.overrides}, rate=rate)
        return NewRun(sized, options, texts, progress, best_curve.is_far_ahead_of, size.deadline)

    new = new_run(size, rounded_rate(guess.rate))
    rate = speed.rate if speed else new.size_by_timing(progress).rate
    if rate != guess.rate:
        resized = sizing.size(request.script.name, replace(guess, rate=rate))
        if resized.weights != size.weights:
            new = new_run(resized, rate)
            began = timing.now()
    return _convert_and_time(new.train(progress), began, loading_seconds, progress)


def resume_network(
    run: Run, sizing: NetworkSizing, options: Options, progress: Progress
) -> NetworkResult:
    options = options.defaulting_to(run.record.system.get("backend"))
    loading_seconds = _load_framework(options)
    began = timing.now() - Checkpoints(run.folder).newest_position().seconds
    deadline = sizing.deadline_for(run.record.parameters, loading_seconds * timing.slowdown())
    run = resume(run, {}, options, progress, deadline=deadline)
    return _convert_and_time(run, began, loading_seconds, progress)


def framework_work(loading_seconds: float, members: int) -> float:
    """The processor seconds that a mixture needs to load the framework and compile its members."""
    return loading_seconds * (1 + members / 2)


def _load_framework(options: Options) -> float:
    """Start the backend, and return the processor seconds that this took."""
    hardware = options.hardware
    began = timing.processor_seconds()
    backend.start(hardware.backend, hardware.device, hardware.count)
    return timing.processor_seconds() - began


def _convert_and_time(
    run: Run, began: float, loading_seconds: float, progress: Progress
) -> NetworkResult:
    """Convert a finished network for quick scoring, and work out the speed that it trained at.

    Converting is quick here, where the framework is loaded already.
    """
    record = run.record
    source = ModelSource.of_run(run)
    if record.status == "finished":
        quick_predictor(source, progress.note)
    if record.status not in ("finished", "pruned"):
        return NetworkResult(run, None, loading_seconds)
    stepping_seconds = max(Checkpoints(run.folder).newest_position().budget_seconds, 1e-3)
    operations = time_rule.operations_a_token(source.recipe.model, record.vocab_size)
    overhead = max(timing.now() - began - stepping_seconds, 0)
    speed = Speed(operations * record.tokens_seen / stepping_seconds, overhead)
    return NetworkResult(run, speed, loading_seconds)
