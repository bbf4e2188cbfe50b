"""Pickling for a worker of our own. A class from a recipe's script travels as that script."""

import functools
import io
import pickle
import sys
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from zoo.settings import scripts


class _Pickler(pickle.Pickler):
    def reducer_override(self, thing: Any) -> Any:
        if not isinstance(thing, type | FunctionType):
            return NotImplemented
        if thing.__module__ == "__main__" or "<" in thing.__qualname__:
            raise pickle.PicklingError(f"another process cannot find {thing.__qualname__}")
        if not scripts.is_from_a_script(thing):
            return NotImplemented
        module = sys.modules[thing.__module__]
        return _from_script, (scripts.source_of(module), module.__file__, thing.__qualname__)


def packed(thing: object) -> bytes:
    _Pickler(file := io.BytesIO()).dump(thing)
    return file.getvalue()


def can_be_sent(thing: object) -> bool:
    try:
        return bool(packed(thing))
    except (pickle.PicklingError, TypeError):
        return False


def _from_script(source: bytes, path: str, name: str) -> Any:
    return functools.reduce(getattr, name.split("."), _executed(source, path))


@functools.cache
def _executed(source: bytes, path: str) -> ModuleType:
    return scripts.execute(source, Path(path))
