"""What the built-in recipes reached when they were run in full."""

import json
from typing import Any

from zoo.settings.recipe import Target
from zoo.settings.scripts import recipes_folder

NOT_YET = "not yet reproduced"


def recorded_results() -> dict[str, dict[str, Any]]:
    """Each recipe's result, from the file that benchmarks/results.py fills from real runs."""
    rows = json.loads((recipes_folder() / "results.json").read_bytes())
    return {row["recipe"]: row for row in rows if row["in_full"]}


def figure_and_verdict(target: Target, result: dict[str, Any] | None) -> tuple[str, str]:
    """Our figure, or its range over the machines or seeds tried, and the recorded run's verdict."""
    if result is None:
        can_be_reproduced = target.published and not target.or_better
        verdict = NOT_YET if can_be_reproduced else "not yet run"
        return "", verdict
    value = result["metrics"][target.metric]
    return " to ".join(f"{v:.5g}" for v in result.get("range", [value])), target.verdict(value)
