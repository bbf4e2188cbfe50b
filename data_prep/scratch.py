"""Temporary folders that a later command clears away if their process was killed."""

import contextlib
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

_PREFIX = ".zoo-scratch-"


@contextlib.contextmanager
def scratch_in(parent: Path) -> Iterator[Path]:
    """A new hidden folder in `parent`. It is deleted at the end, unless it has been renamed."""
    parent.mkdir(parents=True, exist_ok=True)
    clear_abandoned(parent)
    folder = parent.absolute() / f"{_PREFIX}{uuid.uuid4().hex}"
    try:
        with _lock(folder):  # the system lets go of it when the process ends
            try:
                folder.mkdir()
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)
    finally:
        _remove_lock(folder)


def scratch_folders(parent: Path) -> list[Path]:
    return [path for path in parent.glob(_PREFIX + "[0-9a-f]" * 32) if not path.is_symlink()]


def clear_abandoned(parent: Path) -> None:
    for folder in scratch_folders(parent):
        with contextlib.suppress(OSError):  # its process is alive, or it is another user's
            with _lock(folder):
                shutil.rmtree(folder)
            _remove_lock(folder)


def _lock(folder: Path) -> FileLock:
    return FileLock(f"{folder}.lock", timeout=0, thread_local=False)


def _remove_lock(folder: Path) -> None:
    with contextlib.suppress(OSError):
        Path(f"{folder}.lock").unlink()
