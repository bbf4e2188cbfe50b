"""An `auto` from start to end: counts, their mixture, networks, and the mixture of them all."""

from dataclasses import replace
from functools import partial

from data_prep.errors import UserError
from data_prep.progress import Progress
from zoo.experiments.auto import counted
from zoo.experiments.auto.budget import Budget, OverrunWarning
from zoo.experiments.auto.context_trials import choose_context_mixing
from zoo.experiments.auto.mixing import Mixing, is_within_size
from zoo.experiments.auto.networks import Networks
from zoo.experiments.auto.plan import AutoPlan
from zoo.experiments.auto.runs import AutoRuns, has_won
from zoo.experiments.scheduler import TaskProgress, named_outcome
from zoo.machine import timing
from zoo.machine.timing import NO_DEADLINE, Deadline, OutOfTime, Stopwatch, Until
from zoo.store.auto_status import best_of
from zoo.store.model_source import Arrays
from zoo.store.record import ENDED
from zoo.store.run import Run
from zoo.terminal.formatting import duration
from zoo.training.devices import Cluster
from zoo.training.job import Options
from zoo.training.resume import resume
from zoo.training.start import NewRun

_WAY_ON = "`latest` is the best model so far, and the same command carries on."
_EARLY, _LAST = "early-mixture", "mixture"  # labels of runs
_SHARE_FOR_ITS_GATE = 0.01  # of the budget


