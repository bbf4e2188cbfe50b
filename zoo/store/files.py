"""Files that appear whole or not at all, and hold no pickle."""

import contextlib
import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from data_prep.errors import UserError

_NOTES = "notes"


class DamagedFile(UserError):
    pass


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path`, and take its place once everything is on the disk."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def write_json(path: Path, value: object) -> None:
    with replacing(path) as file:
        file.write(json.dumps(value, indent=1, allow_nan=False).encode() + b"\n")


def write_arrays(path: Path, arrays: Mapping[str, Any], notes: Mapping[str, Any]) -> None:
    """An .npz file of `arrays`, with `notes` as JSON under the key "notes"."""
    content: dict[str, Any] = {**arrays, _NOTES: np.array(json.dumps(notes))}
    with replacing(path) as file:
        np.savez(file, **content)


def read_arrays(path: Path, only: str = "") -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The arrays whose names contain `only`, in order, and the notes. Checksums are verified."""
    try:
        with np.load(path, allow_pickle=False) as file:
            arrays = {name: file[name] for name in file.files if name != _NOTES and only in name}
            return arrays, json.loads(str(file[_NOTES]))
    except (EOFError, KeyError, NotImplementedError, OSError, ValueError, zipfile.BadZipFile):
        raise DamagedFile(f"{path} is damaged or missing: restore it from a copy") from None


def read_notes(path: Path) -> dict[str, Any]:
    return read_arrays(path, only=_NOTES)[1]
