"""Keeping a compiled training step in zoo's cache, for the next command that needs the same one.

TensorFlow and JAX can each save what they compile, but neither checks a file for damage, and
TensorFlow does not ask which processor it was for. So they are given a folder of this process's
own, and files pass between it and the cache, which checks both.
"""

import atexit
import contextlib
import hashlib
import json
import os
import platform
import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from data_prep import cache

SECTION = "compiled"
KEPT = 50  # cache entries, of a few megabytes each
# TensorFlow may number a graph's constants in another order each time, and then wants other code.
_MOST_FILES = 8  # in one entry
_FREE_BYTES_NEEDED = 1 << 29
_CHANGES_THE_CODE = re.compile("XLA_.*|JAX_.*|.*_THREADS|NPROC")

_folder: Path | None = None


def library_settings(backend: str) -> dict[str, str]:
    """Make this process's folder, and return the variables that point `backend` to it.

    They must be set while the backend is imported.
    """
    global _folder
    if os.environ.get("JAX_COMPILATION_CACHE_DIR" if backend == "jax" else "TF_XLA_FLAGS"):
        return {}  # the user's own choice stands
    until_exit = contextlib.ExitStack()
    try:
        folder = until_exit.enter_context(cache.scratch())
    except OSError:  # a cache that cannot be written
        return {}
    atexit.register(until_exit.close)
    # If TensorFlow fails to save its code, it fails to run it too.
    if shutil.disk_usage(folder).free < _FREE_BYTES_NEEDED:
        return {}
    _folder = folder
    if backend == "jax":
        return {
            "JAX_COMPILATION_CACHE_DIR": str(_folder),
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.2",
            # Otherwise the folder's name, which is new each time, is part of JAX's key.
            "JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES": "none",
        }
    quoted = json.dumps(str(_folder), ensure_ascii=False)
    only_cpu = "--tf_xla_persistent_cache_device_types=CPU"  # saving is untried on a GPU
    return {"TF_XLA_FLAGS": f"--tf_xla_persistent_cache_directory={quoted} {only_cpu}"}


@contextlib.contextmanager
def compiling(program: Callable[[], bytes]) -> Iterator[None]:
    """Wrap a function's first call: fetch its code from the cache before, and store it after.

    `program` returns the function's graph, by which its code is found. The library still compares
    the graph and its own version, and compiles anew if they differ.
    """
    if _folder is None:
        yield
        return
    folder = _folder
    key = cache.key_of(hashlib.sha256(program()).hexdigest(), _machine())
    with contextlib.suppress(OSError):  # the cache only saves time, so it must not end a run
        _fetch(key, folder)
    before = set(folder.glob("*"))
    yield
    with contextlib.suppress(OSError):
        if made := set(folder.glob("*")) - before:
            has_room = len(before) < _MOST_FILES
            _store(key, (made | before) if has_room else made)
        for path in folder.glob("*"):  # a worker of a sweep would pile them up
            path.unlink()


def _fetch(key: str, folder: Path) -> None:
    if entry := cache.existing(SECTION, key):
        for path in entry.glob("[!.]*"):
            shutil.copyfile(path, folder / "partial")
            (folder / "partial").replace(folder / path.name)
        entry.touch()  # so that it is among the last to be trimmed


def _store(key: str, paths: set[Path]) -> None:
    def fill(draft: Path) -> None:
        for path in paths:
            shutil.copyfile(path, draft / path.name)

    cache.discard(SECTION, key)  # if it is there, it lacks what the library wanted
    cache.entry(SECTION, key, fill)
    cache.trim(SECTION, KEPT)


def _machine() -> list[object]:
    """Return all that compiled code depends on, besides its graph.

    That includes the number of cores, because the code splits its work among them.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    settings = {key: os.environ[key] for key in os.environ if _CHANGES_THE_CODE.fullmatch(key)}
    return [_processor(), cores, settings]


def _processor() -> list[str]:
    """Return the processor's model and instruction sets, or else the name of this machine."""
    listed = []
    with contextlib.suppress(OSError):
        info = Path("/proc/cpuinfo").read_text()
        listed = re.findall(r"^(?:model name|flags|Features)\s*:.*", info, re.MULTILINE)
    return sorted(set(listed)) or [platform.machine(), platform.node()]
