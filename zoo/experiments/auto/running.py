"""The stages of an `auto`, in order: n-grams, their mixture, networks, and a mixture of all."""

from dataclasses import replace
from functools import partial

from data_prep.errors import UserError
from data_prep.progress import Progress
from zoo.experiments.auto import counted
from zoo.experiments.auto.budget import Budget, OverrunWarning
from zoo.experiments.auto.context_trials import choose_context_mixing
from zoo.experiments.auto.mixing import MixturePlanner, is_within_size
from zoo.experiments.auto.networks import Networks
from zoo.experiments.auto.plan import AutoPlan
from zoo.experiments.auto.runs import AutoRuns, has_won
from zoo.experiments.scheduler import TaskProgress, named_outcome
from zoo.machine import timing
from zoo.machine.timing import NO_DEADLINE, Deadline, OutOfTime, StopAt, Stopwatch
from zoo.store.auto_status import best_of
from zoo.store.model_source import Arrays
from zoo.store.record import ENDED
from zoo.store.run import Run
from zoo.terminal.formatting import duration
from zoo.training.devices import Cluster
from zoo.training.job import Options
from zoo.training.resume import resume
from zoo.training.start import NewRun

_HOW_TO_CARRY_ON = "`latest` is the best model so far, and the same command carries on."
# A run's label is its name without that of the auto.
_EARLY_MIXTURE = "early-mixture"
_FINAL_MIXTURE = "mixture"
_SHARE_FOR_THE_EARLY_GATE = 0.01  # of the budget


