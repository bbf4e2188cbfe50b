"""Facts about this machine and its software, which a run records and workers are sized by."""

import contextlib
import getpass
import platform
import re
import subprocess
from importlib import metadata
from pathlib import Path

import psutil

from data_prep.machine import resource_limits
from zoo.terminal.formatting import counted

PACKAGES = ("keras-lm-zoo", "keras", "tensorflow", "jax", "numpy", "sentencepiece", "mlflow")


def cores() -> int:
    """Return the number of logical cores that this process may compute on."""
    return resource_limits().cores


def physical_cores() -> int:
    """Return the number of cores that runs can share out, not counting a core's second thread."""
    return min(cores(), psutil.cpu_count(logical=False) or cores())


def memory_limit() -> int:
    """The bytes that this process and its workers may take in all."""
    return int(min(resource_limits().memory, psutil.virtual_memory().total))


def cpu_name() -> str:
    name = platform.processor() or platform.machine()
    with contextlib.suppress(OSError):
        if found := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            name = found[1]
    return f"{name}, {counted(cores(), 'core')}"


def has_bfloat16_units() -> bool:
    """Whether this is an x86 processor that multiplies in bfloat16. Only Linux is asked."""
    with contextlib.suppress(OSError):
        return bool(re.search(r"\b(avx512|amx)_bf16\b", Path("/proc/cpuinfo").read_text()))
    return False


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found


def describe(backend: str, gpu: str | None) -> dict[str, str]:
    facts = {
        "backend": backend,
        "device": f"GPU ({gpu})" if gpu else f"CPU ({cpu_name()})",
        "platform": platform.platform(),
        **{f"version.{package}": version for package, version in versions().items()},
    }
    with contextlib.suppress(KeyError, OSError):
        facts["user"] = getpass.getuser()
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        facts["git.commit"] = _git("rev-parse", "HEAD")
        facts["git.branch"] = _git("rev-parse", "--abbrev-ref", "HEAD")
        facts["git.dirty"] = str(bool(_git("status", "--porcelain", "-uno"))).lower()
    return facts


def _git(*arguments: str) -> str:
    done = subprocess.run(["git", *arguments], capture_output=True, check=True, timeout=5)
    return done.stdout.decode(errors="replace").strip()
