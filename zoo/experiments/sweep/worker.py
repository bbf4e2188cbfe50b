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
from zoo.training.start import NewRun, SweepPlace

_MOST_REDRAWS = 200


class Worker:
    def __init__(self, sweep: Sweep, options: Options) -> None:
        self.sweep, self.options = sweep, options
        self.plan, self.study = sweep.plan, sweep.study
        self._claims: dict[int, FileLock] = {}  # of the trials that it has taken, by number

    def __getstate__(self) -> dict[str, Any]:
        """For a process that trains one trial. The claims stay here."""
        return vars(self) | {"_claims": {}}

    def close(self) -> None:
        for claim in self._claims.values():
            claim.release()

    def review(self, progress: Progress) -> int:
        """Before any task. Returns how many trials have ended."""
        with self.sweep.lock:
            self._review(progress)
            return sum(trial.state not in ("WAITING", "RUNNING") for trial in self.sweep.trials())

    def tasks(self) -> Iterator[Task[str]]:
        """A trial whose process died stays claimed, so that it is not tried over and over."""
        while True:
            with self.sweep.lock:
                running = {
                    trial.number for trial in self.sweep.trials() if trial.state == "RUNNING"
                }
                for number in self._claims.keys() - running:
                    self._claims.pop(number).release()
                taken = self._abandoned() or self._fresh()
            if taken is None:
                return
            live, self._claims[taken[0].number] = taken
            yield Task(describe(live.params), functools.partial(self._run_trial, live), str)

    def _review(self, progress: Progress) -> None:
        """Check the trials that have ended against their runs, which the user may have removed."""
        ended = [t for t in self.sweep.trials() if t.state in ("COMPLETE", "PRUNED") or t.group]
        ended = [trial for trial in ended if trial.state != "RUNNING"]
        runs, gone = self.sweep.runs(), []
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

    def _abandoned(self) -> tuple[Any, FileLock] | None:
        """A trial begun in this folder whose worker is gone."""
        import optuna

        for trial in self.sweep.trials():
            if trial.state == "RUNNING" and self.sweep.began_here(trial.number):
                try:
                    claim = self._claim(trial.number)
                except Timeout:
                    continue
                stored = self.study.get_trials(deepcopy=False)[trial.number]
                if stored.state.name == "RUNNING":
                    live = optuna.Trial(self.study, stored._trial_id)
                    self.plan.suggest(live)  # in case its worker died while it drew them
                    return live, claim
                claim.release()  # it ended just now
        return None

    def _fresh(self) -> tuple[Any, FileLock] | None:
        from optuna.samplers import RandomSampler
        from optuna.trial import TrialState

        sampler, draws = self.study.sampler, 0
        while True:
            trials = self.sweep.trials()
            if sum(trial.state != "WAITING" for trial in trials) >= self.plan.size:
                return None
            # Optuna's sampler ranks all scores together, and learns nothing from a skipped draw.
            is_blind = draws or len({trial.group for trial in trials if trial.group}) > 1
            self.study.sampler = RandomSampler() if is_blind else sampler
            live, draws = self.study.ask(), draws + 1
            claim = self._claim(live.number)
            self.plan.suggest(live)
            self.study.sampler = sampler
            if not self.plan.search_trials:  # only a race between machines repeats a point
                earlier = (t.settings for t in self.sweep.trials() if t.number < live.number)
                is_wanted = live.params not in earlier
            else:
                is_wanted = self.plan.accepts(live.params) or draws == _MOST_REDRAWS
            if is_wanted:
                return live, claim
            live.set_user_attr(SKIPPED, True)
            self.study.tell(live, state=TrialState.FAIL)
            claim.release()

    def _claim(self, number: int) -> FileLock:
        claim = FileLock(self.sweep.folder / f".{number}.lock", timeout=0)
        claim.acquire()
        self.sweep.mark_as_begun_here(number)
        return claim

    def _run_trial(self, live: Any, progress: Progress) -> str:
        """Returns how it went."""
        import optuna
        from optuna.trial import TrialState

        optuna.logging.set_verbosity(optuna.logging.ERROR)  # this may be a new process
        trial = next(trial for trial in self.sweep.trials() if trial.number == live.number)
        run = self.sweep.run_of(trial, self.sweep.runs())
        name = run.name if run else _free_name(f"{self.sweep.name}-{trial.number}")
        self.sweep.note(trial.number, run=name)
        outcome = "refused"
        pruner = self._pruner(live, trial) if self.plan.search_trials else None
        try:
            if not run:
                self._start(trial, name, pruner, progress)
            elif run.record.status != "diverged":
                resume(run, {}, self.options, progress, pruner)
        except UserError as refusal:  # such as a model too large for memory
            if run and Run(run.folder).record.problem != str(refusal)[:500]:
                raise  # not the trial's fault: say, its text is missing
            outcome = f"refused ({refusal})"
        score, state = None, TrialState.FAIL
        if run := self.sweep.run_of(trial, self.sweep.runs()):
            self.sweep.note_run(trial.number, run)
            if run.record.status == "pruned":
                state = TrialState.PRUNED
            elif run.record.status in ("finished", "diverged"):
                has_diverged = run.record.status == "diverged"
                score = math.inf if has_diverged else run.record.final_score()
                state = TrialState.COMPLETE
            outcome = outcome if state == TrialState.FAIL else outcome_of(run)
        self.study.tell(trial.number, score, state)
        return f"Trial {name}, {describe(trial.settings)}: {outcome}"

    def _start(self, trial: Trial, name: str, pruner: Pruner | None, progress: Progress) -> None:
        place = SweepPlace(self.sweep.name, self.sweep.id, trial.settings)
        request = self.plan.request_for(trial.settings)
        request = replace(request, name=name, sweep=place, trial=trial.number)
        new = NewRun(request, self.options, self.sweep.texts, progress, pruner)
        for notice in new.notices():
            progress.tell(notice)
        new.train(progress)

    def _pruner(self, live: Any, trial: Trial) -> Pruner:
        checks = dict(trial.checks)

        @functools.cache
        def group() -> Group | None:
            run = self.sweep.run_of(trial, self.sweep.runs())
            return group_of(run.record) if run else None

        def pruner(share_done: float, bpb: float) -> bool:
            if (percent := round(100 * share_done)) not in checks:
                live.report(bpb, percent)
            checks[percent] = bpb
            peers = [t for t in self.sweep.trials() if t.state == "COMPLETE" and t.group == group()]
            return should_prune(checks, [peer.checks for peer in peers])

        return pruner


def _free_name(name: str) -> str:
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return next(name for name in names if not (RUNS / name).exists())
