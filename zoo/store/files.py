"""Reading and writing JSON and arrays. A file appears whole or not at all, and holds no pickle."""

import contextlib
import hashlib
import json
import os
import time
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from data_prep.errors import UserError
from zoo.layers import quantization
from zoo.store.signature import is_signed, signed

_NOTES = "notes"
_RETRY_PAUSES = [0.01 * 2**tries for tries in range(10)]  # ten seconds in all
_STEPS = "eight_bit_steps"  # in the notes: the quantisation step of each 8-bit matrix


class DamagedFile(UserError):
    pass


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file, which takes the place of `path` once all of it is on the disk."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        _move(partial, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def _move(source: Path, target: Path) -> None:
    """Rename with retries: Windows refuses while another process is reading the target."""
    for pause in _RETRY_PAUSES:
        try:
            source.replace(target)
            return
        except PermissionError:
            time.sleep(pause)
    source.replace(target)


def check_output(path: Path) -> None:
    """Refuse a place for a plot or a page, if writing there would destroy something."""
    if path.is_dir():
        raise UserError(f"{path} is a folder: name a file")
    is_empty = path.is_file() and not path.stat().st_size  # as `mktemp` leaves it
    if path.exists() and not is_empty and not is_signed(path):
        raise UserError(
            f"{path} exists, and is not a plot or a page as zoo wrote it: "
            "name another file, or delete this one"
        )


def write_output(path: Path, data: bytes) -> None:
    """Write a plot or a page. It replaces only one that we wrote, and a link stays a link."""
    check_output(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(Path(os.path.realpath(path)) if path.is_symlink() else path) as file:
        file.write(signed(data))


def read_json(path: Path) -> dict[str, Any]:
    """The JSON object in a file, or an empty dict if the file is missing or holds none."""
    with contextlib.suppress(OSError, TypeError, ValueError):
        return dict(json.loads(path.read_bytes()))
    return {}


def read_head(path: Path) -> bytes:
    """The first 200 bytes of a file, or no bytes if it is missing."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        return file.read(200)
    return b""


def write_json(path: Path, value: object) -> None:
    with replacing(path) as file:
        file.write(json.dumps(value, indent=1, allow_nan=False).encode() + b"\n")


def write_arrays(path: Path, arrays: Mapping[str, Any], notes: Mapping[str, Any]) -> None:
    """Write an .npz file of `arrays`, with `notes` as JSON under the key "notes"."""
    content: dict[str, Any] = dict(arrays)
    steps = {}
    for name, array in arrays.items():
        if packed := quantization.packed(np.asarray(array)):
            content[name], steps[name] = packed
    all_notes = dict(notes)
    if steps:
        all_notes[_STEPS] = steps
    content[_NOTES] = np.array(json.dumps(all_notes))
    with replacing(path) as file:
        np.savez(file, **content)


def read_arrays(path: Path, only: str = "") -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Return the arrays whose names contain `only`, in order, and the file's notes.

    Their checksums are verified, and matrices that were stored in 8 bits are unpacked.
    """
    try:
        with np.load(path, allow_pickle=False) as file:
            arrays = {name: file[name] for name in file.files if name != _NOTES and only in name}
            notes = json.loads(str(file[_NOTES]))
        for name, step in notes.pop(_STEPS, {}).items():
            if name in arrays:
                arrays[name] = quantization.Packed(arrays[name], step).unpacked()
        return arrays, notes
    except (EOFError, KeyError, NotImplementedError, OSError, ValueError, zipfile.BadZipFile):
        raise DamagedFile(f"{path} is damaged or missing: restore it from a copy") from None


def read_notes(path: Path) -> dict[str, Any]:
    return read_arrays(path, only=_NOTES)[1]


def digest_of(arrays: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for array in arrays.values():
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
