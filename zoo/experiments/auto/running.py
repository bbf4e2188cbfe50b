"""An `auto` from start to end: counts, then networks, then their mixture."""

import time
from collections.abc import Iterable
from functools import partial

from data_prep.errors import UserError
from data_prep.progress import Progress
from zoo.experiments.auto import counted
from zoo.experiments.auto.costs import Costs
from zoo.experiments.auto.networks import Networks, best_members, networks_of
from zoo.experiments.auto.plan import AutoPlan
from zoo.experiments.auto.series import Series, has_won
from zoo.experiments.scheduler import Brief, Task, named_outcome, schedule
from zoo.experiments.workers.crew import Crew
from zoo.formatting import duration
from zoo.store import run_text
from zoo.store.model_source import ModelSource
from zoo.store.record import ENDED
from zoo.store.run import Run
from zoo.store.sizes import export_bytes, model_bytes
from zoo.store.standing import best_of
from zoo.training.devices import Cluster
from zoo.training.job import Options
from zoo.training.resume import resume
from zoo.training.start import NewRun

_WAY_ON = "`latest` is the best model so far, and the same command carries on."
_MOST_OVERRUN = 0.1  # of the budget, for a mixture that is worth much more than that
_INDEX_BYTES_A_TOKEN = 16  # in a mixture, besides its counts


class Auto:
    """Constructing this checks the request and reads its text; nothing is created yet."""

    def __init__(self, plan: AutoPlan, options: Options, progress: Progress, began: float) -> None:
        if options.hardware.count > 1 or Cluster.from_environment().hosts > 1:
            raise UserError("auto gives each run one device: drop --devices and TF_CONFIG")
        self._options, self._progress, self._texts = options, progress, run_text.TextLoader()
        self._told: set[str] = set()
        options.follower.warm_up()
        self._text = self._texts.of(plan.recipe.data, progress)
        self.series = Series(plan, self._text.digests, began)

    def run(self) -> Run:
        """The winner, which is not yet marked as that."""
        series, runs = self.series, self.series.runs().values()
        if winner := next(filter(has_won, runs), None):
            self._progress.tell(f"{series.name} has ended: another --name runs it anew.")
            return winner
        minutes = f"{series.plan.minutes:g} minute{'s' * (series.plan.minutes != 1)}"
        self._progress.tell(
            f"{series.name} carries on." if runs else f"{series.name} has {minutes} in all."
        )
        try:
            self._go_on()
        except KeyboardInterrupt:
            if best_of(series.runs().values()):
                self._progress.tell(f"Stopped. {_WAY_ON}")
            raise
        if not (winner := best_of(series.runs().values())):
            raise UserError(
                f"no model of {series.name} is within the size: raise model.megabytes or "
                "train.minutes, or lower tokenizer.vocab_size"
            )
        return winner

    def _go_on(self) -> None:
        series, count = self.series, partial(self._to_the_end, "kneser-ney")
        if earlier := [*series.runs().values()]:
            self._finish_networks()
            series.go_on_from(max(map(_planned_end, earlier)))
        chosen = counted.choose_tokens(series, self._text.splits["train"].bytes, count)
        counted.count_within_size(series, chosen, count)
        record = chosen.record
        self._progress.tell(f"The models get {record.vocab_size:,} {record.tokenizer_kind} tokens.")
        costs = Costs(record, is_tracked=bool(self._options.follower.seconds_a_run))
        spare = _MOST_OVERRUN * 60 * series.plan.minutes - costs.ending()
        is_mixed = self._fits(chosen, []) and costs.mixing([]) <= series.seconds_left + spare
        if "mixture" not in series.runs():
            self._train_networks(Networks(series, chosen, costs, self._options, is_mixed))
        members = best_members(series)
        while members and not self._fits(chosen, members):
            members.pop()
        if is_mixed or "mixture" in series.runs():
            names = {"model.members": [run.handle for run in members]} if members else {}
            self._to_the_end("mixture", "mixture", counted.tokens_of(chosen) | names)
        elif self._fits(chosen, []):
            needed = duration(series.seconds_spent + costs.mixing([]) + costs.ending())
            self._progress.tell(f"There is no time for a mixture, which needs {needed} in all.")

    def _train_networks(self, networks: Networks) -> None:
        if not (obstacle := networks.obstacle()):
            self._schedule(networks.tasks(self._texts), networks.crew())
        elif not networks_of(self.series):
            self._progress.tell(obstacle)

    def _finish_networks(self) -> None:
        left = [run for run in networks_of(self.series) if run.record.status not in ENDED]
        recipes = [ModelSource.of_run(run).recipe for run in left]
        size = self._text.splits["train"].bytes
        tasks = (
            Task(run.name, partial(resume, run, {}, self._options), named_outcome) for run in left
        )
        if left:
            self._schedule(tasks, Crew.for_runs(recipes, len(left), size, self._options.hardware))

    def _schedule(self, tasks: Iterable[Task[Run]], crew: Crew) -> None:
        done = sum(run.record.status in ENDED for run in self.series.runs().values())
        for _ in schedule(tasks, None, crew, self._progress, None, done, self._told):
            pass

    def _to_the_end(self, recipe: str, label: str, overrides: dict[str, object]) -> Run:
        """In this process."""
        runs, began = self.series.runs(), time.monotonic()
        if (run := runs.get(label)) and run.record.status in ENDED:
            return run
        number = 1 + sum(one.record.status in ENDED for one in runs.values())
        brief = Brief(self._progress, f"[{number}] {label}: ", self._told)
        if run:
            run = resume(run, {}, self._options, brief)
        else:
            request = self.series.request(label, recipe, overrides)
            run = NewRun(request, self._options, self._texts, brief).train(brief)
        self._progress.tell(
            f"[{number}] {named_outcome(run)}, {duration(time.monotonic() - began)}"
        )
        return run

    def _fits(self, chosen: Run, members: list[Run]) -> bool:
        """Whether their mixture would be within the size."""
        if not (limit := self.series.plan.megabytes):
            return True
        size = sum(model_bytes(run.folder) for run in (chosen, *members))
        size += _INDEX_BYTES_A_TOKEN * chosen.record.splits["train"].tokens
        return export_bytes(size, chosen.record, members=len(members)) <= limit * 1e6


def _planned_end(run: Run) -> float:
    """In seconds of the budget."""
    record = Run(run.folder).record
    return (record.auto.began if record.auto else 0) + record.seconds
