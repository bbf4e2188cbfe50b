"""A probe's folder, which holds its results and its plot."""

import itertools
import os
from pathlib import Path
from typing import Any

from data_prep.manifest import Manifest
from zoo.store.files import read_json, write_json
from zoo.store.manifest import is_our_folder

PROBES = Path("probes")
PLOT = "accuracy.png"
_RESULTS = "probe.json"
_FORMAT = 1


def new_folder(task: str) -> Path:
    PROBES.mkdir(exist_ok=True)
    for number in itertools.count(1):
        folder = PROBES / f"{task}-{number}"
        try:
            os.mkdir(folder)
            break
        except FileExistsError:
            continue
    Manifest("probe").write(folder)
    return folder


def write_results(folder: Path, results: list[dict[str, Any]]) -> None:
    write_json(folder / _RESULTS, {"zoo_probe_format": _FORMAT, "results": results})


def read_results(folder: Path) -> list[dict[str, Any]]:
    """A probe's results, or an empty list if the folder is not one of ours."""
    if not is_our_folder("probe", folder):
        return []
    return list(read_json(folder / _RESULTS).get("results", []))


def all_probes() -> list[Path]:
    return [folder for folder in sorted(PROBES.glob("*")) if read_results(folder)]
