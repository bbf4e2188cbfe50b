"""Which networks an `auto` trains, and which of them go into its mixture."""

import itertools
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from data_prep.progress import Progress
from zoo import backend
from zoo.experiments.auto.network_task import (
    NetworkResult,
    NetworkSizing,
    ValidationCurve,
    framework_work,
    resume_network,
    train_network,
)
from zoo.experiments.auto.runs import AutoRuns
from zoo.experiments.scheduler import Task, named_outcome, schedule
from zoo.experiments.workers.pool_plan import PoolPlan, workers_asked
from zoo.inference.quick import is_converted
from zoo.machine import system, timing
from zoo.machine.timing import OutOfTime
from zoo.store.auto_status import score_of
from zoo.store.model_source import ModelSource
from zoo.store.record import ENDED
from zoo.store.run import Run
from zoo.training.costs import MixtureCosts, Speed, guessed_rate, guessed_seconds_a_token
from zoo.training.job import OUT_OF_TIME, Options
from zoo.training.start import Request

# Best first, at equal time on a CPU. Once they are used up, the best so far gets further seeds.
_FAMILIES = ("lstm", "gru", "mogrifier", "mingru", "mamba2", "deltanet", "xlstm", "transformer")
_SMALL_FAMILIES = _FAMILIES[:2]  # the others' graphs take more room in an export
_MOST_AT_ONCE = 4
_MOST_MEMBERS = 4
_MOST_NETWORKS = 40
_FEWEST_TOKENS = 2000  # of the text
_FEWEST_WEIGHTS_A_TOKEN = 16  # of the vocabulary
# With less than this share of the budget, the first network or a later one is not worth beginning.
_FIRST_SHARE = 0.2
_LATER_SHARE = 0.03
_OVERHEADS_FOR_A_NEW_FAMILY = 6  # one that has not been tried may take far longer to compile
_FEWEST_PASSES_FOR_MORE = 2  # below this, the cores do more for one network than for two
_MEMBERS_WITHIN = 1.06  # of the best network's score


