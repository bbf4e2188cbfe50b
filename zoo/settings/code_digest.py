"""A digest of what a user's model class computes. Comments, layout and its file do not count."""

import dis
import hashlib
import inspect
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

from zoo.settings.scripts import SCRIPT_MODULE

_PLAIN = (bool, int, float, complex, str, bytes, type(None))
# These depend on where a function was compiled, such as in a notebook's cell, and not on its text.
_INCIDENTAL = ("PUSH_NULL", "PRECALL", "NOP", "RESUME", "EXTENDED_ARG")
_LIBRARIES = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]


def code_digest(kind: type) -> str:
    """Digest a class's methods and constants, and the user's code that they name."""
    described = "\n".join(_described(kind, set(), kind.__module__))
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    return f"{python}:{hashlib.sha256(described.encode(errors='replace')).hexdigest()[:12]}"


def is_edited(stored: str | None, now: str) -> bool:
    """Whether two digests show that the code has changed.

    Each Python has its own byte code, so digests from two versions of it tell nothing.
    """
    return stored is not None and stored != now and stored.split(":")[0] == now.split(":")[0]


def _described(thing: object, seen: set[int], home: str) -> Iterator[str]:
    """Yield the lines of text that stand for a value. `home` is the module of the user's class."""
    if isinstance(thing, _PLAIN):
        yield repr(thing)
    elif isinstance(thing, tuple | frozenset):
        for item in thing if isinstance(thing, tuple) else sorted(thing, key=repr):
            yield from _described(item, seen, home)
    elif isinstance(thing, property | staticmethod | classmethod):
        inner = thing.fget if isinstance(thing, property) else thing.__func__
        yield from _described(inner, seen, home)
    elif isinstance(thing, type | FunctionType) and id(thing) not in seen:
        seen.add(id(thing))
        if not _is_the_users(thing.__module__, home):
            yield thing.__name__
            return
        for part in _of_class(thing) if isinstance(thing, type) else _of_function(thing, home):
            yield from _described(part, seen, home)


def _of_class(kind: type) -> Iterator[object]:
    yield kind.__bases__
    for name, member in sorted(vars(kind).items()):
        # Libraries leave notes of their own on a class as it is used.
        is_constant = isinstance(member, (*_PLAIN, tuple)) and not name.startswith("_")
        if is_constant or isinstance(member, FunctionType | property | staticmethod | classmethod):
            yield name, member


def _of_function(function: FunctionType, home: str) -> Iterator[object]:
    function = inspect.unwrap(function)
    codes = [function.__code__]
    names, global_names = [], []
    for code in codes:  # which grows by each nested function
        steps = [step for step in dis.get_instructions(code) if step.opname not in _INCIDENTAL]
        for step in steps:
            value = step.argval
            if isinstance(value, CodeType):
                codes.append(value)
            elif step.opcode in dis.hasjrel:  # a jump's target, counted in the steps that are kept
                value = sum(other.offset < value for other in steps)
            yield step.opname.replace("METHOD", "ATTR"), value
        names += code.co_names
        global_names += [step.argval for step in steps if step.opname == "LOAD_GLOBAL"]
    yield function.__defaults__, tuple((function.__kwdefaults__ or {}).items())
    yield tuple(cell.cell_contents for cell in function.__closure__ or ())
    for value in (function.__globals__.get(name) for name in global_names):
        if isinstance(value, ModuleType) and _is_the_users(value.__name__, home):
            yield tuple(vars(value).get(name) for name in names)
        elif value is not None:
            yield value


def _is_the_users(module: str | None, home: str) -> bool:
    package = (module or "").partition(".")[0]
    if package == home.partition(".")[0] or package.startswith(SCRIPT_MODULE):
        return True
    file = getattr(sys.modules.get(package), "__file__", None)
    is_library = not file or any(map(Path(file).is_relative_to, _LIBRARIES))
    return not is_library and package not in ("zoo", "data_prep")
