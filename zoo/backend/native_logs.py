"""Keeping the log lines of TensorFlow's C++ off the terminal."""

import contextlib
import functools
import os
import sys
from collections.abc import Iterator, Mapping
from typing import TextIO


@contextlib.contextmanager
def muted() -> Iterator[None]:
    """TensorFlow keeps the log level that it is imported with, but some lines ignore that."""
    sys.stderr.flush()
    kept = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere, environment({"TF_CPP_MIN_LOG_LEVEL": "3"}):
            os.dup2(nowhere.fileno(), 2)
            yield
    finally:
        sys.stderr.flush()
        os.dup2(kept, 2)
        os.close(kept)


@contextlib.contextmanager
def muted_but_for_python() -> Iterator[None]:
    """For a user's code, which may import TensorFlow, and whose own messages must still show."""
    stream = _copy_of_stderr() if sys.stderr is sys.__stderr__ else sys.stderr
    with contextlib.redirect_stderr(stream), muted():
        yield


@functools.cache
def _copy_of_stderr() -> TextIO:
    """It stays open, since a logger that is made meanwhile holds on to it."""
    return os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace")


@contextlib.contextmanager
def environment(settings: Mapping[str, str]) -> Iterator[None]:
    """For libraries that read their settings as they are imported."""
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
