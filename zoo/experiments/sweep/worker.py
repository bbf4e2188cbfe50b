"""One command's part in a sweep: it takes trials from the study until none is left."""

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from filelock import FileLock, Timeout

from data_prep.errors import UserError
from data_prep.progress import Progress
from zoo.comparison.comparability import Group, group_of
from zoo.experiments.scheduler import Task, outcome_of
from zoo.experiments.sweep.plan import describe
from zoo.experiments.sweep.pruning import should_prune
from zoo.experiments.sweep.study import SKIPPED, Sweep, Trial
from zoo.store.run import RUNS, Run
from zoo.training.fitters.base import Pruner
from zoo.training.job import Options
from zoo.training.resume import resume
from zoo.training.start import NewRun, SweepInfo

_MOST_REDRAWS = 200


class SweepWorker:
    """Claims a sweep's trials one by one. Several commands may each have one on the same study."""

    def __init__(self, sweep: Sweep, options: Options) -> None:
        self.sweep, self.options = sweep, options
        self.plan, self.study = sweep.plan, sweep.study
        self._claims: dict[int, FileLock] = {}  # of the trials that it has taken, by number

    def __getstate__(self) -> dict[str, Any]:
        """Pickle without the claims, for a process that trains one trial."""
        return vars(self) | {"_claims": {}}

    def close(self) -> None:
        for claim in self._claims.values():
            claim.release()

    def review(self, progress: Progress) -> int:
        """Check the ended trials before any task begins, and return how many there are."""
        with self.sweep.lock:
            self._review(progress)
            return sum(trial.state not in ("WAITING", "RUNNING") for trial in self.sweep.trials())

    def tasks(self) -> Iterator[Task[str]]:
        """Claim trials and yield a task for each, until none is left.

        A trial whose process died stays claimed, so that it is not tried over and over.
        """
        while True:
            with self.sweep.lock:
                running = {
                    trial.number for trial in self.sweep.trials() if trial.state == "RUNNING"
                }
                for number in self._claims.keys() - running:
                    self._claims.pop(number).release()
                taken = self._claim_abandoned() or self._claim_new()
            if taken is None:
                return
            optuna_trial, claim = taken
            self._claims[optuna_trial.number] = claim
            work = functools.partial(self._run_trial, optuna_trial)
            yield Task(describe(optuna_trial.params), work, outcome=str)

    def _review(self, progress: Progress) -> None:
        """Check the trials that have ended against their runs, which the user may have removed."""
        ended = [t for t in self.sweep.trials() if t.state in ("COMPLETE", "PRUNED") or t.group]
        ended = [trial for trial in ended if trial.state != "RUNNING"]
        runs = self.sweep.runs()
        gone = []
        for trial in ended:
            if run := self.sweep.run_of(trial, runs):
                if (trial.run_name, trial.group) != (run.name, group_of(run.record)):
                    self.sweep.note_run(trial.number, run)
            elif self.sweep.began_here(trial.number):
                gone.append(trial)
        scores = {t.number: t.score or 0 for t in ended if t.state == "COMPLETE"}
        kept = (scores[t.number] for t in ended if t.number in scores and t not in gone)
        to_beat = min(kept, default=math.inf)
        for trial in gone:
            # A grid promises every point. A search needs only those that could be its best.
            if not self.plan.search_trials or scores.get(trial.number, math.inf) < to_beat:
                fate = "its settings are trained again"
                self.study.enqueue_trial(trial.settings)
                self.sweep.note(trial.number, is_replaced=True)
            elif not trial.is_removed:
                fate = "it is left out"
                self.sweep.note(trial.number, run=trial.run_name, is_removed=True)
            else:
                continue
            progress.tell(f"The run of trial {trial.number} is gone or changed, so {fate}.")

    def _claim_abandoned(self) -> tuple[Any, FileLock] | None:
        """Claim a trial that was begun in this folder and whose worker is gone, if there is one."""
        import optuna

        for trial in self.sweep.trials():
            if trial.state == "RUNNING" and self.sweep.began_here(trial.number):
                try:
                    claim = self._claim(trial.number)
                except Timeout:
                    continue
                stored = self.study.get_trials(deepcopy=False)[trial.number]
                if stored.state.name == "RUNNING":
                    optuna_trial = optuna.Trial(self.study, stored._trial_id)
                    self.plan.suggest(optuna_trial)  # in case its worker died while it drew them
                    return optuna_trial, claim
                claim.release()  # it ended just now
        return None

    def _claim_new(self) -> tuple[Any, FileLock] | None:
        """Draw a new trial and claim it, unless the sweep has all its trials."""
        from optuna.samplers import RandomSampler
        from optuna.trial import TrialState

        sampler = self.study.sampler
        draws = 0
        while True:
            trials = self.sweep.trials()
            if sum(trial.state != "WAITING" for trial in trials) >= self.plan.size:
                return None
            # Optuna's sampler ranks all scores together, and learns nothing from a skipped draw.
            draws_at_random = draws > 0 or len({trial.group for trial in trials if trial.group}) > 1
            self.study.sampler = RandomSampler() if draws_at_random else sampler
            optuna_trial = self.study.ask()
            draws += 1
            claim = self._claim(optuna_trial.number)
            self.plan.suggest(optuna_trial)
            self.study.sampler = sampler
            if not self.plan.search_trials:  # only a race between machines repeats a point
                earlier = (
                    t.settings for t in self.sweep.trials() if t.number < optuna_trial.number
                )
                is_wanted = optuna_trial.params not in earlier
            else:
                is_wanted = self.plan.accepts(optuna_trial.params) or draws == _MOST_REDRAWS
            if is_wanted:
                return optuna_trial, claim
            optuna_trial.set_user_attr(SKIPPED, True)
            self.study.tell(optuna_trial, state=TrialState.FAIL)
            claim.release()

    def _claim(self, number: int) -> FileLock:
        claim = FileLock(self.sweep.folder / f".{number}.lock", timeout=0)
        claim.acquire()
        self.sweep.mark_as_begun_here(number)
        return claim

    def _run_trial(self, optuna_trial: Any, progress: Progress) -> str:
        """Train or resume a trial, tell Optuna its score, and return a line on how it went."""
        import optuna
        from optuna.trial import TrialState

        optuna.logging.set_verbosity(optuna.logging.ERROR)  # this may be a new process
        trial = next(trial for trial in self.sweep.trials() if trial.number == optuna_trial.number)
        run = self.sweep.run_of(trial, self.sweep.runs())
        name = run.name if run else _free_name(f"{self.sweep.name}-{trial.number}")
        self.sweep.note(trial.number, run=name)
        outcome = "refused"
        pruner = self._pruner(optuna_trial, trial) if self.plan.search_trials else None
        try:
            if not run:
                self._start(trial, name, pruner, progress)
            elif run.record.status != "diverged":
                resume(run, {}, self.options, progress, pruner)
        except UserError as refusal:  # such as a model too large for memory
            if run and Run(run.folder).record.problem != str(refusal)[:500]:
                raise  # not the trial's fault: say, its text is missing
            outcome = f"refused ({refusal})"
        score = None
        state = TrialState.FAIL
        if run := self.sweep.run_of(trial, self.sweep.runs()):
            self.sweep.note_run(trial.number, run)
            if run.record.status == "pruned":
                state = TrialState.PRUNED
            elif run.record.status in ("finished", "diverged"):
                has_diverged = run.record.status == "diverged"
                score = math.inf if has_diverged else run.record.final_score()
                state = TrialState.COMPLETE
            if state != TrialState.FAIL:
                outcome = outcome_of(run)
        self.study.tell(trial.number, score, state)
        return f"Trial {name}, {describe(trial.settings)}: {outcome}"

    def _start(self, trial: Trial, name: str, pruner: Pruner | None, progress: Progress) -> None:
        place = SweepInfo(self.sweep.name, self.sweep.id, trial.settings)
        request = self.plan.request_for(trial.settings)
        request = replace(request, name=name, sweep=place, trial=trial.number)
        new = NewRun(request, self.options, self.sweep.texts, progress, pruner)
        for notice in new.notices():
            progress.tell(notice)
        new.train(progress)

    def _pruner(self, optuna_trial: Any, trial: Trial) -> Pruner:
        checks = dict(trial.checks)

        @functools.cache
        def group() -> Group | None:
            run = self.sweep.run_of(trial, self.sweep.runs())
            return group_of(run.record) if run else None

        def pruner(share_done: float, bpb: float) -> bool:
            percent = round(100 * share_done)
            if percent not in checks:
                optuna_trial.report(bpb, percent)
            checks[percent] = bpb
            peers = [t for t in self.sweep.trials() if t.state == "COMPLETE" and t.group == group()]
            return should_prune(checks, [peer.checks for peer in peers])

        return pruner


def _free_name(name: str) -> str:
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return next(name for name in names if not (RUNS / name).exists())
