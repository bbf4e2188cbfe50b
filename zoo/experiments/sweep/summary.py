"""What a sweep found: each setting's mean and spread over seeds, and the best."""

import json
import math
import statistics
from dataclasses import replace
from typing import Any

from data_prep import cache
from zoo.comparison.comparability import (
    Group,
    deciding_group,
    doubt_cautions,
    doubts,
    group_cautions,
)
from zoo.experiments.sweep.plot import draw
from zoo.experiments.sweep.study import Sweep, Trial
from zoo.store.files import replacing, write_json


def write_summary(sweep: Sweep) -> dict[str, Any]:
    """Write summary.json and sweep.png in the sweep's folder, and return the summary."""
    with sweep.lock:
        trials = _with_groups([trial for trial in sweep.trials() if trial.state != "WAITING"])
        alike: dict[str, list[Trial]] = {}
        for trial in trials:
            settings = {key: value for key, value in trial.settings.items() if key != "seed"}
            alike.setdefault(json.dumps(settings), []).append(trial)
        results = [_result(json.loads(key), seeds) for key, seeds in alike.items()]
        records = {run.name: run.record for run in sweep.runs()}
        for result in results:
            own = [records[name] for name in result["runs"] if name in records]
            result["doubts"] = [*dict.fromkeys(d for r in own for d in doubts(r, records.values()))]
            result["left_out_bytes"] = max((r.left_out.bytes for r in own if r.left_out), default=0)
        groups = [trial.group for trial in trials if trial.group]
        deciding = deciding_group(groups)
        rivals = [r for r in results if r["mean"] is not None and r["group"] == str(deciding)]
        summary = {
            "name": sweep.name,
            "id": sweep.id,
            "metric": "valid/" + min((group.metric for group in groups), default="bpb"),
            "complete": sum(trial.state != "RUNNING" for trial in trials) >= sweep.plan.size,
            "best": min(rivals, key=lambda result: result["mean"], default=None),
            "cautions": [*group_cautions(groups), *doubt_cautions(records)],
            "results": results,
        }
        write_json(sweep.folder / "summary.json", summary)
        if results:
            picture = draw(ranked(results), results, sweep)
            with replacing(sweep.folder / "sweep.png") as file:
                file.write(picture)
    return summary


def ranked(results: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Group by group with the lossy ones last, and best first within each."""
    groups = list(dict.fromkeys(result["group"] for result in results))

    def rank(result: dict[str, Any]) -> tuple[bool, bool, int, float]:
        mean = math.inf if result["mean"] is None else result["mean"]
        return result["group"] is None, result["lossy"], groups.index(result["group"]), mean

    return sorted(results, key=rank)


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


def _result(settings: dict[str, Any], trials: list[Trial]) -> dict[str, Any]:
    outcomes = {trial.run_name: _outcome(trial) for trial in trials}
    groups = {trial.group for trial in trials if trial.group}
    group = groups.pop() if len(groups) == 1 else None
    # A search may draw the same settings again, and that says nothing of their spread.
    by_seed = {t.settings.get("seed"): t.score or 0 for t in trials if _outcome(t) == "finished"}
    # A setting that diverges under one seed in three has no honest mean.
    scores = list(by_seed.values()) if group and "diverged" not in outcomes.values() else []
    return {
        "settings": settings,
        "mean": statistics.fmean(scores) if scores else None,
        "spread": statistics.stdev(scores) if len(scores) > 1 else None,
        "group": str(group) if group else None,
        "lossy": bool(group and group.lossy_vocabulary),
        "runs": outcomes,
    }


def _outcome(trial: Trial) -> str:
    if trial.is_removed:
        return "removed"
    if trial.state == "COMPLETE":
        return "diverged" if trial.score == math.inf else "finished"
    return {"PRUNED": "pruned", "FAIL": "refused"}.get(trial.state, "running")
