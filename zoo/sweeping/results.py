"""What a sweep found: each setting's mean and spread over seeds, the best, and a plot."""

import json
import math
import statistics
from typing import Any

from zoo.insight import comparison, plots
from zoo.store.files import replacing, write_json
from zoo.store.run import RUNS, Run
from zoo.sweeping.worker import Worker

_MOST_CURVES = 10
_CEILING = 12  # bits per byte; 8 is no better than chance


def conclude(worker: Worker) -> dict[str, Any]:
    """Write summary.json and sweep.png in the sweep's folder, and return the summary."""
    with worker.turn:
        trials = worker.trials()
        groups: dict[str, list[Any]] = {}
        for trial in (t for t in trials if t.state.name != "WAITING"):
            settings = {key: value for key, value in trial.params.items() if key != "seed"}
            groups.setdefault(json.dumps(settings), []).append(trial)
        results = [_result(worker, json.loads(key), group) for key, group in groups.items()]
        scored = [result for result in results if result["mean"] is not None]
        summary = {
            "name": worker.name,
            "metric": worker.study.user_attrs.get("metric", "valid/bpb"),
            "complete": sum(trial.state.is_finished() for trial in trials) >= worker.plan.size,
            "best": min(scored, key=lambda result: result["mean"], default=None),
            "results": results,
        }
        write_json(worker.folder / "summary.json", summary)
        with replacing(worker.folder / "sweep.png") as file:
            file.write(_plot(worker, results))
    return summary


def describe(settings: dict[str, Any]) -> str:
    return (
        " ".join(
            f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={value}"
            for key, value in settings.items()
        )
        or "as given"
    )


def _result(worker: Worker, settings: dict[str, Any], trials: list[Any]) -> dict[str, Any]:
    outcomes = [_outcome(trial) for trial in trials]
    # A setting that diverges under one seed in three has no honest mean.
    values = (
        [] if "diverged" in outcomes else [t.value for t in trials if _outcome(t) == "finished"]
    )
    return {
        "settings": settings,
        "mean": statistics.fmean(values) if values else None,
        "spread": statistics.stdev(values) if len(values) > 1 else None,
        "runs": {worker.run_name(t.number): o for t, o in zip(trials, outcomes, strict=True)},
    }


def _outcome(trial: Any) -> str:
    if trial.state.name == "COMPLETE":
        return "finished" if math.isfinite(trial.value) else "diverged"
    return {"PRUNED": "pruned", "FAIL": "refused"}.get(trial.state.name, "running")


def _plot(worker: Worker, results: list[dict[str, Any]]) -> bytes:
    if worker.plan.search_trials:
        results = sorted(results, key=lambda result: result["mean"] or math.inf)
    names = [
        describe({k.rpartition(".")[2]: v for k, v in result["settings"].items()})
        for result in results
    ]
    curves = {}
    for name, result in zip(names[:_MOST_CURVES], results, strict=False):
        folder = RUNS / next(iter(result["runs"]))  # the first seed's, if it was trained here
        if (folder / "run.json").exists():
            curves[name] = comparison.curves([Run(folder)], [name])
    # Runs too short for several checks have only a training curve to show.
    checks = (len(x) for panels in curves.values() for x, _ in panels[0].curves.values())
    which = int(max(checks, default=0) < 3)
    with plots.canvas(2, names) as (figure, (left, right), shown):
        for row, (name, result) in enumerate(zip(names, results, strict=True)):
            colour = f"C{row}" if row < _MOST_CURVES else "grey"
            if result["mean"] is None:
                ending = ", ".join(sorted(set(result["runs"].values()) - {"finished"}))
                left.text(0.98, row, ending, ha="right", transform=left.get_yaxis_transform())
            else:
                spread = result["spread"]
                left.errorbar(result["mean"], row, xerr=spread, fmt="o", capsize=3, color=colour)
            for x, y in curves[name][which].curves.values() if name in curves else []:
                right.plot([tokens / 1e6 for tokens in x], y, marker=".", color=colour)
        left.set_yticks(range(len(names)), [shown[name] for name in names])
        left.set(xlabel="best validation bits per byte", ylim=(len(names) - 0.5, -0.5))
        left.locator_params(axis="x", nbins=4)
        right.set(
            xlabel="millions of tokens seen",
            ylabel=f"{('validation', 'training')[which]} bits per byte",
        )
        low, high = right.get_ylim()
        if high > _CEILING > low:  # a curve that blows up would flatten the rest
            right.set_ylim(0, _CEILING)
        figure.set_figheight(max(figure.get_figheight(), min(0.25 * len(names), 40)))
        return plots.rendered(figure, "png")
