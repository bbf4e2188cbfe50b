"""Which networks an `auto` trains, and which of them go into its mixture."""

import itertools
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from data_prep.progress import Progress
from zoo import backend
from zoo.experiments.auto.network_task import (
    Curve,
    NetworkSizing,
    Trained,
    carry_on,
    framework_work,
    train,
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
from zoo.training.costs import MixtureCosts, Speed, guessed_rate, guessed_reading
from zoo.training.job import OUT_OF_TIME, Options
from zoo.training.start import Request

# Best first, at equal time on a CPU. Once they are used up, the best so far gets further seeds.
_FAMILIES = ("lstm", "gru", "mogrifier", "mingru", "mamba2", "deltanet", "xlstm", "transformer")
_SMALL_FAMILIES = _FAMILIES[:2]  # the others' graphs take more room in an export
_MOST_AT_ONCE, _MOST_MEMBERS, _MOST_NETWORKS = 4, 4, 40
_FEWEST_TOKENS, _FEWEST_WEIGHTS_A_TOKEN = 2000, 16  # of the text; and of the vocabulary
_FIRST_SHARE, _LATER_SHARE = 0.2, 0.03  # of the budget: with less, a network is not worth beginning
_OVERHEADS_FOR_A_NEW_FAMILY = 6  # one that has not been tried may take far longer to compile
_FEWEST_PASSES_FOR_MORE = 2  # below this, the cores do more for one network than for two
_MEMBERS_WITHIN = 1.06  # of the best network's score


class Networks:
    """`chosen` is the counted run whose tokens they take."""

    def __init__(
        self, runs: AutoRuns, chosen: Run, options: Options, progress: Progress, told: set[str]
    ) -> None:
        self._runs, self._budget, self._chosen = runs, runs.budget, chosen.record
        self._options, self._progress, self._told = options, progress, told
        self._sizing = NetworkSizing(runs.plan, chosen, runs.budget.deadline)
        self._families: Sequence[str] = _SMALL_FAMILIES if runs.plan.megabytes else _FAMILIES
        if runs.plan.inherited:
            self._families = [*dict.fromkeys(one.card.family for one in runs.plan.inherited)]
        self._speeds: dict[str, Speed] = {}  # by family, from the networks of this command
        self._loading = 0.0  # the processor seconds in which a worker loaded its framework
        self._cut_off = runs.budget.deadline.cut_off

    def obstacle(self, mixing: MixtureCosts | None, work_before: float = 0) -> str | None:
        """Why no more can be begun, in a sentence."""
        if self._chosen.splits["train"].tokens < _FEWEST_TOKENS:
            return "The text is too short for a network."
        if self._sizing.most_weights() < _FEWEST_WEIGHTS_A_TOKEN * self._chosen.vocab_size:
            return "There is no room for a network: raise model.megabytes."
        # What starting one takes is not known until it has been tried.
        sizing = replace(self._sizing, mixing=mixing)
        seconds = sizing.size(self._families[0], Speed(guessed_rate())).seconds
        if seconds - work_before * timing.slowdown() < _FIRST_SHARE * self._budget.seconds:
            return "There is no time for a network."
        return None

    def train(self, mixing: MixtureCosts | None) -> None:
        """Those that were stopped and then new ones, until only the mixture's time is left."""
        self._sizing = replace(self._sizing, mixing=mixing)
        stopped = [run for run in self._all() if run.record.status not in ENDED]
        obstacle = self.obstacle(mixing)
        if obstacle and not stopped:
            if not self._all():
                self._progress.tell(obstacle)
            return
        pool_plan = self._pool_plan(len(stopped))
        tasks = itertools.chain(self._stopped_tasks(stopped), self._new_tasks(pool_plan.size))
        done = len(self._runs.by_label()) - len(stopped)
        self._set_cut_off()
        results = schedule(
            tasks, None, pool_plan, self._progress, None, done, self._told, self._when_cut_off
        )
        try:
            for trained in results:
                self._learn_from(trained)
        except OutOfTime:
            self._mark_as_cut_off()

    def best_members(self, mixing: MixtureCosts) -> list[Run]:
        """Best first. One that only its framework can run needs time for that to load."""
        ranked = self._best()
        loading = 0 if "keras" in sys.modules else self._loading
        unconverted = [run for run in ranked if not is_converted(ModelSource.of_run(run))]
        if len(unconverted) == len(ranked):
            left = self._budget.work_before_cut_off() - mixing.least()
        else:  # the others will do, unless there is time to spare
            readings = [guessed_reading(run.record.parameters) for run in ranked]
            left = self._budget.work_left() - mixing.whole(readings)
        while unconverted and framework_work(loading, len(unconverted)) > left:
            ranked.remove(unconverted.pop())
        if unconverted:
            backend.start(self._options.hardware.backend, self._options.hardware.device)
        return ranked

    def _all(self) -> list[Run]:
        return [run for run in self._runs.by_label().values() if run.record.is_neural]

    def _diverged(self) -> int:
        return sum(run.record.status == "diverged" for run in self._all())

    def _ranked(self) -> list[Run]:
        return sorted((run for run in self._all() if run.record.status == "finished"), key=score_of)

    def _best(self) -> list[Run]:
        ranked = self._ranked()[:_MOST_MEMBERS]
        return [run for run in ranked if score_of(run) <= _MEMBERS_WITHIN * score_of(ranked[0])]

    def _pool_plan(self, stopped: int) -> PoolPlan:
        hardware, guess = self._options.hardware, Speed(guessed_rate() / timing.slowdown())
        sizes = [self._sizing.size(family, guess) for family in self._families[:2]]
        is_long = sizes[0].read < _FEWEST_PASSES_FOR_MORE * self._chosen.splits["train"].tokens
        cores_each = 2 if is_long or not self._sizing.mixing else 1  # unmixed, only the best counts
        at_once = stopped or min(max(system.whole_cores() // cores_each, 1), _MOST_AT_ONCE)
        # Each further member lengthens the mixture, which takes time from all of them.
        while at_once > max(stopped, 1):
            shared = replace(self._sizing, members=at_once).size(self._families[0], guess)
            if shared.seconds >= 0.75 * sizes[0].seconds:
                break
            at_once -= 1
        recipes, text_bytes = [size.recipe for size in sizes], self._chosen.splits["train"].bytes
        pool_plan = PoolPlan.for_runs(recipes, at_once, text_bytes, hardware)
        if pool_plan.environments or workers_asked(hardware) == 0 or "keras" in sys.modules:
            return pool_plan
        # Even a single network gets a worker, since nothing else can cut off a compiler.
        return PoolPlan([{"KERAS_BACKEND": hardware.backend or backend.default_name()}])

    def _stopped_tasks(self, stopped: list[Run]) -> Iterator[Task[Trained]]:
        sizing = replace(self._sizing, members=min(len(self._all()), _MOST_MEMBERS))
        for run in stopped:
            yield Task(run.name, partial(carry_on, run, sizing, self._options), _outcome)

    def _new_tasks(self, at_once: int) -> Iterator[Task[Trained]]:
        """Each is planned when a worker is free for it."""
        for given, number in enumerate(range(len(self._all()), _MOST_NETWORKS)):
            sizing = replace(self._sizing, members=min(max(number + 1, at_once), _MOST_MEMBERS))
            if self._speeds:
                if not (family := self._next_family(number, sizing)):
                    return
            elif given < at_once + self._diverged() and not self.obstacle(sizing.mixing):
                family = self._untried() or self._families[0]
            else:
                return
            label, seed = self._label_and_seed(family, number)
            request = self._with_its_weights(self._runs.request(label, family, {"seed": seed}))
            rival = Curve.of(best[0]) if (best := self._ranked()) else Curve([], [])
            speed = self._speed_of(family) if self._speeds else None
            work = partial(train, request, sizing, speed, rival, self._options, self._runs.texts)
            yield Task(label, work, _outcome)

    def _with_its_weights(self, request: Request) -> Request:
        """If the parent holds several networks of that family, they take turns."""
        family = request.script.name
        if not (alike := [one for one in self._runs.plan.inherited if one.card.family == family]):
            return request
        earlier = sum(label.partition("-")[0] == family for label in self._runs.labels()) - 1
        return replace(request, parent=alike[earlier % len(alike)])

    def _next_family(self, number: int, sizing: NetworkSizing) -> str | None:
        """One that is untried if there is ample time, or else one of the best two."""

        def has_time_for(family: str, overheads: float) -> bool:
            speed = self._speed_of(family)
            least = max(overheads * speed.overhead, _LATER_SHARE * self._budget.seconds)
            return sizing.size(family, speed).seconds >= least

        untried = self._untried()
        if untried and has_time_for(untried, _OVERHEADS_FOR_A_NEW_FAMILY):
            return untried
        best = [*dict.fromkeys(run.record.recipe for run in self._ranked())][:2]
        in_turn = best[::-1] if number % 2 else best
        families = [*in_turn, self._families[0]]
        return next((family for family in families if has_time_for(family, 1)), None)

    def _untried(self) -> str | None:
        asked = self._runs.labels()
        return next((family for family in self._families if family not in asked), None)

    def _label_and_seed(self, family: str, number: int) -> tuple[str, int]:
        seed, taken = self._runs.plan.recipe.seed, self._runs.labels()
        if family not in taken:
            return family, seed
        number = next(n for n in itertools.count(number) if f"{family}-{n}" not in taken)
        return f"{family}-{number}", (seed + number) % 2**31

    def _speed_of(self, family: str) -> Speed:
        return self._speeds.get(family) or next(iter(self._speeds.values()))

    def _learn_from(self, trained: Trained) -> None:
        self._loading = max(self._loading, trained.loading)
        if trained.run and trained.speed:
            self._speeds[trained.run.record.recipe] = trained.speed
        self._set_cut_off()

    def _when_cut_off(self) -> float:
        return self._cut_off

    def _set_cut_off(self) -> None:
        """The time by which the workers must be gone, or the mixture would lose what it has."""
        mixing, best = self._sizing.mixing, self._best()[:1]
        has_mixed = any(run.record.is_combined for run in self._runs.by_label().values())
        self._cut_off = self._budget.deadline.cut_off
        if mixing and (best or not has_mixed):
            readings = [guessed_reading(run.record.parameters) for run in best]
            work = mixing.least(readings) * timing.slowdown()
            self._cut_off = self._budget.deadline.due - work

    def _mark_as_cut_off(self) -> None:
        self._progress.tell("The time for networks is up.")
        for run in self._all():
            if run.record.status == "running":
                with run.claimed(), self._options.observer.observing(run, self._progress):
                    run.update(status="stopped", problem=OUT_OF_TIME)


def _outcome(trained: Trained) -> str:
    return named_outcome(trained.run) if trained.run else "Starting a network left it no time"
