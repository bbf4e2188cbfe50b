"""A content-keyed cache of folders, each of which appears whole or not at all."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path

import platformdirs
from filelock import FileLock

SECTIONS = ("downloads", "texts", "tokens")
# Raise this when reading or tokenizing changes, so that older entries are not reused.
_VERSION = 1


def cache_root() -> Path:
    chosen = os.environ.get("ZOO_CACHE_DIR")
    return Path(chosen).absolute() if chosen else platformdirs.user_cache_path("keras-lm-zoo")


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def key_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps([_VERSION, parts], sort_keys=True).encode()).hexdigest()[:24]


def entry(section: str, key: str, fill: Callable[[Path], None]) -> Path:
    """The folder for `key`, made by `fill` unless it exists. A second maker waits for the first."""
    folder = cache_root() / section / key
    if folder.is_dir():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.is_dir():
            partial = folder.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)  # left by a killed process
            partial.mkdir()
            try:
                fill(partial)
                partial.rename(folder)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
    return folder


def section_sizes() -> dict[str, int]:
    return {
        section: sum(f.stat().st_size for f in (cache_root() / section).rglob("*") if f.is_file())
        for section in SECTIONS
    }


def clear() -> None:
    # Only our sections: ZOO_CACHE_DIR may name a folder that holds other things.
    for section in SECTIONS:
        if (cache_root() / section).exists():
            shutil.rmtree(cache_root() / section)
