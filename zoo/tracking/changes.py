"""The leaderboard's column of changes: how a run differs from the first one of its kind."""

from collections.abc import Mapping
from typing import Any

from data_prep import cache
from zoo.store.run import Run
from zoo.store.run_text import PATH_KEYS
from zoo.tracking import labels
from zoo.tracking.connection import Client
from zoo.tracking.searches import every, search

_SCRIPT = "zoo.script_digest"
_FITTED = "zoo.fitted"
_RUNS_PER_PAGE = 20


def change_tags(client: Client, run: Run, stored: Any) -> dict[str, str | None]:
    """The tags that say what sets a run apart, however that was set.

    They name the edits to its script or its model's code, the settings that it was given, and the
    run that it started from.
    """
    record = run.record
    script = cache.file_digest(run.script_path)[:12] if run.script_path.exists() else None
    if script and record.step:  # each of a script's `recipes` counts as a script of its own
        script = cache.key_of(script, record.step)[:12]
    first = None if record.auto else _first_of_its_kind(client, run, stored)
    edits = _edits(run, script, first.data.params, first.data.tags) if first else {}
    # What sets it apart comes first, so that a narrow column still shows that.
    changes = record.trial_settings | edits | record.overrides
    pairs = [f"{key}={labels.canonical(v)}" for key, v in changes.items() if key != "data.text"]
    if record.parent:
        parents = search(client, f"tags.`zoo.id` = '{record.parent}'")
        parent_name = parents[-1].info.run_name if parents else record.parent[:8]
        pairs.append(f"--from {parent_name}")
    return {
        "zoo.overrides": labels.canonical(" ".join(pairs)),
        _SCRIPT: script,
        _FITTED: " ".join(record.fitted),
    }


def _first_of_its_kind(client: Client, run: Run, stored: Any) -> Any | None:
    """The experiment's oldest run of this family or else of this script, but none of an `auto`."""
    for key, value in (("model.family", run.record.family), ("recipe", run.record.recipe)):
        if "'" in value or "\\" in value:  # MLflow's filters have no way to quote these
            continue
        alike = every(
            client.search_runs,
            [stored.info.experiment_id],
            f"params.`{key}` = '{labels.canonical(value)}' AND tags.`zoo.id` != ''",
            max_results=_RUNS_PER_PAGE,
            order_by=["attributes.start_time ASC"],
        )
        first = next((one for one in alike if labels.AUTO not in one.data.tags), None)
        if first and first.info.start_time < stored.info.start_time:
            return first
    return None


def _edits(
    run: Run, script: str | None, first_params: Mapping[str, str], first_tags: Mapping[str, str]
) -> dict[str, str]:
    """The run's parameters whose values differ from those of the first run of its kind."""
    record = run.record
    params = labels.params(record)
    keys = ["model.family", "model.code"]
    if script is None or script != first_tags.get(_SCRIPT):
        # A setting that was fitted to the text in both runs follows from an edit, and is not one.
        fitted = first_tags[_FITTED].split() if _FITTED in first_tags else record.fitted
        in_both = record.fitted.keys() & {*fitted}
        left_out = {*in_both, *record.overrides, *PATH_KEYS}
        keys += [key for key in record.settings if key not in left_out]
    in_common = [key for key in keys if key in params and key in first_params]
    return {key: params[key] for key in in_common if params[key] != first_params[key]}
