"""Files that appear whole or not at all, and hold no pickle."""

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
_PAUSES = [0.01 * 2**tries for tries in range(10)]  # ten seconds in all
_STEPS = "eight_bit_steps"  # in the notes: by name, what a packed matrix's bytes count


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
        _move(partial, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def _move(source: Path, target: Path) -> None:
    """Windows refuses for as long as another process, such as the mirror, reads the target."""
    for pause in _PAUSES:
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
    """Empty if the file is missing, or holds no JSON object."""
    with contextlib.suppress(OSError, TypeError, ValueError):
        return dict(json.loads(path.read_bytes()))
    return {}


def read_head(path: Path) -> bytes:
    """Empty if the file is missing."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        return file.read(200)
    return b""


def write_json(path: Path, value: object) -> None:
    with replacing(path) as file:
        file.write(json.dumps(value, indent=1, allow_nan=False).encode() + b"\n")


def write_arrays(path: Path, arrays: Mapping[str, Any], notes: Mapping[str, Any]) -> None:
    """An .npz file of `arrays`, with `notes` as JSON under the key "notes"."""
    content: dict[str, Any] = dict(arrays)
    steps = {}
    for name, array in arrays.items():
        if packed := quantization.packed(np.asarray(array)):
            content[name], steps[name] = packed
    content[_NOTES] = np.array(json.dumps({**notes, **({_STEPS: steps} if steps else {})}))
    with replacing(path) as file:
        np.savez(file, **content)


def read_arrays(path: Path, only: str = "") -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The arrays whose names contain `only`, in order, and the notes. Checksums are verified."""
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
