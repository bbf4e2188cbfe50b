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
    """Yield a new hidden folder in `parent`. It is deleted at the end, unless it was renamed."""
    parent.mkdir(parents=True, exist_ok=True)
    clear_abandoned(parent)
    folder = parent.absolute() / f"{_PREFIX}{uuid.uuid4().hex}"
    with _locked(folder):  # the system lets go of the lock when the process ends
        try:
            folder.mkdir()
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def scratch_folders(parent: Path) -> list[Path]:
    return [path for path in parent.glob(_PREFIX + "[0-9a-f]" * 32) if not path.is_symlink()]


def clear_abandoned(parent: Path) -> None:
    for folder in scratch_folders(parent):
        # Taking the lock fails if the folder's process is alive, or is another user's.
        with contextlib.suppress(OSError), _locked(folder):
            shutil.rmtree(folder)


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    lock = FileLock(f"{folder}.lock", timeout=0, thread_local=False)
    lock.acquire()
    try:
        yield
    finally:
        lock.release()
        with contextlib.suppress(OSError):
            Path(lock.lock_file).unlink()
