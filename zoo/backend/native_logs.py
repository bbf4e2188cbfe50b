"""Keeping the log lines of TensorFlow's C++ off the terminal."""

import contextlib
import functools
import os
import sys
from collections.abc import Iterator, Mapping
from typing import TextIO


@contextlib.contextmanager
def muted() -> Iterator[None]:
    """Discard all that is written to standard error, and turn TensorFlow's logging off.

    TensorFlow keeps the log level that it is imported with, but some lines ignore that level.
    """
    sys.stderr.flush()
    real_stderr = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere, environment({"TF_CPP_MIN_LOG_LEVEL": "3"}):
            os.dup2(nowhere.fileno(), 2)
            yield
    finally:
        sys.stderr.flush()
        os.dup2(real_stderr, 2)
        os.close(real_stderr)


@contextlib.contextmanager
def muted_but_for_python() -> Iterator[None]:
    """Discard what native code writes to standard error, but not what Python writes.

    This is for a user's code, which may import TensorFlow, and whose own messages must still show.
    """
    stream = _copy_of_stderr() if sys.stderr is sys.__stderr__ else sys.stderr
    with contextlib.redirect_stderr(stream), muted():
        yield


@functools.cache
def _copy_of_stderr() -> TextIO:
    """Return a copy of standard error that muting does not reach.

    It stays open, since a logger that is made while it is in use holds on to it.
    """
    return os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace")


@contextlib.contextmanager
def environment(settings: Mapping[str, str]) -> Iterator[None]:
    """Set environment variables for a while, for libraries that read them as they are imported."""
    before = {name: os.environ.get(name) for name in settings}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
