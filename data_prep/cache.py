"""The cache: folders that are keyed by their content, and checked for damage before each use."""

import atexit
import contextlib
import hashlib
import json
import os
import re
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from data_prep import folders
from data_prep.manifest import MANIFEST, Manifest
from data_prep.scratch import clear_abandoned, scratch_folders, scratch_in

SECTIONS = ("downloads", "texts", "tokens", "converted", "speeds", "compiled")
# Part of every key, and so of the digests that runs and sweeps store: it must not change.
_VERSION = 1
_KEY = re.compile("[0-9a-f]{24}")

# For each cache that this process has used, a scratch folder that names the entries it uses.
_leases: dict[Path, Path] = {}
_leasing = threading.Lock()


def cache_root() -> Path:
    chosen = os.environ.get("ZOO_CACHE_DIR")
    return Path(chosen).absolute() if chosen else platformdirs.user_cache_path("keras-lm-zoo")


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def key_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps([_VERSION, parts], sort_keys=True).encode()).hexdigest()[:24]


def scratch() -> contextlib.AbstractContextManager[Path]:
    """A temporary folder on the cache's disk, which is cleared later if this process is killed."""
    return scratch_in(cache_root())


def entry(section: str, key: str, fill: Callable[[Path], None]) -> Path:
    """Return the folder for `key`, which `fill` makes unless it is there and undamaged.

    A second process that wants it waits for the first. `clear` spares the folder until this process
    ends.
    """
    folder = cache_root() / section / key
    with _lock(folder):
        if not _matches_manifest(folder):
            with scratch_in(folder.parent) as draft:
                fill(draft)
                _install(draft, folder)
        _lease(folder)
    return folder


def existing(section: str, key: str, digests: Mapping[str, str] | None = None) -> Path | None:
    """Return the folder for `key` if it is there and undamaged, or else None.

    With `digests`, only the files that it names are checked, against those digests.
    """
    folder = cache_root() / section / key
    if not _KEY.fullmatch(key) or not folder.is_dir():
        return None
    with _lock(folder):
        is_intact = _has_digests(folder, digests) if digests else _matches_manifest(folder)
        if not is_intact:
            return None
        _lease(folder)
    return folder


def discard(section: str, key: str) -> None:
    """Delete an entry, unless another process uses it."""
    folder = cache_root() / section / key
    if _is_entry(folder) and _delete_unless_in_use(folder, _listed_files):
        _delete_spare_lock(folder.with_suffix(".lock"))


def trim(section: str, kept: int) -> None:
    """Discard all but the `kept` entries that were last made or touched."""
    entries = filter(_is_entry, (cache_root() / section).iterdir())
    for folder in sorted(entries, key=os.path.getmtime, reverse=True)[kept:]:
        discard(section, folder.name)


def section_sizes() -> dict[str, int]:
    sizes = dict.fromkeys(SECTIONS, 0)
    for section in SECTIONS:
        for name in folders.files_in(cache_root() / section):
            with contextlib.suppress(FileNotFoundError):  # another process has just moved it
                sizes[section] += (cache_root() / section / name).stat().st_size
    return sizes


@dataclass
class Leftovers:
    """The paths that `clear` did not delete: entries in use, and files that are not ours."""

    in_use: list[Path] = field(default_factory=list)
    foreign: list[Path] = field(default_factory=list)


def clear(own_files: Callable[[Path], list[str]]) -> Leftovers:
    """Delete the `own_files` of each entry that no other process uses.

    ZOO_CACHE_DIR may hold other things too.
    """
    root = cache_root()
    kept = Leftovers()
    clear_abandoned(root)
    for section in (root / name for name in SECTIONS):
        clear_abandoned(section)
        paths = sorted(section.glob("[!.]*"))
        locks = set(filter(_is_lock, paths))
        for path in paths:
            if path in locks:
                continue
            if _is_entry(path) and not _delete_unless_in_use(path, own_files):
                kept.in_use.append(path)
            elif os.path.lexists(path):
                kept.foreign.append(path)
        for lock in locks:
            _delete_spare_lock(lock)
    return kept


def has_entry_lock(folder: Path) -> bool:
    return _is_lock(Path(f"{folder}.lock"))


def _lock(folder: Path, timeout: float = -1) -> FileLock:
    folder.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(folder.with_suffix(".lock"), timeout=timeout)


def _is_lock(path: Path) -> bool:
    is_named_so = path.suffix == ".lock" and bool(_KEY.fullmatch(path.stem))
    return is_named_so and os.path.isfile(path) and not path.stat().st_size


def _delete_spare_lock(path: Path) -> None:
    with contextlib.suppress(OSError), FileLock(path, timeout=0):  # a held one guards a new entry
        if not path.with_suffix("").exists():
            path.unlink()


def _matches_manifest(folder: Path) -> bool:
    manifest = Manifest.read(folder)
    if not manifest or manifest.kind != "cache":
        return False
    return manifest.unchanged(folder) == [*manifest.files]


def _listed_files(folder: Path) -> list[str]:
    manifest = Manifest.read(folder)
    return [*manifest.present(folder), MANIFEST] if manifest else []


def _has_digests(folder: Path, digests: Mapping[str, str]) -> bool:
    try:
        return all(file_digest(folder / name) == digest for name, digest in digests.items())
    except OSError:
        return False


def _install(draft: Path, folder: Path) -> None:
    manifest = Manifest.of_all_in(draft, "cache")
    manifest.write(draft)
    if not folder.exists():
        draft.rename(folder)
        return
    for name in [*manifest.files, MANIFEST]:  # singly, since another process may be reading here
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (draft / name).replace(folder / name)


def _lease(folder: Path) -> None:
    """Mark an entry as in use, so that no other process deletes it until this one ends."""
    root = cache_root()
    with _leasing:
        if root not in _leases or not _leases[root].is_dir():
            until_exit = contextlib.ExitStack()
            _leases[root] = until_exit.enter_context(scratch())
            atexit.register(until_exit.close)
    (_leases[root] / _lease_name(folder)).touch()


def _lease_name(folder: Path) -> str:
    return f"{folder.parent.name}-{folder.name}.lock"


def _other_leases() -> list[Path]:
    root = cache_root()
    return [lease for lease in scratch_folders(root) if lease != _leases.get(root)]


def _is_entry(path: Path) -> bool:
    """Whether a path is one of our entries, as its manifest or its lock shows.

    A name alone proves nothing: other programs, too, name folders with 24 hex digits.
    """
    is_marked = (path / MANIFEST).exists() or has_entry_lock(path)
    return is_marked and path.is_dir() and not path.is_symlink() and bool(_KEY.fullmatch(path.name))


def _delete_unless_in_use(folder: Path, own_files: Callable[[Path], list[str]]) -> bool:
    try:
        with _lock(folder, timeout=0):
            if any((lease / _lease_name(folder)).exists() for lease in _other_leases()):
                return False
            folders.remove(folder, own_files(folder))
            folders.remove_if_empty([folder])
    except Timeout:
        return False
    return True
