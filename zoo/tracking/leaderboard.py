"""The saved view that shows an experiment as a leaderboard, and its charts as curves.

The format is internal to MLflow's UI, so tests/tracking/test_browser.py opens it.
"""

import json
import time
from typing import Any

from zoo.tracking.connection import Client
from zoo.tracking.searches import LEADERBOARD_TAG, every, our_experiments

_OURS = "zoo"  # the UI drops this key when a user saves over the view
_NAME_COLUMN = "attributes.`Run Name`"
_SCORES = ("bpb", "bpb_lossy")  # runs are sorted by the first that any of them has
_CHANGES_COLUMN = "tags.`zoo.overrides`"
_DOUBTS_COLUMN = "tags.`zoo.doubts`"  # which the UI shows only if some run has the tag
_LEFT_OUT_COLUMN = "tags.`zoo.left_out_bytes`"  # likewise
_OUTCOME_COLUMN = "tags.`zoo.outcome`"  # likewise
_DEFAULTS: dict[str, Any] = {
    "startTime": "ALL",
    "lifecycleFilter": "Active",
    "modelVersionFilter": "All Runs",
    "hideEmptyCharts": True,
    "runsHiddenMode": "FIRST_10_RUNS",
    "datasetsFilter": [],
    "runsPinned": [],
    "runsHidden": [],
    "runsExpanded": {},
    "runsVisibilityMap": {},
    "groupsExpanded": {},
}


def save_leaderboard(client: Client, experiment: Any, coming: str | None = None) -> None:
    """Make the view, or bring ours up to date. One that the user has saved over is left.

    `coming` is the score of a run that is being sent, which may not have it yet.
    """
    saved = experiment.tags.get(LEADERBOARD_TAG)
    scores = [one for one in _SCORES if one == coming or _has_score(client, experiment, one)]
    state = _state(scores or [_SCORES[0]])
    if saved:
        old = _state_if_ours(saved)
        if old is None or old == state:
            return
    view = {"name": "Leaderboard", "createdAt": int(time.time() * 1000), "state": json.dumps(state)}
    view |= _DEFAULTS | state  # older UIs read the state from the top level, and need all of it
    client.set_experiment_tag(experiment.experiment_id, LEADERBOARD_TAG, json.dumps(view))


def leaderboards(client: Client) -> list[Any]:
    """The experiments that have a leaderboard, beginning with that of the newest run."""
    ours = [e for e in our_experiments(client, deleted_too=False) if LEADERBOARD_TAG in e.tags]
    if not ours:
        return []
    ids = [experiment.experiment_id for experiment in ours]
    newest = next(every(client.search_runs, ids, max_results=1), None)
    first_id = newest.info.experiment_id if newest else None
    return sorted(ours, key=lambda experiment: experiment.experiment_id != first_id)


def _has_score(client: Client, experiment: Any, score: str) -> bool:
    condition = f"metrics.`valid/{score}` >= 0"
    return bool(client.search_runs([experiment.experiment_id], condition, max_results=1))


def _state_if_ours(saved: str) -> dict[str, Any] | None:
    """The state in a saved view, or None if the user has saved over it."""
    try:
        state = dict(json.loads(json.loads(saved)["state"]))
    except (KeyError, TypeError, ValueError):
        return None
    is_unmarked_ours = state.keys() == {"selectedColumns", "orderByKey", "orderByAsc"}
    return state if _OURS in state or is_unmarked_ours else None


def _state(scores: list[str]) -> dict[str, Any]:
    """The view's columns, order and charts, for an experiment whose runs have these scores."""
    metrics = [f"valid/{scores[0]}", "valid/perplexity", f"test/{scores[0]}", "test/perplexity"]
    (other,) = {*_SCORES} - {scores[0]}  # the UI shows no column that every run lacks
    metrics += [f"valid/{other}", f"test/{other}"]
    columns = [f"metrics.`{metric}`" for metric in metrics]
    if "bpb_lossy" in scores:  # such scores compare only within a group
        columns += ["tags.`zoo.group`", "metrics.`valid/unknown_rate`"]
    columns += ["tags.`zoo.still_improving`", "tags.`zoo.status`"]
    columns += ["metrics.`zoo/parameters`", "metrics.`zoo/megabytes`", "metrics.`zoo/minutes`"]
    charts = []
    for score in scores:
        charts += [("LINE", f"valid/latest_{score}"), ("BAR", f"valid/{score}")]
    charts += [("LINE", "train/loss")]
    beside_score = {  # each column's width in pixels
        _DOUBTS_COLUMN: 270,
        _OUTCOME_COLUMN: 130,
        _LEFT_OUT_COLUMN: 140,
        _CHANGES_COLUMN: 320,
    }
    return {
        _OURS: True,
        "searchFilter": "tags.`zoo.status` != ''",  # a sweep's parent has none, and no rank
        "selectedColumns": [*beside_score, *columns],
        "orderByKey": columns[0],
        "orderByAsc": True,
        "columnOrder": [_NAME_COLUMN, columns[0], *beside_score, *columns[1:]],
        "columnWidths": {_NAME_COLUMN: 270, **beside_score},
        "isAccordionReordered": True,  # or the UI sorts the sections by name
        "compareRunSections": [
            {"uuid": name, "name": name, "display": True, "isReordered": True}
            for name in ("valid", "train")
        ],
        "compareRunCharts": [_chart(kind, metric) for kind, metric in charts],
    }


def _chart(kind: str, metric: str) -> dict[str, Any]:
    section = metric.partition("/")[0]
    chart = {"uuid": metric, "type": kind, "metricKey": metric, "metricSectionId": section}
    return chart | {"xAxisKey": "step", "scaleType": "linear", "lineSmoothness": 0}
