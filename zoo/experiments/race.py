"""A race: several recipes and seeds on equal terms. The same race, begun again, carries on."""

import itertools
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from data_prep import cache
from data_prep.errors import UserError, listed
from data_prep.progress import Progress
from data_prep.reading import Reading
from zoo.experiments.scheduler import Task, named_outcome, schedule
from zoo.experiments.seeds import depends_on_seed, seeds_for
from zoo.experiments.workers.pool_plan import PoolPlan, takes_long
from zoo.settings.code_digest import code_digest
from zoo.store.record import ENDED
from zoo.store.run import Run, RunObserver, all_runs
from zoo.store.run_text import TextLoader
from zoo.terminal.formatting import duration
from zoo.training.costs import Speed, guessed_rate
from zoo.training.job import Options
from zoo.training.resume import resume
from zoo.training.start import NewRun, Request, check_free

_SECONDS_WORTH_TELLING = 60  # a shorter race is not held up to time its steps


def entrants(recipes: Sequence[Request], seeds: int) -> list[Request]:
    """A request for each recipe and seed, with every recipe's first seed before any second.

    That way a machine which slows down, or Ctrl-C, costs every recipe alike.
    """
    by_recipe = []
    for request in recipes:
        own_seeds = seeds_for(request.recipe(), seeds)
        if len(own_seeds) > 1:
            by_recipe.append([_seeded(request, seed) for seed in own_seeds])
        else:
            by_recipe.append([request])
    return [one for round_ in itertools.zip_longest(*by_recipe) for one in round_ if one]


