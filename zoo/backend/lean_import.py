"""Importing TensorFlow and Keras in half the time, in a process that only zoo uses."""

import contextlib
import gc
import sys
import threading
from collections.abc import Iterator

# They import these wherever they are installed, for features that zoo never calls.
_OPTIONAL = {"matplotlib", "pandas", "sklearn", "IPython", "scipy.signal", "scipy.io"}
_NEEDED_BY_JAX = {"jax", "scipy"}


def is_own_process() -> bool:
    """Whether this is the `zoo` command or a worker, and not a user's program or notebook."""
    main = sys.modules["__main__"]
    run_as_module = getattr(getattr(main, "__spec__", None), "name", "")
    entry_point = getattr(getattr(main, "main", None), "__module__", "")
    return run_as_module.startswith("zoo.") or entry_point == "zoo.cli.main"


class _ImportBlocker:
    """Makes some modules look absent to the thread that made it, unless they are loaded already."""

    def __init__(self, names: set[str]) -> None:
        self._names = names
        self._thread = threading.current_thread()

    def find_spec(self, name: str, *_: object) -> None:
        if name in self._names and threading.current_thread() is self._thread:
            raise ModuleNotFoundError(name, name=name)


@contextlib.contextmanager
def lean_import(backend: str) -> Iterator[None]:
    """Hide the optional libraries and pause garbage collection while `backend` is imported.

    Afterwards, those libraries can be imported as usual.
    """
    blocker = _ImportBlocker(_OPTIONAL if backend == "jax" else _OPTIONAL | _NEEDED_BY_JAX)
    sys.meta_path.insert(0, blocker)
    gc.disable()  # it would walk a million objects again and again, and find no garbage
    try:
        yield
    finally:
        sys.meta_path.remove(blocker)
        gc.freeze()
        gc.enable()
