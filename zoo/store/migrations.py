"""Reading what earlier releases stored. Nothing is rewritten on the disk.

Their rules for reading text are the switches in `data_prep/rules.py`.
"""

import json
import os
import re
from pathlib import Path
from typing import Any

from data_prep import cache
from data_prep.folders import files_in
from data_prep.manifest import Manifest
from data_prep.reading import Reading
from zoo.settings import Recipe
from zoo.settings.model import CUSTOM
from zoo.store.files import read_head, read_json

_FIRST_RECIPES = Path(__file__).with_name("format_1_recipes.json")

# How these files of a run begin. Their names alone are common in other programs' runs/ folders.
_BEGINNINGS = {
    "run.json": rb'\{\s*"format": \d+,\s*"id": "',
    "journal.jsonl": rb'\{"step": \d+, "tokens": ',
    "tokenizer.json": rb'\{"kind": "',
    "held_out.npz": rb"PK.{28}(valid|test)\.npy",
}
_OTHER_RUN_FILES = ("recipe.py", "initial_weights.npz", "tokenizer.model", "words.txt.gz")
# The first exports listed no files. These are what each format had, and the form of their card.
_EXPORT_FILES = {
    "savedmodel": "saved_model.pb fingerprint.pb variables/variables.index "
    "variables/variables.data-00000-of-00001",
    "keras": "model.keras",
    "onnx": "model.onnx",
    "embeddings": "vectors.tsv tokens.tsv embeddings.txt",
}
_FIRST_CARD = re.compile(
    rb"# .*\n\nA language model .* holds every setting\.\n\n(\|.*\n)+\n"
    rb"Run this in the export's folder:\n\n```python\n[^`]*```\n"
)
_CACHE_ENTRY_FILE = re.compile(
    r"(train|valid|test)\.(txt|bin|kept)|(text|tokens|remarks)\.json|tokenizer\.(json|model)"
    r"|python-reference\.txt|in-memory\.(txt|jsonl)|model\.onnx|trie\.npz"
)


def upgraded_record(stored: dict[str, Any]) -> dict[str, Any]:
    """The content of a run.json, with each key that it lacks set to what that run did."""
    settings = stored["settings"] | {"data.repeats": stored["settings"].get("data.repeats", "keep")}
    if settings.get("data.text"):  # the recipe's corpus was stored even where text took its place
        settings["data.corpus"] = None
    if stored["family"] == "mixture":
        settings.setdefault("model.context_steps", 0)
    overrides = {
        key: value
        for key, value in stored.get("overrides", {}).items()
        if (key, value) != ("data.corpus", None)
    }
    reading = {"version": 1, **stored["reading"]}
    return stored | {"settings": settings, "overrides": overrides, "reading": reading}


def stand_in_code_digest(script: Path, run_id: str) -> str:
    """A digest for a user's class, in a run from before code had digests.

    It is that of the run's script. With no script it is the run's id, which matches no other.
    """
    return (cache.file_digest(script) if script.exists() else run_id)[:12]


def first_recipe(name: str) -> Recipe | None:
    """A built-in recipe as it stood when sweeps had no ids, if it has changed since."""
    settings = json.loads(_FIRST_RECIPES.read_bytes()).get(name)
    if not settings:
        return None
    family = settings.pop("family")
    return Recipe.from_flat(family, settings | {"seed": 0})


def is_sweep_without_id(folder: Path) -> bool:
    """Whether a sweep is from before ids, when an empty file marked each trial that had begun."""
    return any(not mark.suffix and not mark.stat().st_size for mark in folder.glob(".[0-9]*"))


def trials_of_summary(summary: dict[str, Any]) -> list[dict[str, Any]]:
    """The trials in a sweep's summary.json. An old one lists none, so they come from its rows."""
    if "trials" in summary:
        return list(summary["trials"])
    trials = []
    for row in summary["results"]:
        has_several_seeds = len(row["runs"]) > 1
        for seed, (name, status) in enumerate(row["runs"].items()):
            settings = dict(row["settings"])
            if has_several_seeds:
                settings["seed"] = seed
            group = row.get("group")
            if group:
                group = group.split("-")
            trials.append(
                {
                    "run": name,
                    "settings": settings,
                    "status": status,
                    "score": None if has_several_seeds else row["mean"],
                    "group": group,
                }
            )
    return trials


def may_have_a_record_as_header(reading: Reading, text_choices: list[str]) -> bool:
    """Whether an earlier release may have taken a table's first record for its header.

    The first release always took the first row. Later ones left a remark if that was doubtful.
    """
    remark = "the first row reads like the others"
    return reading.version == 1 or any(remark in choice for choice in text_choices)


def implied_manifest(folder: Path) -> Manifest | None:
    """The manifest that a folder's files imply, or None if they do not look like ours.

    This is for a folder from before there were manifests, or one that has lost its own.
    """
    has_a_runs_files = sum(_begins_as_ours(folder / name) for name in _BEGINNINGS) >= 2
    if os.path.exists(folder / "export.json") and not (folder / "held_out.npz").exists():
        files = _listed_in_export(folder) or _usual_in_export(folder)
        return Manifest("export", files) if files or has_a_runs_files else None
    if has_a_runs_files:
        return Manifest("run", dict.fromkeys([*_OTHER_RUN_FILES, *_BEGINNINGS]))
    is_in_sweeps = folder.absolute().parent.name == "sweeps"
    if is_in_sweeps and (os.path.exists(folder / ".lock") or is_sweep_without_id(folder)):
        return Manifest("sweep")
    if "zoo_probe_format" in read_json(folder / "probe.json"):
        return Manifest("probe")
    if cache.has_entry_lock(folder):
        usual = filter(_CACHE_ENTRY_FILE.fullmatch, files_in(folder))
        return Manifest("cache", dict.fromkeys(usual))
    return None


def _begins_as_ours(path: Path) -> bool:
    return bool(re.match(_BEGINNINGS[path.name], read_head(path), re.DOTALL))


def _listed_in_export(folder: Path) -> dict[str, str | None]:
    """The files that an old export lists in its export.json, with their checksums."""
    stated = read_json(folder / "export.json")
    files = stated.get("files")
    if "run" in stated and isinstance(files, dict) and {"run.json", "weights.npz"} <= files.keys():
        return files | {"export.json": None}
    return {}


def _usual_in_export(folder: Path) -> dict[str, str | None]:
    """The files that one of the first exports must have had, which listed none."""
    stated = read_json(folder / "export.json")
    record = read_json(folder / "run.json")
    if stated.keys() != {"format", "run"} or not _begins_as_ours(folder / "run.json"):
        return {}
    try:
        names = ["weights.npz", "tokenizer.json", *_EXPORT_FILES[stated["format"]].split()]
        if record["tokenizer_kind"] not in ("word", "char", "byte"):
            names.append("tokenizer.model")
        if record["family"].startswith(CUSTOM):
            names.append("recipe.py")
        card = folder / "README.md"
        if card.is_file() and _FIRST_CARD.fullmatch(card.read_bytes()):
            names.append(card.name)
    except (AttributeError, KeyError, OSError, TypeError):
        return {}
    return dict.fromkeys([*names, "run.json", "export.json"])
