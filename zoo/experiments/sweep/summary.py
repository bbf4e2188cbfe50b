"""What a sweep found: its trials ranked by their settings, as summary.json and sweep.png."""

import json
import math
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

from data_prep import cache
from zoo.comparison.comparability import Group
from zoo.comparison.ranking import Contender, Ranking, RunScore
from zoo.comparison.summaries import rank_summary
from zoo.experiments.sweep.plan import describe
from zoo.experiments.sweep.study import Sweep, Trial, runs_of
from zoo.reports.sweep_plot import sweep_plot
from zoo.store.files import read_json, replacing, write_json
from zoo.store.migrations import trials_of_summary
from zoo.store.record import ENDED
from zoo.store.run import SWEEPS, Run

_STATUSES = {"COMPLETE": "finished", "PRUNED": "pruned", "FAIL": "refused"}  # by Optuna's state


class ScoredTrial(NamedTuple):
    number: int | None
    settings: dict[str, Any]
    run: RunScore


@dataclass(frozen=True)
class SweepSummary:
    name: str
    id: str | None
    is_search: bool
    is_complete: bool
    trials: list[ScoredTrial]

    @classmethod
    def of(cls, sweep: Sweep) -> Self:
        begun, runs = [trial for trial in sweep.trials() if trial.state != "WAITING"], sweep.runs()
        trials = []
        for trial in _with_groups(begun):
            status = (
                "diverged" if trial.score == math.inf else _STATUSES.get(trial.state, "running")
            )
            score = trial.score if status == "finished" else None
            run = RunScore(trial.run_name, status, score, trial.group)
            if found := sweep.run_of(trial, runs):
                run = _as_it_stands(run, found)
            elif trial.is_removed:
                run = RunScore(trial.run_name, "removed", None, None)
            trials.append(ScoredTrial(trial.number, trial.settings, run))
        is_complete = sum(trial.state != "RUNNING" for trial in begun) >= sweep.plan.size
        return cls(sweep.name, sweep.id, bool(sweep.plan.search_trials), is_complete, trials)

    @classmethod
    def read(cls, name: str, sweep_id: str | None) -> Self | None:
        """None if the folder holds no summary of that very sweep."""
        stored = read_json(SWEEPS / name / "summary.json")
        if "results" not in stored or stored.get("id") != sweep_id:
            return None
        trials = []
        for one in trials_of_summary(stored):
            group = Group(*one["group"]) if one["group"] else None
            run = RunScore(one["run"], one["status"], one["score"], group)
            trials.append(ScoredTrial(one.get("number"), one["settings"], run))
        return cls(name, sweep_id, stored.get("search", False), stored["complete"], trials)

    def following(self, number: int | None, name: str) -> Self:
        """With the runs here as they now stand. That one trial is removed if its run is gone."""
        runs, trials = runs_of(self.name, self.id), []
        for trial in self.trials:
            same = (run for run in runs if _is_trial(trial, run.record.trial, run.name))
            if found := next(same, None):
                trial = trial._replace(run=_as_it_stands(trial.run, found))
            elif _is_trial(trial, number, name):
                trial = trial._replace(run=RunScore(name, "removed", None, None))
            trials.append(trial)
        return replace(self, trials=trials)

    @property
    def folder(self) -> Path:
        return SWEEPS / self.name

    @cached_property
    def rows(self) -> dict[Contender, dict[str, Any]]:
        """The settings of each, in the order that they were tried."""
        alike: dict[str, dict[object, RunScore]] = {}
        for trial in self.trials:
            settings = {key: value for key, value in trial.settings.items() if key != "seed"}
            seeds, seed = alike.setdefault(json.dumps(settings), {}), trial.settings.get("seed")
            # A search may draw the same settings again, and that says nothing of their spread.
            if seed not in seeds or seeds[seed].status != "finished":
                seeds[seed] = trial.run
        rows = ((json.loads(key), [*seeds.values()]) for key, seeds in alike.items())
        return {Contender(runs, describe(settings)): settings for settings, runs in rows}

    @cached_property
    def ranking(self) -> Ranking:
        return Ranking([*self.rows])

    def result(self, row: Contender) -> dict[str, Any]:
        left_out = [run.record.left_out.bytes for run in row.results if run.record.left_out]
        return {
            "settings": self.rows[row],
            **rank_summary(row),
            "group": row.group and str(row.group),
            "lossy": bool(row.group and row.group.lossy_vocabulary),
            "left_out_bytes": max(left_out, default=0),
            "doubts": row.doubts,
            "runs": {run.name: run.status for run in row.runs},
        }

    def as_json(self) -> dict[str, Any]:
        winner, groups = self.ranking.winner, (t.run.group for t in self.trials if t.run.group)
        return {
            "name": self.name,
            "id": self.id,
            "metric": "valid/" + min((group.metric for group in groups), default="bpb"),
            "complete": self.is_complete,
            "search": self.is_search,
            "best": winner and self.result(winner),
            "cautions": self.ranking.cautions(),
            "results": [*map(self.result, self.rows)],
            "trials": [
                {"number": number, "settings": settings, "run": run.name}
                | {"status": run.status, "score": run.score, "group": run.group}
                for number, settings, run in self.trials
            ],
        }

    def write(self) -> None:
        write_json(self.folder / "summary.json", self.as_json())
        if self.rows:
            # A search is drawn best first, and a grid in the order of its values.
            rows = self.ranking.best_first if self.is_search else [*self.rows]
            short = ({k.rpartition(".")[2]: v for k, v in self.rows[row].items()} for row in rows)
            picture = sweep_plot(self.ranking, dict(zip(rows, map(describe, short), strict=True)))
            with replacing(self.folder / "sweep.png") as file:
                file.write(picture)


def _is_trial(trial: ScoredTrial, number: int | None, run_name: str) -> bool:
    return trial.run.name == run_name if None in (number, trial.number) else trial.number == number


def _as_it_stands(known: RunScore, run: Run) -> RunScore:
    now = RunScore.of(run.results())
    if now.status in ENDED:
        return now
    return now._replace(status="refused" if known.status == "refused" else "running")


def _with_groups(trials: list[Trial]) -> list[Trial]:
    """The first sweeps stored no groups, and a run that is in another folder cannot be asked.

    Such a trial is known to compare only with those that have its text and tokenizer settings.
    """

    def text_settings(trial: Trial) -> str:
        keys = sorted(key for key in trial.settings if key.startswith(("data.", "tokenizer.")))
        return " ".join(f"{key}={trial.settings[key]}" for key in keys)

    known = {text_settings(trial): trial.group for trial in trials if trial.group}
    return [
        replace(trial, group=known.get(key, Group(cache.key_of(key))))
        if trial.state == "COMPLETE" and not trial.group and not trial.is_removed
        else trial
        for trial, key in zip(trials, map(text_settings, trials), strict=True)
    ]
