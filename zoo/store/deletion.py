"""Deleting a run, or the cache, and nothing that a user has put beside them."""

from pathlib import Path

from data_prep import cache, folders
from data_prep.scratch import clear_abandoned
from zoo.store.manifest import own_files
from zoo.store.run import RUNS, claim


def delete_run(folder: Path) -> list[str]:
    """Delete a run's own files, and return the names of whatever else is in its folder.

    If this is cut short, the run shows as damaged.
    """
    with claim(folder):
        # A run.json that was copied here does not prove that any other file is ours.
        names = own_files(folder) or ["run.json", ".sync.lock"]
        folders.remove(folder, [name for name in names if name != ".lock"])
    folders.remove(folder, [".lock"])  # Windows cannot delete it while it is held
    subfolders = [folder / name for name in ("checkpoints", "reports", "snapshots")]
    folders.remove_if_empty([*subfolders, folder])
    return sorted(path.name for path in folder.iterdir()) if folder.exists() else []


def clear_cache() -> cache.Leftovers:
    """Empty the cache, and clear away what killed commands have left in the working folder."""
    for folder in (Path(), RUNS):
        clear_abandoned(folder)
    return cache.clear(own_files)
