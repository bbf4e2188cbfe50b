"""Processes of ours that Ctrl-C does not reach, and that know when their parent has gone."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Mapping
from typing import Any

import psutil

_PARENT = "ZOO_PARENT_PID"


def start(
    module: str, *arguments: str, environment: Mapping[str, str], **streams: Any
) -> "subprocess.Popen[bytes]":
    """Run `module` in a new Python process, which has no standard input unless one is given.

    On Windows, importing NumPy hangs while another thread waits on standard input.
    """
    streams.setdefault("stdin", subprocess.DEVNULL)
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments],
        env={**os.environ, **environment, _PARENT: str(os.getpid())},
        start_new_session=True,  # each system heeds one of these two
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        **streams,
    )


class Parent:
    """The process that started this one. On Windows, a launcher may stand between the two."""

    def __init__(self) -> None:
        self._process = None
        with contextlib.suppress(psutil.NoSuchProcess):
            self._process = psutil.Process(int(os.environ[_PARENT]))

    @property
    def is_gone(self) -> bool:
        with contextlib.suppress(psutil.NoSuchProcess):
            if self._process and self._process.is_running():
                return bool(self._process.status() == psutil.STATUS_ZOMBIE)
        return True