class Race:
    """Constructing this checks every run and prepares its text; nothing is created yet."""

    def __init__(self, requests: Sequence[Request], options: Options, progress: Progress) -> None:
        self._options, self._progress = options, progress
        self._texts = TextLoader()
        for name, count in Counter(request.name for request in requests if request.name).items():
            if count > 1:
                raise UserError(f"two of these runs would be named {name}: drop --name")
        digest = cache.key_of([*map(_identity, requests)])
        self._begun = self._find_begun(requests, digest)
        earlier = list(self._begun.values())
        race = earlier[0].record.race if earlier else f"{digest}-{uuid.uuid4().hex}"
        self._requests = [replace(one, race=race, trial=n) for n, one in enumerate(requests)]
        waiting = [one for one in self._requests if one.trial not in self._begun]
        for request in waiting:
            check_free(request.name)
        # A recipe's other seeds would be refused for the same reasons as its first.
        firsts = {id(one.script): one for one in reversed(waiting)}
        unobserved = replace(options, observer=RunObserver())
        self._checked = [
            NewRun(one, unobserved, self._texts, progress) for one in reversed(firsts.values())
        ]
        recipes = [request.recipe() for request in requests]
        sizes = [new.prepared.text.splits["train"].bytes for new in self._checked]
        sizes += [run.record.splits["train"].bytes for run in self._begun.values()]
        self._ended = {n: run for n, run in self._begun.items() if run.record.status in ENDED}
        count = 0 if len(self._ended) == len(requests) else sum(map(takes_long, recipes))
        self._pool_plan = PoolPlan.for_runs(recipes, count, max(sizes), options.hardware)

    def __iter__(self) -> Iterator[Run]:
        """Yield each run as it ends, beginning with those that ended before."""
        left = [one for one in self._requests if one.trial not in self._ended]
        self._progress.tell(self._announcement(left))
        for notice in dict.fromkeys(line for new in self._checked for line in new.notices()):
            self._progress.tell(notice)
        yield from self._ended.values()
        tasks = map(self._task, left)
        total, done = len(self._requests), len(self._ended)
        when_stopped = "The same command carries the race on."
        yield from schedule(tasks, total, self._pool_plan, self._progress, when_stopped, done)

    def _task(self, request: Request) -> Task[Run]:
        if run := self._begun.get(request.trial):
            work = partial(resume, run, {}, self._options)
        else:
            work = partial(_train, request, self._options, self._texts)
        return Task(request.script.name, work, named_outcome)

    def _find_begun(self, requests: Sequence[Request], digest: str) -> dict[int | None, Run]:
        """Find the runs of the latest such race, by their numbers in it.

        A race that has finished is run anew, unless it was named.
        """
        alike = [run for run in all_runs() if (run.record.race or "").startswith(digest)]
        runs = {run.record.trial: run for run in alike if run.record.race == alike[-1].record.race}
        is_over = sum(run.record.status in ENDED for run in runs.values()) == len(requests)
        if is_over and not requests[0].name:
            return {}
        if not runs:
            return {}
        # Its text is read by the rules of the release that began it.
        version = alike[-1].record.reading.version
        texts = self._texts if version == Reading.version else TextLoader(version)
        sources = [requests[number or 0].recipe().data for number in runs]
        is_same = all(
            texts.of(data, self._progress).digests == run.record.digests
            for data, run in zip(sources, runs.values(), strict=True)
        )
        if is_same or any("-" in data.text for data in sources):  # a pipe cannot be read again
            self._texts = texts
        return runs if is_same else {}

    def _announcement(self, left: Sequence[Request]) -> str:
        """A sentence that tells the user what the race will do."""
        total = len(self._requests)
        plan = f"This race has {total} runs"
        if not left:
            return f"{plan}, which have all ended: another --name runs it anew."
        if self._begun:
            return f"{plan}, and carries on with the last {len(left)}."
        if seconds := self._expected_seconds(left):
            plan += f", and will take about {duration(seconds)}"
        recipes = {new.request.script.name: new.recipe for new in self._checked}
        trained = {name: one.train for name, one in recipes.items() if depends_on_seed(one)}
        if len(trained) > 1 and not all(train.minutes for train in trained.values()):
            return f"{plan}; each trains as long as its recipe says."
        limited = [
            name
            for name, train in trained.items()
            if train.minutes and (train.max_steps or train.epochs)
        ]
        if limited:
            plan += f"; {listed(limited)} may end before the time is up"
        return f"{plan}."

    def _expected_seconds(self, left: Sequence[Request]) -> float | None:
        """How long the runs will take, or None if that cannot be told or is too short to matter."""
        guess = Speed(guessed_rate())
        if (self._seconds_at(guess, left) or 0) < _SECONDS_WORTH_TELLING:
            return None
        untimed = [
            new
            for new in self._checked
            if depends_on_seed(new.recipe) and not new.recipe.train.minutes
        ]
        if not untimed:
            return self._seconds_at(guess, left)
        longest = max(untimed, key=lambda new: new.job.fitter.expected_seconds(guess) or 0)
        return self._seconds_at(longest.size_by_timing(self._progress), left)

    def _seconds_at(self, speed: Speed, left: Sequence[Request]) -> float | None:
        """How long the runs take if the whole machine has this `speed`, which the workers share."""
        speed = replace(speed, rate=speed.rate * self._pool_plan.share)
        seconds = {
            id(new.request.script): new.job.fitter.expected_seconds(speed) for new in self._checked
        }
        if None in seconds.values():
            return None
        workers = [0.0] * self._pool_plan.size
        for one in left:  # each goes to the worker that is free first
            workers[workers.index(min(workers))] += seconds[id(one.script)] or 0
        return max(workers)


def _train(request: Request, options: Options, texts: TextLoader, progress: Progress) -> Run:
    return NewRun(request, options, texts, progress).train(progress)


def _seeded(request: Request, seed: int) -> Request:
    name = request.name
    if name:
        name = f"{name}-seed{seed}"
    return replace(request, overrides={**request.overrides, "seed": seed}, name=name)


def _identity(request: Request) -> object:
    """All that must be equal for a request to be the same entrant as in an earlier race."""
    recipe = request.recipe()
    parent = request.parent.record.id if request.parent else None
    # Stored races were digested with False here, so None would not find them.
    code = code_digest(type(recipe.model)) if recipe.model.is_custom() else False
    about = request.script.name, request.name, request.experiment, parent
    settings = recipe.flat()
    for name in recipe.model.unset_added_fields():
        del settings[f"model.{name}"]
    return [*about, recipe.model.family(), code, settings]
