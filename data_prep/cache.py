"""A content-keyed cache of folders, each of which is checked before it is believed."""

import atexit
import contextlib
import hashlib
import json
import os
import re
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from data_prep import folders
from data_prep.scratch import clear_abandoned, scratch_folders, scratch_in

SECTIONS = ("downloads", "texts", "tokens")
# Part of every key, and so of the digests that runs and sweeps store: it must not change.
_VERSION = 1
_KEY = re.compile("[0-9a-f]{24}")
_MANIFEST = ".zoo-manifest.json"  # the checksum of each file in an entry
# An entry's files, where its manifest is damaged or, as in version 0.1, was never written.
_USUAL_FILES = re.compile(
    r"(train|valid|test)\.(txt|bin|kept)|(text|tokens)\.json|tokenizer\.(json|model)"
    r"|python-reference\.txt"
)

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
    """The folder for `key`, made by `fill` unless it is there and whole.

    A second maker waits for the first. `clear` spares the folder until this process ends.
    """
    folder = cache_root() / section / key
    with _lock(folder):
        if not _is_whole(folder):
            with scratch_in(folder.parent) as draft:
                fill(draft)
                _install(draft, folder)
        _lease(folder)
    return folder


def existing(section: str, key: str, digests: Mapping[str, str] | None = None) -> Path | None:
    """The folder for `key`, if it is whole or, given files' `digests`, if those files are."""
    folder = cache_root() / section / key
    if not _KEY.fullmatch(key) or not folder.is_dir():
        return None
    with _lock(folder):
        if not (_matches(folder, digests, file_digest) if digests else _is_whole(folder)):
            return None
        _lease(folder)
    return folder


def section_sizes() -> dict[str, int]:
    return {
        section: sum(f.stat().st_size for f in (cache_root() / section).rglob("*") if f.is_file())
        for section in SECTIONS
    }


@dataclass
class Kept:
    """What `clear` left, as paths under the cache's root."""

    in_use: list[str] = field(default_factory=list)
    foreign: list[str] = field(default_factory=list)


def clear(also_ours: Callable[[Path], Iterable[str]] = lambda _: ()) -> Kept:
    """Delete the entries that no other process uses. ZOO_CACHE_DIR may hold other things too.

    `also_ours` names the files in an entry that the caller wrote there and no manifest lists.
    """
    root, kept = cache_root(), Kept()
    clear_abandoned(root)
    for copy in root.glob("tmp????????/standard input"):  # left by a killed version 0.1
        folders.remove(copy.parent, [copy.name])
    for section in SECTIONS:
        clear_abandoned(root / section)
        for folder in filter(_is_entry, sorted((root / section).glob("*"))):
            if not _delete_unless_in_use(folder, also_ours):
                kept.in_use.append(f"{section}/{folder.name}")
        kept.foreign += [
            name
            for path in sorted((root / section).glob("[!.]*"))
            if (name := f"{section}/{path.name}") not in kept.in_use and not _is_lock(path)
        ]
    return kept


def _lock(folder: Path, timeout: float = -1) -> FileLock:
    folder.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(folder.with_suffix(".lock"), timeout=timeout)


def _is_lock(path: Path) -> bool:
    return path.suffix == ".lock" and bool(_KEY.fullmatch(path.stem))


def _manifest(folder: Path) -> dict[str, str] | None:
    try:
        stored = json.loads((folder / _MANIFEST).read_bytes())
        return stored["files"] if stored["digest"] == key_of(stored["files"]) else None
    except (KeyError, OSError, TypeError, ValueError):
        return None


def _is_whole(folder: Path) -> bool:
    manifest = _manifest(folder)
    return manifest is not None and _matches(folder, manifest, folders.checksum)


def _matches(folder: Path, expected: Mapping[str, str], measure: Callable[[Path], str]) -> bool:
    try:
        return all(measure(folder / name) == value for name, value in expected.items())
    except OSError:
        return False


def _install(draft: Path, folder: Path) -> None:
    files = folders.checksums(draft)
    (draft / _MANIFEST).write_text(json.dumps({"files": files, "digest": key_of(files)}))
    if not folder.exists():
        draft.rename(folder)
        return
    for name in [*files, _MANIFEST]:  # one by one, since another process may be reading here
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (draft / name).replace(folder / name)


def _lease(folder: Path) -> None:
    root = cache_root()
    with _leasing:
        if root not in _leases or not _leases[root].is_dir():
            until_exit = contextlib.ExitStack()
            _leases[root] = until_exit.enter_context(scratch())
            atexit.register(until_exit.close)
    (_leases[root] / _lease_name(folder)).touch()


def _lease_name(folder: Path) -> str:
    return f"{folder.parent.name}-{folder.name}.lock"


def _is_entry(path: Path) -> bool:
    """A name alone proves nothing: other programs, too, name folders with 24 hex digits."""
    if path.is_symlink() or not path.is_dir() or not _KEY.fullmatch(path.stem):
        return False
    signs = (path / _MANIFEST, path.with_suffix(".lock"))
    return path.suffix in ("", ".partial") and any(sign.exists() for sign in signs)


def _delete_unless_in_use(folder: Path, also_ours: Callable[[Path], Iterable[str]]) -> bool:
    root = cache_root()
    try:
        with _lock(folder, timeout=0):
            others = (lease for lease in scratch_folders(root) if lease != _leases.get(root))
            if any((lease / _lease_name(folder)).exists() for lease in others):
                return False
            ours = {_MANIFEST, *(_manifest(folder) or ()), *also_ours(folder)}
            present = folders.files_in(folder)
            folders.remove(folder, [n for n in present if n in ours or _USUAL_FILES.fullmatch(n)])
            folders.remove_if_empty([folder])
    except Timeout:
        return False
    return True
