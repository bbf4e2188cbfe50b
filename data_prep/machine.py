"""The share of the machine that this process was given: its cores and its memory.

A container, a cluster job or a service has less than the host shows. Every pool of threads or
processes takes its size from here.
"""

import contextlib
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

# Each library that computes reads one of these as it starts.
THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "TF_NUM_INTRAOP_THREADS",
    "PJRT_NPROC",
)


@dataclass(frozen=True)
class ResourceLimits:
    cores: int
    memory: float  # in bytes; infinite if only the machine's own memory limits it


def resource_limits(root: Path = Path("/")) -> ResourceLimits:
    """Return the tightest limits of affinity, control groups, Slurm and OMP_NUM_THREADS."""
    if hasattr(os, "sched_getaffinity"):
        usable = len(os.sched_getaffinity(0))
    else:
        usable = os.cpu_count() or 1
    job_cores = min(_env_limit("SLURM_CPUS_PER_TASK"), _env_limit("SLURM_CPUS_ON_NODE"))
    cores = min(usable, job_cores, _env_limit("OMP_NUM_THREADS"))
    for group in _control_groups(root, "cpu"):
        cores = min(cores, _cpu_quota(group))

    job_megabytes = min(
        _env_limit("SLURM_MEM_PER_NODE"), _env_limit("SLURM_MEM_PER_CPU") * job_cores
    )
    memory = job_megabytes * 2**20
    for group in _control_groups(root, "memory"):
        for name in ("memory.max", "memory.limit_in_bytes"):  # of version 2, and of version 1
            memory = min(memory, _limit(_text_of(group / name)))
    return ResourceLimits(max(int(cores), 1), memory)


def thread_limits(cores: int) -> dict[str, str]:
    """Return the environment variables that hold every library to this many cores."""
    return dict.fromkeys(THREAD_VARIABLES, str(cores))


def _control_groups(root: Path, controller: str) -> Iterator[Path]:
    """Yield this process's control group and each one above it, since any may set a limit."""
    for line in _text_of(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and controller not in controllers.split(","):  # version 2 names none
            continue
        top = root / "sys/fs/cgroup" / controllers
        names = path.strip("/").split("/")
        # A container may be shown the host's path, but only its own part of the tree.
        while names and not os.path.isdir(top.joinpath(*names)):
            del names[0]
        for depth in range(len(names) + 1):
            yield top.joinpath(*names[:depth])


def _cpu_quota(group: Path) -> float:
    """Return how many cores' worth of time a control group may use."""
    quota, _, period = _text_of(group / "cpu.max").partition(" ")
    if not quota:  # version 1
        quota = _text_of(group / "cpu.cfs_quota_us")
        period = _text_of(group / "cpu.cfs_period_us")
    return _limit(quota) / _limit(period) if _limit(period) < math.inf else math.inf


def _env_limit(name: str) -> float:
    return _limit(os.environ.get(name, "").partition(",")[0])  # OpenMP lists one for each level


def _limit(text: str) -> float:
    """Parse a limit. It is infinite where it is written as "max", -1, 0 or nothing."""
    with contextlib.suppress(ValueError):
        if int(text) > 0:
            return int(text)
    return math.inf


def _text_of(path: Path) -> str:
    """Return a file's text, or "" if there is no such file, as on systems other than Linux."""
    with contextlib.suppress(OSError):
        return path.read_text(errors="replace")
    return ""
