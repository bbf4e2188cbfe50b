"""One of a sweep's workers: it takes trials from the study until none is left."""

import math
import re
from dataclasses import replace
from typing import Any

from filelock import FileLock, Timeout

from data_prep import cache
from data_prep.errors import UserError
from data_prep.progress import Progress
from zoo.running.job import Judge, Options
from zoo.running.resume import resume
from zoo.running.start import NewRun
from zoo.running.text import Texts
from zoo.store.run import RUNS, SWEEPS, Run
from zoo.sweeping.plan import Plan

_REPEAT = "repeat"  # marks a trial that only a race between machines made


class Worker:
    def __init__(
        self,
        plan: Plan,
        name: str | None,
        storage: str | None,
        options: Options,
        progress: Progress,
    ) -> None:
        self.plan, self.options, self.progress, self._texts = plan, options, progress, Texts()
        text = self._texts.of(plan.request.recipe().data, progress)
        identity = cache.key_of(plan.digest, [split.digest for split in text.splits.values()])
        stem = re.sub(r"[^\w-]+", "-", plan.request.script.name)[:40]
        self.name = name or f"{stem}-sweep-{identity[:6]}"
        if not re.fullmatch(r"\w[\w-]{0,79}", self.name):
            raise UserError(f"a sweep cannot be named {name!r}: use letters, digits, '-' and '_'")
        self.folder = SWEEPS / self.name
        self.folder.mkdir(parents=True, exist_ok=True)
        self.turn = FileLock(self.folder / ".lock")  # SQLite alone lets two workers take one trial
        with self.turn:
            self.study = self._open(storage or f"sqlite:///{self.folder / 'study.db'}", identity)

    def work(self) -> None:
        while True:
            with self.turn:
                taken = self._abandoned() or self._fresh()
            if taken is None:
                return
            number, claim, judge = taken
            try:
                self._carry_out(number, judge)
            finally:
                claim.release()

    def trials(self) -> list[Any]:
        return [trial for trial in self.study.get_trials() if _REPEAT not in trial.user_attrs]

    def run_name(self, number: int) -> str:
        return f"{self.name}-{number}"

    def _open(self, storage: str, identity: str) -> Any:
        import optuna
        from sqlalchemy.exc import SQLAlchemyError

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        try:
            study = optuna.create_study(
                study_name=self.name,
                storage=storage,
                load_if_exists=True,
                pruner=optuna.pruners.MedianPruner(n_startup_trials=4, n_warmup_steps=25),
            )
        except (ImportError, RuntimeError, SQLAlchemyError) as error:
            cause = str(error.__cause__ or error).partition("\n")[0]
            raise UserError(f"--storage does not open ({cause}): give a database URL") from None
        if study.user_attrs.get("identity", identity) != identity:
            raise UserError(
                f"the sweep {self.name} has other settings or text: choose another name"
            )
        if "identity" not in study.user_attrs:
            for point in self.plan.grid():
                study.enqueue_trial(point, skip_if_exists=True)
            study.set_user_attr("identity", identity)
        return study

    def _abandoned(self) -> tuple[int, FileLock, None] | None:
        """A trial begun in this folder whose worker is gone."""
        for trial in self.trials():
            if trial.state.name == "RUNNING" and (self.folder / f".{trial.number}").exists():
                try:
                    claim = self._claim(trial.number)
                except Timeout:
                    continue
                if self.study.get_trials(deepcopy=False)[trial.number].state.name == "RUNNING":
                    return trial.number, claim, None
                claim.release()  # it ended just now
        return None

    def _fresh(self) -> tuple[int, FileLock, Judge | None] | None:
        from optuna.trial import TrialState

        while True:
            begun = [trial for trial in self.trials() if trial.state.name != "WAITING"]
            if len(begun) >= self.plan.size:
                return None
            trial = self.study.ask()
            claim = self._claim(trial.number)
            self.plan.suggest(trial)
            if self.plan.search_trials:
                return trial.number, claim, _judge_of(trial)
            earlier = (_settings(t) for t in self.trials() if t.number < trial.number)
            if trial.params not in earlier:
                return trial.number, claim, None
            trial.set_user_attr(_REPEAT, True)
            self.study.tell(trial, state=TrialState.FAIL)
            claim.release()

    def _claim(self, number: int) -> FileLock:
        claim = FileLock(self.folder / f".{number}.lock", timeout=0)
        claim.acquire()
        (self.folder / f".{number}").touch()
        return claim

    def _carry_out(self, number: int, judge: Judge | None) -> None:
        from optuna.trial import TrialState

        settings, name = _settings(self.study.get_trials()[number]), self.run_name(number)
        self.progress.tell(f"Trial {name}: {' '.join(f'{k}={v}' for k, v in settings.items())}")
        if (RUNS / name / "run.json").exists():
            run = Run(RUNS / name)
            if run.record.status != "diverged":
                resume(run, {}, self.options, self.progress)
        else:
            request = replace(self.plan.request_for(settings), name=name, sweep=self.name)
            try:
                new = NewRun(request, self.options, self._texts, self.progress, judge)
            except UserError as refusal:  # such as a model too large for memory
                self.progress.tell(f"Trial {name} is refused: {refusal}")
                self.study.tell(number, state=TrialState.FAIL)
                return
            run = new.train()
        metrics, status = run.record.metrics, run.record.status
        if status == "pruned":
            self.study.tell(number, state=TrialState.PRUNED)
            return
        if "valid/bpb_lossy" in metrics:
            self.study.set_user_attr("metric", "valid/bpb_lossy")
        bpb = metrics.get("valid/bpb", metrics.get("valid/bpb_lossy"))
        self.study.tell(number, math.inf if status == "diverged" else bpb)


def _settings(trial: Any) -> dict[str, Any]:
    return {**trial.system_attrs.get("fixed_params", {}), **trial.params}


def _judge_of(trial: Any) -> Judge:
    def is_hopeless(share_done: float, bpb: float) -> bool:
        trial.report(bpb, round(100 * share_done))
        return bool(trial.should_prune())

    return is_hopeless
