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
        begun = [trial for trial in sweep.trials() if trial.state != "WAITING"]
        runs = sweep.runs()
        trials = []
        for trial in _with_groups(begun):
            status = _STATUSES.get(trial.state, "running")
            if trial.score == math.inf:
                status = "diverged"
            score = trial.score if status == "finished" else None
            run = RunScore(trial.run_name, status, score, trial.group)
            if found := sweep.run_of(trial, runs):
                run = _current_score(run, found)
            elif trial.is_removed:
                run = RunScore(trial.run_name, "removed", None, None)
            trials.append(ScoredTrial(trial.number, trial.settings, run))
        is_complete = sum(trial.state != "RUNNING" for trial in begun) >= sweep.plan.size
        return cls(sweep.name, sweep.id, bool(sweep.plan.search_trials), is_complete, trials)

    @classmethod
    def read(cls, name: str, sweep_id: str | None) -> Self | None:
        """Read the stored summary, or return None if the folder holds none of that very sweep."""
        stored = read_json(SWEEPS / name / "summary.json")
        if "results" not in stored or stored.get("id") != sweep_id:
            return None
        trials = []
        for one in trials_of_summary(stored):
            group = Group(*one["group"]) if one["group"] else None
            run = RunScore(one["run"], one["status"], one["score"], group)
            trials.append(ScoredTrial(one.get("number"), one["settings"], run))
        return cls(name, sweep_id, stored.get("search", False), stored["complete"], trials)

    def refreshed(self, number: int | None, name: str) -> Self:
        """A copy with the present scores of the runs in this folder.

        The trial with that `number` or `name` is marked as removed if its run is gone.
        """
        runs = runs_of(self.name, self.id)
        trials = []
        for trial in self.trials:
            same = (run for run in runs if _is_trial(trial, run.record.trial, run.name))
            if found := next(same, None):
                trial = trial._replace(run=_current_score(trial.run, found))
            elif _is_trial(trial, number, name):
                trial = trial._replace(run=RunScore(name, "removed", None, None))
            trials.append(trial)
        return replace(self, trials=trials)

    @property
    def folder(self) -> Path:
        return SWEEPS / self.name

    @cached_property
    def rows(self) -> dict[Contender, dict[str, Any]]:
        """The settings of each row of the ranking, in the order tried. Seeds share a row."""
        alike: dict[str, dict[object, RunScore]] = {}
        for trial in self.trials:
            settings = {key: value for key, value in trial.settings.items() if key != "seed"}
            seeds = alike.setdefault(json.dumps(settings), {})
            seed = trial.settings.get("seed")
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
            "group": str(row.group) if row.group else None,
            "lossy": bool(row.group and row.group.lossy_vocabulary),
            "left_out_bytes": max(left_out, default=0),
            "doubts": row.doubts,
            "runs": {run.name: run.status for run in row.runs},
        }

    def as_json(self) -> dict[str, Any]:
        winner = self.ranking.winner
        groups = [trial.run.group for trial in self.trials if trial.run.group]
        return {
            "name": self.name,
            "id": self.id,
            "metric": "valid/" + min((group.metric for group in groups), default="bpb"),
            "complete": self.is_complete,
            "search": self.is_search,
            "best": self.result(winner) if winner else None,
            "cautions": self.ranking.cautions(),
            "results": [*map(self.result, self.rows)],
            "trials": [
                {
                    "number": number,
                    "settings": settings,
                    "run": run.name,
                    "status": run.status,
                    "score": run.score,
                    "group": run.group,
                }
                for number, settings, run in self.trials
            ],
        }

    def write(self) -> None:
        write_json(self.folder / "summary.json", self.as_json())
        if self.rows:
            # A search is drawn best first, and a grid in the order of its values.
            rows = self.ranking.best_first if self.is_search else [*self.rows]
            labels = {row: _short_label(self.rows[row]) for row in rows}
            picture = sweep_plot(self.ranking, labels)
            with replacing(self.folder / "sweep.png") as file:
                file.write(picture)


def _short_label(settings: dict[str, Any]) -> str:
    """Describe the settings without their sections, such as "layers=2" for "model.layers"."""
    return describe({key.rpartition(".")[2]: value for key, value in settings.items()})


def _is_trial(trial: ScoredTrial, number: int | None, run_name: str) -> bool:
    """Whether the trial has that number or, where a number is missing, a run of that name."""
    if number is None or trial.number is None:
        return trial.run.name == run_name
    return trial.number == number


def _current_score(known: RunScore, run: Run) -> RunScore:
    now = RunScore.of(run.results())
    if now.status in ENDED:
        return now
    return now._replace(status="refused" if known.status == "refused" else "running")


def _with_groups(trials: list[Trial]) -> list[Trial]:
    """Give each finished trial a group, which says whose scores it compares with.

    The first sweeps stored no groups, and a run that is in another folder cannot be asked. Such a
    trial is known to compare only with those that have its text and tokenizer settings.
    """

    def text_settings(trial: Trial) -> str:
        keys = sorted(key for key in trial.settings if key.startswith(("data.", "tokenizer.")))
        return " ".join(f"{key}={trial.settings[key]}" for key in keys)

    known = {text_settings(trial): trial.group for trial in trials if trial.group}

    def with_group(trial: Trial) -> Trial:
        if trial.state != "COMPLETE" or trial.group or trial.is_removed:
            return trial
        key = text_settings(trial)
        return replace(trial, group=known.get(key, Group(cache.key_of(key))))

    return [with_group(trial) for trial in trials]
