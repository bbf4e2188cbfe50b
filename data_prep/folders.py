"""Listing and deleting chosen files in a folder that may hold someone else's as well."""

import contextlib
import os
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path


def files_in(folder: Path) -> list[str]:
    """The plain files at any depth, as relative paths. No link is listed or followed."""
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    plain = (path for path in paths if path.is_file() and not path.is_symlink())
    return sorted(path.relative_to(folder).as_posix() for path in plain)


def checksum(path: Path) -> str:
    """Return a file's size and CRC-32.

    They show damage or an edit about as fast as the file can be read.
    """
    size = crc = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            size += len(block)
            crc = zlib.crc32(block, crc)
    return f"{size}:{crc:08x}"


def checksums(folder: Path) -> dict[str, str]:
    return {name: checksum(folder / name) for name in files_in(folder)}


def remove(folder: Path, names: Sequence[str]) -> None:
    """Delete these files in order, then the folders that this leaves empty, up to `folder`."""
    for name in names:
        (folder / name).unlink(missing_ok=True)
    remove_if_empty(folder / parent for name in names for parent in Path(name).parents)


def remove_if_empty(folders: Iterable[Path]) -> None:
    for folder in sorted(set(folders), reverse=True):  # the deepest first
        with contextlib.suppress(OSError):
            folder.rmdir()