class Networks:
    """The stage of an `auto` that trains networks. They take the tokens of `ngram_run`."""

    def __init__(
        self, runs: AutoRuns, ngram_run: Run, options: Options, progress: Progress, told: set[str]
    ) -> None:
        self._runs = runs
        self._budget = runs.budget
        self._ngram_record = ngram_run.record
        self._options, self._progress, self._told = options, progress, told
        self._sizing = NetworkSizing(runs.plan, ngram_run, runs.budget.deadline)
        self._families: Sequence[str] = _SMALL_FAMILIES if runs.plan.megabytes else _FAMILIES
        if runs.plan.inherited:
            self._families = [*dict.fromkeys(one.card.family for one in runs.plan.inherited)]
        self._speeds: dict[str, Speed] = {}  # by family, from the networks of this command
        self._loading_seconds = 0.0  # processor seconds, for a worker to load its framework
        self._cut_off = runs.budget.deadline.cut_off

    def why_not_start(
        self, mixture_costs: MixtureCosts | None, work_before: float = 0
    ) -> str | None:
        """A sentence that says why no new network can be begun, or None if one can."""
        if self._ngram_record.splits["train"].tokens < _FEWEST_TOKENS:
            return "The text is too short for a network."
        if self._sizing.most_weights() < _FEWEST_WEIGHTS_A_TOKEN * self._ngram_record.vocab_size:
            return "There is no room for a network: raise model.megabytes."
        # What starting one takes is not known until it has been tried.
        sizing = replace(self._sizing, mixture_costs=mixture_costs)
        seconds = sizing.size(self._families[0], Speed(guessed_rate())).seconds
        if seconds - work_before * timing.slowdown() < _FIRST_SHARE * self._budget.seconds:
            return "There is no time for a network."
        return None

    def train(self, mixture_costs: MixtureCosts | None) -> None:
        """Resume the stopped networks and then train new ones, until only the mixture has time."""
        self._sizing = replace(self._sizing, mixture_costs=mixture_costs)
        stopped = [run for run in self._all() if run.record.status not in ENDED]
        reason_not_to = self.why_not_start(mixture_costs)
        if reason_not_to and not stopped:
            if not self._all():
                self._progress.tell(reason_not_to)
            return
        pool_plan = self._pool_plan(len(stopped))
        tasks = itertools.chain(self._stopped_tasks(stopped), self._new_tasks(pool_plan.size))
        done = len(self._runs.by_label()) - len(stopped)
        self._set_cut_off()
        results = schedule(
            tasks,
            total=None,
            pool_plan=pool_plan,
            progress=self._progress,
            when_stopped=None,
            done=done,
            told=self._told,
            cut_off=lambda: self._cut_off,
        )
        try:
            for result in results:
                self._learn_from(result)
        except OutOfTime:
            self._mark_as_cut_off()

    def best_members(self, mixture_costs: MixtureCosts) -> list[Run]:
        """The networks that are worth mixing, best first.

        One that only its framework can run is left out, unless there is time for that to load.
        """
        ranked = self._near_best()
        loading_seconds = 0 if "keras" in sys.modules else self._loading_seconds
        unconverted = [run for run in ranked if not is_converted(ModelSource.of_run(run))]
        if len(unconverted) == len(ranked):
            left = self._budget.work_before_cut_off() - mixture_costs.least_seconds()
        else:  # the others will do, unless there is time to spare
            seconds_a_token = [guessed_seconds_a_token(run.record.parameters) for run in ranked]
            left = self._budget.work_left() - mixture_costs.full_seconds(seconds_a_token)
        while unconverted and framework_work(loading_seconds, len(unconverted)) > left:
            ranked.remove(unconverted.pop())
        if unconverted:
            backend.start(self._options.hardware.backend, self._options.hardware.device)
        return ranked

    def _all(self) -> list[Run]:
        return [run for run in self._runs.by_label().values() if run.record.is_neural]

    def _count_diverged(self) -> int:
        return sum(run.record.status == "diverged" for run in self._all())

    def _ranked(self) -> list[Run]:
        return sorted((run for run in self._all() if run.record.status == "finished"), key=score_of)

    def _near_best(self) -> list[Run]:
        """The best few networks, without any that is far behind the first."""
        ranked = self._ranked()[:_MOST_MEMBERS]
        return [run for run in ranked if score_of(run) <= _MEMBERS_WITHIN * score_of(ranked[0])]

    def _pool_plan(self, stopped: int) -> PoolPlan:
        """Decide how many networks train at once. So many `stopped` ones are to be resumed."""
        hardware = self._options.hardware
        guess = Speed(guessed_rate() / timing.slowdown())
        sizes = [self._sizing.size(family, guess) for family in self._families[:2]]
        text = self._ngram_record.splits["train"]
        is_long = sizes[0].tokens_read < _FEWEST_PASSES_FOR_MORE * text.tokens
        # Without a mixture only the best network counts, so fewer and larger ones do better.
        cores_each = 2 if is_long or not self._sizing.mixture_costs else 1
        at_once = stopped or min(max(system.physical_cores() // cores_each, 1), _MOST_AT_ONCE)
        # Each further member lengthens the mixture, which takes time from all of them.
        while at_once > max(stopped, 1):
            shared = replace(self._sizing, members=at_once).size(self._families[0], guess)
            if shared.seconds >= 0.75 * sizes[0].seconds:
                break
            at_once -= 1
        recipes = [size.recipe for size in sizes]
        pool_plan = PoolPlan.for_runs(recipes, at_once, text.bytes, hardware)
        if pool_plan.environments or workers_asked(hardware) == 0 or "keras" in sys.modules:
            return pool_plan
        # Even a single network gets a worker, since nothing else can cut off a compiler.
        return PoolPlan([{"KERAS_BACKEND": hardware.backend or backend.default_name()}])

    def _stopped_tasks(self, stopped: list[Run]) -> Iterator[Task[NetworkResult]]:
        sizing = replace(self._sizing, members=min(len(self._all()), _MOST_MEMBERS))
        for run in stopped:
            yield Task(run.name, partial(resume_network, run, sizing, self._options), _outcome)

    def _new_tasks(self, at_once: int) -> Iterator[Task[NetworkResult]]:
        """Yield a task for each new network, which is planned only when a worker is free for it."""
        for begun, number in enumerate(range(len(self._all()), _MOST_NETWORKS)):
            sizing = replace(self._sizing, members=min(max(number + 1, at_once), _MOST_MEMBERS))
            if self._speeds:
                family = self._next_family(number, sizing)
            elif begun >= at_once + self._count_diverged():
                return  # until a speed is known, each worker gets only one network
            elif self.why_not_start(sizing.mixture_costs):
                return
            else:
                family = self._untried_family() or self._families[0]
            if not family:
                return
            label, seed = self._label_and_seed(family, number)
            request = self._runs.request(label, family, {"seed": seed})
            request = self._with_inherited_weights(request)
            ranked = self._ranked()
            best_curve = ValidationCurve.of(ranked[0]) if ranked else ValidationCurve([], [])
            speed = self._speed_of(family) if self._speeds else None
            work = partial(
                train_network, request, sizing, speed, best_curve, self._options, self._runs.texts
            )
            yield Task(label, work, _outcome)

    def _with_inherited_weights(self, request: Request) -> Request:
        """Start the request from one of the parent's networks of its family, if there are any.

        If the parent holds several, they take turns.
        """
        family = request.script.name
        alike = [one for one in self._runs.plan.inherited if one.card.family == family]
        if not alike:
            return request
        earlier = sum(label.partition("-")[0] == family for label in self._runs.labels()) - 1
        return replace(request, parent=alike[earlier % len(alike)])

    def _next_family(self, number: int, sizing: NetworkSizing) -> str | None:
        """Choose an untried family if there is ample time, or else one of the best two.

        Returns None if there is no time for any.
        """

        def has_time_for(family: str, overheads: float) -> bool:
            speed = self._speed_of(family)
            needed = max(overheads * speed.overhead, _LATER_SHARE * self._budget.seconds)
            return sizing.size(family, speed).seconds >= needed

        untried = self._untried_family()
        if untried and has_time_for(untried, _OVERHEADS_FOR_A_NEW_FAMILY):
            return untried
        best = [*dict.fromkeys(run.record.recipe for run in self._ranked())][:2]
        in_turn = best[::-1] if number % 2 else best
        families = [*in_turn, self._families[0]]
        return next((family for family in families if has_time_for(family, 1)), None)

    def _untried_family(self) -> str | None:
        asked = self._runs.labels()
        return next((family for family in self._families if family not in asked), None)

    def _label_and_seed(self, family: str, number: int) -> tuple[str, int]:
        seed = self._runs.plan.recipe.seed
        taken = self._runs.labels()
        if family not in taken:
            return family, seed
        number = next(n for n in itertools.count(number) if f"{family}-{n}" not in taken)
        return f"{family}-{number}", (seed + number) % 2**31

    def _speed_of(self, family: str) -> Speed:
        """The measured speed of that family, or else that of the first family that was measured."""
        return self._speeds.get(family) or next(iter(self._speeds.values()))

    def _learn_from(self, result: NetworkResult) -> None:
        self._loading_seconds = max(self._loading_seconds, result.loading_seconds)
        if result.run and result.speed:
            self._speeds[result.run.record.recipe] = result.speed
        self._set_cut_off()

    def _set_cut_off(self) -> None:
        """Set the time by which the workers must be gone, or the mixture would lose what it has."""
        mixture_costs = self._sizing.mixture_costs
        best = self._near_best()[:1]
        has_mixed = any(run.record.is_combined for run in self._runs.by_label().values())
        self._cut_off = self._budget.deadline.cut_off
        if mixture_costs and (best or not has_mixed):
            seconds_a_token = [guessed_seconds_a_token(run.record.parameters) for run in best]
            work = mixture_costs.least_seconds(seconds_a_token) * timing.slowdown()
            self._cut_off = self._budget.deadline.due - work

    def _mark_as_cut_off(self) -> None:
        self._progress.tell("The time for networks is up.")
        for run in self._all():
            if run.record.status == "running":
                with run.claimed(), self._options.observer.observing(run, self._progress):
                    run.update(status="stopped", problem=OUT_OF_TIME)


def _outcome(result: NetworkResult) -> str:
    return named_outcome(result.run) if result.run else "Starting a network left it no time"
