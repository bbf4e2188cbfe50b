"""What earlier releases stored, as this one reads it. Nothing is rewritten on the disk.

Their rules for reading text are the switches in `data_prep/rules.py`.
"""

import json
from pathlib import Path
from typing import Any

from data_prep import cache
from zoo.settings import Recipe

_FIRST_RECIPES = Path(__file__).with_name("format_1_recipes.json")


def upgraded_record(stored: dict[str, Any]) -> dict[str, Any]:
    """run.json, with what it lacks set to what that run did."""
    settings = stored["settings"] | {"data.repeats": stored["settings"].get("data.repeats", "keep")}
    if settings.get("data.text"):  # the recipe's corpus was stored even where text took its place
        settings["data.corpus"] = None
    overrides = stored.get("overrides", {}).items()
    return stored | {
        "settings": settings,
        "overrides": {
            key: value for key, value in overrides if (key, value) != ("data.corpus", None)
        },
        "reading": {"version": 1, **stored["reading"]},
    }


def stand_in_code_digest(script: Path, run_id: str) -> str:
    """For a user's class from before code had digests. With no script, it is like no other."""
    return (cache.file_digest(script) if script.exists() else run_id)[:12]


def first_recipe(name: str) -> Recipe | None:
    """A built-in recipe as it stood when sweeps had no ids, if it has changed since."""
    settings = json.loads(_FIRST_RECIPES.read_bytes()).get(name)
    return Recipe.from_flat(settings.pop("family"), settings | {"seed": 0}) if settings else None


def is_sweep_without_id(folder: Path) -> bool:
    """Such a sweep marked each trial that it began with an empty file."""
    return any(not mark.suffix and not mark.stat().st_size for mark in folder.glob(".[0-9]*"))


def trials_of_summary(summary: dict[str, Any]) -> list[dict[str, Any]]:
    """Where a sweep's summary.json lists no trials, each has its row's settings and mean."""
    if "trials" in summary:
        return list(summary["trials"])
    return [
        {
            "run": name,
            "settings": row["settings"] | ({"seed": seed} if len(row["runs"]) > 1 else {}),
            "status": status,
            "score": row["mean"] if len(row["runs"]) == 1 else None,
            "group": row.get("group") and row["group"].split("-"),
        }
        for row in summary["results"]
        for seed, (name, status) in enumerate(row["runs"].items())
    ]