class Auto:
    """Constructing this checks the request and reads its text; nothing is created yet."""

    def __init__(self, plan: AutoPlan, options: Options, progress: Progress, began: float) -> None:
        if options.hardware.count > 1 or Cluster.from_environment().hosts > 1:
            raise UserError("auto gives each run one device: drop --devices and TF_CONFIG")
        self._plan, self._options, self._progress = plan, options, progress
        self._told: set[str] = set()
        options.observer.warm_up()
        budget = Budget(60 * plan.minutes, began)
        self.runs = AutoRuns(plan, budget, OverrunWarning(budget, progress))
        self._budget = self.runs.budget

    def run(self) -> Run:
        """The winner, which is not yet marked as that."""
        name, earlier = self.runs.name, self.runs.by_label().values()
        if winner := next(filter(has_won, earlier), None):
            self._progress.tell(f"{name} has ended: another --name runs it anew.")
            return winner
        minutes = "1 minute" if self._plan.minutes == 1 else f"{self._plan.minutes:g} minutes"
        self._progress.tell(f"{name} carries on." if earlier else f"{name} has {minutes} in all.")
        try:
            self._go_on()
        except KeyboardInterrupt:
            if best_of(self.runs.by_label().values()):
                self._progress.tell(f"Stopped. {_WAY_ON}")
            raise
        if not (winner := best_of(self.runs.by_label().values())):
            raise UserError(
                f"no model of {name} is within the size: raise model.megabytes or "
                "train.minutes, or lower tokenizer.vocab_size"
            )
        return winner

    def _go_on(self) -> None:
        count = partial(self._to_the_end, "kneser-ney")
        chosen = counted.choose_tokens(self.runs, count)
        counted.count_within_size(self.runs, chosen, count)
        trials = TaskProgress(self._progress, "trying context mixing: ", self._told)
        choice = choose_context_mixing(self.runs, chosen, trials)
        if choice.takes_characters:
            chosen = counted.count_characters(self.runs, count)
        record = chosen.record
        self._progress.tell(f"The models get {record.vocab_size:,} {record.tokenizer_kind} tokens.")
        if choice.context_steps:
            self._progress.tell("Context mixing pays on this text, so the mixtures have it.")
        if _LAST in self.runs.by_label():
            self._to_the_end("mixture", _LAST, {}, self._budget.deadline)
            return
        if not (mixing := self._mixing(chosen, choice.context_steps)):
            counted.count_longer_contexts(self.runs, chosen, count)
        networks = Networks(self.runs, chosen, self._options, self._progress, self._told)
        if not mixing:
            networks.train(None)
            return
        # Without an early mixture, a machine that got busy could leave nothing but the counts.
        has_networks = any(run.record.is_neural for run in self.runs.by_label().values())
        early_work = 0 if _EARLY in self.runs.by_label() else mixing.costs.least()
        obstacle = networks.obstacle(mixing.costs, early_work)
        if not obstacle:
            self._mix_early(mixing)
        if has_networks or not obstacle:
            networks.train(mixing.costs)
        else:
            self._progress.tell(obstacle)
        self._mix_last(chosen, mixing, networks)

    def _mixing(self, chosen: Run, context_steps: int) -> Mixing | None:
        """None if there is no room or no time for a mixture."""
        if not is_within_size(self._plan.megabytes, chosen, []):
            return None
        shown = TaskProgress(self._progress, "preparing the mixtures: ", self._told)
        try:
            in_time = Until(self._budget.deadline.due, shown)
            prepared = self.runs.prepared(counted.tokens_of(chosen), in_time)
            mixing = Mixing(chosen, prepared, context_steps, self._plan.recipe.seed, in_time)
        except OutOfTime:
            self._progress.tell("There is no time for a mixture.")
            return None
        if mixing.costs.least() > self._budget.work_before_cut_off():
            needed = duration(mixing.costs.least() * timing.slowdown())
            self._progress.tell(f"There is no time for a mixture, which would take {needed}.")
            return None
        return mixing

    def _mix_early(self, mixing: Mixing) -> None:
        """A hurried mixture of the counts."""
        budget, work = self._budget, mixing.costs.least()
        due = timing.now() + work * timing.slowdown() + _SHARE_FOR_ITS_GATE * budget.seconds
        is_new, watch = _EARLY not in self.runs.by_label(), Stopwatch(self._shown(_EARLY))
        deadline = replace(budget.deadline, due=due)
        overrides = mixing.overrides | {"model.members": []}  # not even those of a parent
        run = self._to_the_end("mixture", _EARLY, overrides, deadline, mixing.arrays, watch)
        if is_new and run.record.status == "finished":
            mixing.learn_from(watch)

    def _mix_last(self, chosen: Run, mixing: Mixing, networks: Networks) -> None:
        ranked = networks.best_members(mixing.costs)
        while ranked and not is_within_size(self._plan.megabytes, chosen, ranked):
            ranked.pop()
        members = mixing.members_in_time(ranked, self._budget)
        if len(members) < len(ranked):
            self._progress.tell(
                f"There is time to mix {len(members)} of the {len(ranked)} best networks."
            )
        overrides = dict(mixing.overrides)
        if members:
            overrides["model.members"] = [run.handle for run in members]
        elif not self._is_worth_mixing_alone(mixing):
            return
        self._to_the_end("mixture", _LAST, overrides, self._budget.deadline, mixing.arrays)

    def _is_worth_mixing_alone(self, mixing: Mixing) -> bool:
        """With no new network. The mixture then holds the parent's, if there are any."""
        early = self.runs.by_label().get(_EARLY)
        if self._plan.inherited or not early or early.record.status != "finished":
            return mixing.costs.least() <= self._budget.work_before_cut_off()
        was_hurried = bool(early.record.fitted)
        return was_hurried and 1.2 * mixing.costs.least() <= self._budget.work_left()

    def _to_the_end(
        self,
        recipe: str,
        label: str,
        overrides: dict[str, object],
        deadline: Deadline = NO_DEADLINE,
        arrays: Arrays | None = None,
        shown: Progress | None = None,
    ) -> Run:
        """In this process. A run that is cut off is left as stopped."""
        runs, began = self.runs.by_label(), timing.now()
        if (run := runs.get(label)) and run.record.status in ENDED:
            return run
        shown = shown or self._shown(label)
        if deadline == NO_DEADLINE:
            shown = OverrunWarning(self._budget, shown)
        if run:
            run = resume(run, {}, self._options, shown, deadline=deadline)
        else:
            request = replace(self.runs.request(label, recipe, overrides), arrays=arrays or {})
            new = NewRun(request, self._options, self.runs.texts, shown, deadline=deadline)
            run = new.train(shown)
        took = duration(timing.now() - began)
        self._progress.tell(f"[{self._number(label)}] {named_outcome(run)}, {took}")
        return run

    def _shown(self, label: str) -> Progress:
        return TaskProgress(self._progress, f"[{self._number(label)}] {label}: ", self._told)

    def _number(self, label: str) -> int:
        return len({*self.runs.by_label(), label})
