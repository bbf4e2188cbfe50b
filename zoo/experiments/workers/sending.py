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
        is_from_a_script = scripts.is_from_a_script(thing)
        is_local = "<" in thing.__qualname__  # a lambda, or defined inside a function
        if is_local or not (is_from_a_script or _can_be_imported(thing.__module__)):
            raise pickle.PicklingError(f"another process cannot find {thing.__qualname__}")
        if not is_from_a_script:
            return NotImplemented
        module = sys.modules[thing.__module__]
        return _from_script, (scripts.source_of(module), module.__file__, thing.__qualname__)


def packed(thing: object) -> bytes:
    file = io.BytesIO()
    _Pickler(file).dump(thing)
    return file.getvalue()


def can_be_sent(thing: object) -> bool:
    try:
        return bool(packed(thing))
    except (pickle.PicklingError, TypeError):
        return False


@functools.cache
def _can_be_imported(module: str) -> bool:
    """Whether a new process could import the module, which may be only in this one's memory."""
    top = module.partition(".")[0]
    return top != "__main__" and any(finder.find_spec(top, None) for finder in sys.meta_path)


def _from_script(source: bytes, path: str, name: str) -> Any:
    return functools.reduce(getattr, name.split("."), _executed(source, path))


@functools.cache
def _executed(source: bytes, path: str) -> ModuleType:
    return scripts.execute(source, Path(path))
