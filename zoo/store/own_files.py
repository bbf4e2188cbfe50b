"""Which files in a run's folder are the run's. A user may keep others beside them."""

import contextlib
import re
from pathlib import Path

from data_prep.folders import files_in
from zoo.store.signature import is_signed

# How these files of a run begin. Their names alone are common in other programs' runs/ folders.
_BEGINNINGS = {
    "run.json": rb'\{\s*"format": \d+,\s*"id": "',
    "journal.jsonl": rb'\{"step": \d+, "tokens": ',
    "tokenizer.json": rb'\{"kind": "',
    "held_out.npz": rb"PK.{28}(valid|test)\.npy",
}
_LOCKS = (".lock", ".sync.lock")
_REPLACED_WHOLE = r"(run|mlflow)\.json|(journal|system)\.jsonl|(weights|held_out|valid_blocks)\.npz"
_OF_TRAINING = re.compile(
    rf"{_REPLACED_WHOLE}|tokenizer\.(json|model)|recipe\.py|initial_weights\.npz"
    r"|checkpoints/(\d{12}\.npz|damaged)|snapshots/(\d+\.npz|\.\d+\.npz\.\d+\.partial)"
    rf"|(\.({_REPLACED_WHOLE})|checkpoints/\.\d{{12}}\.npz)\.\d+\.partial"  # if it was killed
)


def holds_a_run(folder: Path) -> bool:
    """Whether a run was made in `folder`, even if its record is damaged or gone."""
    return sum(_begins_as_ours(folder / name) for name in _BEGINNINGS) >= 2


def own_files(folder: Path) -> list[str]:
    """The files of the run in `folder`, ending with those by which `holds_a_run` knows it."""
    if not holds_a_run(folder):  # a record that was copied here vouches for nothing else
        return [name for name in ("run.json", *_LOCKS) if (folder / name).is_file()]
    names = [*filter(_OF_TRAINING.fullmatch, files_in(folder)), *added_by_use(folder)]
    return sorted(names, key=lambda name: (name != "run.json", name in _BEGINNINGS))


def added_by_use(folder: Path) -> list[str]:
    """What scoring and inspecting have left in the folder of a run or an export."""
    return [
        name
        for name in files_in(folder)
        if name in ("evaluations.jsonl", *_LOCKS)
        or (name.startswith("reports/") and is_signed(folder / name))
    ]


def creation_time(folder: Path) -> float:
    """When a run that does not open was made, as nearly as its files tell."""
    if stated := re.search(rb'"created": (\d+\.?\d*),', _head(folder / "run.json")):
        return float(stated[1])
    return min(path.stat().st_mtime for name in _BEGINNINGS if (path := folder / name).exists())


def _begins_as_ours(path: Path) -> bool:
    return bool(re.match(_BEGINNINGS[path.name], _head(path), re.DOTALL))


def _head(path: Path) -> bytes:
    with contextlib.suppress(OSError), path.open("rb") as file:
        return file.read(200)
    return b""
