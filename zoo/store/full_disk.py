"""Advice for a full disk, which names the folders of zoo that take up room on it."""

import contextlib
import errno
import os
import shutil
import tempfile
from pathlib import Path

from data_prep import cache, folders
from zoo.store.run import RUNS
from zoo.terminal.formatting import megabytes

_MLFLOW_ADVICE = "`mlflow gc` clears away deleted runs"


def is_full_disk(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


def full_disk_advice(error: OSError) -> str:
    """Say which disk is full, and how to shrink the largest folder that zoo has on it.

    The cache, the working folder and temporary files may each be on another disk.
    """
    written = error.filename2 or error.filename  # a copy names its source first
    if isinstance(written, str | os.PathLike):
        full = _nearest_folder(Path(written))
    else:  # a write to an open file names none
        places = (Path(), cache.cache_root(), Path(tempfile.gettempdir()))
        full = min(map(_nearest_folder, places), key=lambda place: shutil.disk_usage(place).free)
    ways_out = {
        cache.cache_root(): "`zoo cache --clear` empties it, and ZOO_CACHE_DIR moves it",
        RUNS.absolute(): "`zoo rm RUN` deletes a run",
        Path("mlruns").absolute(): _MLFLOW_ADVICE,
        Path("mlartifacts").absolute(): _MLFLOW_ADVICE,
    }
    on_that_disk = [one for one in ways_out if one.is_dir() and _disk_of(one) == _disk_of(full)]
    sizes = {folder: _bytes_in(folder) for folder in on_that_disk}
    advice = f"free some space on the disk of {full}"
    if any(sizes.values()):
        largest = max(sizes, key=sizes.__getitem__)
        size = megabytes(sizes[largest])
        advice += f", where zoo's largest folder is {largest} ({size}; {ways_out[largest]})"
    return advice


def _nearest_folder(path: Path) -> Path:
    path = path.absolute()
    return next(folder for folder in (path, *path.parents) if os.path.isdir(folder))


def _disk_of(folder: Path) -> int:
    return folder.stat().st_dev


def _bytes_in(folder: Path) -> int:
    total = 0
    for name in folders.files_in(folder):
        with contextlib.suppress(OSError):  # another process has just moved it
            total += (folder / name).stat().st_size
    return total