class Auto:
    """One `zoo run auto`.

    Constructing this checks the request and reads its text; nothing is created yet.
    """

    def __init__(self, plan: AutoPlan, options: Options, progress: Progress, began: float) -> None:
        if options.hardware.count > 1 or Cluster.from_environment().hosts > 1:
            raise UserError("auto gives each run one device: drop --devices and TF_CONFIG")
        self._plan, self._options, self._progress = plan, options, progress
        self._told: set[str] = set()  # messages that no later run should repeat
        options.observer.warm_up()
        budget = Budget(60 * plan.minutes, began)
        self.runs = AutoRuns(plan, budget, OverrunWarning(budget, progress))
        self._budget = self.runs.budget

    def run(self) -> Run:
        """Run the stages that are left and return the best run, which the caller marks as won."""
        name = self.runs.name
        earlier = self.runs.by_label().values()
        for run in earlier:
            if has_won(run):
                self._progress.tell(f"{name} has ended: another --name runs it anew.")
                return run
        minutes = "1 minute" if self._plan.minutes == 1 else f"{self._plan.minutes:g} minutes"
        self._progress.tell(f"{name} carries on." if earlier else f"{name} has {minutes} in all.")
        try:
            self._run_stages()
        except KeyboardInterrupt:
            if best_of(self.runs.by_label().values()):
                self._progress.tell(f"Stopped. {_HOW_TO_CARRY_ON}")
            raise
        winner = best_of(self.runs.by_label().values())
        if not winner:
            raise UserError(
                f"no model of {name} is within the size: raise model.megabytes or "
                "train.minutes, or lower tokenizer.vocab_size"
            )
        return winner

    def _run_stages(self) -> None:
        # N-grams choose the tokens. Every later run takes those of `ngram_run`.
        train_ngram = partial(self._run_to_end, "kneser-ney")
        ngram_run = counted.choose_tokens(self.runs, train_ngram)
        counted.count_within_size(self.runs, ngram_run, train_ngram)
        trials_progress = TaskProgress("trying context mixing", self._progress, self._told)
        choice = choose_context_mixing(self.runs, ngram_run, trials_progress)
        if choice.takes_characters:
            ngram_run = counted.count_characters(self.runs, train_ngram)
        record = ngram_run.record
        self._progress.tell(f"The models get {record.vocab_size:,} {record.tokenizer_kind} tokens.")
        if choice.context_steps:
            self._progress.tell("Context mixing pays on this text, so the mixtures have it.")

        if _FINAL_MIXTURE in self.runs.by_label():  # it was stopped in its last stage
            self._run_to_end("mixture", _FINAL_MIXTURE, {}, self._budget.deadline)
            return
        planner = self._plan_mixtures(ngram_run, choice.context_steps)
        if not planner:
            counted.count_longer_contexts(self.runs, ngram_run, train_ngram)
        networks = Networks(self.runs, ngram_run, self._options, self._progress, self._told)
        if not planner:
            networks.train(None)
            return

        # Without an early mixture, a machine that got busy could leave nothing but the counts.
        has_networks = any(run.record.is_neural for run in self.runs.by_label().values())
        early_work = 0 if _EARLY_MIXTURE in self.runs.by_label() else planner.costs.least_seconds()
        reason_not_to = networks.why_not_start(planner.costs, early_work)
        if not reason_not_to:
            self._mix_early(planner)
        if has_networks or not reason_not_to:
            networks.train(planner.costs)
        else:
            self._progress.tell(reason_not_to)
        self._mix_final(ngram_run, planner, networks)

    def _plan_mixtures(self, ngram_run: Run, context_steps: int) -> MixturePlanner | None:
        """Prepare and time a mixture. Returns None if there is no room or no time for one."""
        if not is_within_size(self._plan.megabytes, ngram_run, []):
            return None
        progress = TaskProgress("preparing the mixtures", self._progress, self._told)
        try:
            in_time = StopAt(self._budget.deadline.due, progress)
            prepared = self.runs.prepared(counted.tokenizer_overrides(ngram_run), in_time)
            planner = MixturePlanner(
                ngram_run, prepared, context_steps, self._plan.recipe.seed, in_time
            )
        except OutOfTime:
            self._progress.tell("There is no time for a mixture.")
            return None
        if planner.costs.least_seconds() > self._budget.work_before_cut_off():
            needed = duration(planner.costs.least_seconds() * timing.slowdown())
            self._progress.tell(f"There is no time for a mixture, which would take {needed}.")
            return None
        return planner

    def _mix_early(self, planner: MixturePlanner) -> None:
        """Fit a mixture with no networks in a hurry, and learn from it what a mixture costs."""
        budget = self._budget
        work = planner.costs.least_seconds()
        due = timing.now() + work * timing.slowdown() + _SHARE_FOR_THE_EARLY_GATE * budget.seconds
        is_new = _EARLY_MIXTURE not in self.runs.by_label()
        watch = Stopwatch(self._progress_of(_EARLY_MIXTURE))
        deadline = replace(budget.deadline, due=due)
        overrides = planner.overrides | {"model.members": []}  # not even those of a parent
        run = self._run_to_end(
            "mixture", _EARLY_MIXTURE, overrides, deadline, planner.arrays, watch
        )
        if is_new and run.record.status == "finished":
            planner.update_costs(watch)

    def _mix_final(self, ngram_run: Run, planner: MixturePlanner, networks: Networks) -> None:
        """Mix as many of the best networks as there is time and room for."""
        ranked = networks.best_members(planner.costs)
        while ranked and not is_within_size(self._plan.megabytes, ngram_run, ranked):
            ranked.pop()
        members = planner.members_in_time(ranked, self._budget)
        if len(members) < len(ranked):
            self._progress.tell(
                f"There is time to mix {len(members)} of the {len(ranked)} best networks."
            )
        overrides = dict(planner.overrides)
        if members:
            overrides["model.members"] = [run.handle for run in members]
        elif not self._is_worth_mixing_alone(planner):
            return
        self._run_to_end(
            "mixture", _FINAL_MIXTURE, overrides, self._budget.deadline, planner.arrays
        )

    def _is_worth_mixing_alone(self, planner: MixturePlanner) -> bool:
        """Whether to fit the final mixture although there is no new network for it.

        It then holds the parent's networks, if there are any.
        """
        early = self.runs.by_label().get(_EARLY_MIXTURE)
        work = planner.costs.least_seconds()
        if self._plan.inherited or not early or early.record.status != "finished":
            return work <= self._budget.work_before_cut_off()
        was_hurried = bool(early.record.fitted)
        return was_hurried and 1.2 * work <= self._budget.work_left()

    def _run_to_end(
        self,
        recipe: str,
        label: str,
        overrides: dict[str, object],
        deadline: Deadline = NO_DEADLINE,
        arrays: Arrays | None = None,
        progress: Progress | None = None,
    ) -> Run:
        """Start or resume the run with this label in this process, unless it has ended.

        A run that the deadline cuts off is left as stopped.
        """
        run = self.runs.by_label().get(label)
        began = timing.now()
        if run and run.record.status in ENDED:
            return run
        progress = progress or self._progress_of(label)
        if deadline == NO_DEADLINE:
            progress = OverrunWarning(self._budget, progress)
        if run:
            run = resume(run, {}, self._options, progress, deadline=deadline)
        else:
            request = replace(self.runs.request(label, recipe, overrides), arrays=arrays or {})
            new = NewRun(request, self._options, self.runs.texts, progress, deadline=deadline)
            run = new.train(progress)
        took = duration(timing.now() - began)
        self._progress.tell(f"[{self._number(label)}] {named_outcome(run)}, {took}")
        return run

    def _progress_of(self, label: str) -> Progress:
        return TaskProgress(f"[{self._number(label)}] {label}", self._progress, self._told)

    def _number(self, label: str) -> int:
        """The number that this run is shown with: how many runs there are, counting it."""
        return len({*self.runs.by_label(), label})
