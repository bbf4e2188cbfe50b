"""`zoo doctor`: what this machine offers, and why a GPU that is present goes unused."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from importlib import metadata

from data_prep import cache
from zoo import backend
from zoo.api.messages import Messages
from zoo.machine import system
from zoo.store.run import RUNS, all_runs
from zoo.terminal.formatting import megabytes
from zoo.tracking.tracker import Tracker

# Each lists a backend's GPUs in `d`, in a process of its own that hides no start-up message.
_PROBES = {
    "tensorflow": "import tensorflow as t; "
    "d = [g.name for g in t.config.list_physical_devices('GPU')]",
    "jax": "import jax; d = [g.device_kind for g in jax.devices() if g.platform != 'cpu']",
}
_EXTRAS = {"tensorflow": "cuda", "jax": "jax-cuda"}


def findings() -> Iterator[tuple[str, str]]:
    """Yields the report's lines, each as a subject and what was found about it."""
    versions = system.versions()
    for package in ("python", *system.PACKAGES):
        yield package, versions.get(package, "not installed")
    yield "CPU", system.cpu_name()
    cards = _nvidia_cards()
    yield "GPU", ", ".join(cards) or "none that nvidia-smi knows of"
    for name in filter(backend.is_installed, backend.BACKENDS):
        gpus, complaints = _probe(name)
        yield f"{name} uses", ", ".join(gpus) or "the CPU"
        if cards and not gpus:
            yield "  because", why_unused(name, complaints)
            yield from (("  it said", line) for line in complaints[:6])
    problems: list[str] = []
    runs = all_runs(problems.append)
    store, unsent = Tracker(Messages()).status(runs)
    yield "runs", f"{len(runs)} in {RUNS.absolute()}, {unsent} not in MLflow yet"
    yield from (("  problem", problem) for problem in problems)
    yield "store", store
    yield "cache", f"{cache.cache_root()}, {megabytes(sum(cache.section_sizes().values()))}"
    yield "disk", f"{shutil.disk_usage('.').free / 1e9:,.1f} GB free here"
    yield "ZOO_DATA_DIR", os.environ.get("ZOO_DATA_DIR", "not set")


def why_unused(name: str, complaints: Sequence[str]) -> str:
    """Returns the likeliest reason that the backend `name` does not use the GPU."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES")
    if hidden is not None and (not hidden.strip() or hidden.startswith("-")):
        return f"CUDA_VISIBLE_DEVICES={hidden!r} hides it: unset that"
    if name == "jax" and os.environ.get("JAX_PLATFORMS") == "cpu":
        return "JAX_PLATFORMS=cpu hides it: unset that"
    if name == "tensorflow" and sys.platform == "win32":
        return "TensorFlow has no GPU support on Windows itself: use WSL 2"
    installed = {(package.name or "").lower() for package in metadata.distributions()}
    if {"nvidia-cudnn-cu12", "nvidia-cudnn-cu13"} <= installed:
        return (
            "PyTorch's CUDA 13 libraries share files with the CUDA 12 ones that it needs: install "
            f"PyTorch's CPU build and then '.[{_EXTRAS[name]}]' in a new environment"
        )
    needed = "jax-cuda" if name == "jax" else "nvidia-cudnn"
    if not any(package.startswith(needed) for package in installed):
        return f"its CUDA libraries are not installed: run `pip install '.[{_EXTRAS[name]}]'`"
    silence = "" if complaints else ", though it gave no reason"
    return f"CUDA did not start; the driver may be older than these libraries need{silence}"


def _nvidia_cards() -> list[str]:
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    done = subprocess.run(query, capture_output=True, text=True)
    lines = (done.stdout or done.stderr).strip().splitlines()
    return [f"a driver that fails: {' '.join(lines)}"] if done.returncode else lines


def _probe(name: str) -> tuple[list[str], list[str]]:
    """Starts a backend, and returns the GPUs that it found and its complaints about them."""
    code = f"{_PROBES[name]}; import json; print(json.dumps(d))"
    environment = {**os.environ, "TF_CPP_MIN_LOG_LEVEL": "0"}
    command = [sys.executable, "-P", "-c", code]
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    lines = done.stderr.splitlines()
    complaints = [line[-300:] for line in lines if re.search("cud|gpu|driver|error", line, re.I)]
    if done.returncode:
        return [f"nothing: it does not start ({' '.join(lines[-1:])})"], complaints
    return json.loads(done.stdout.splitlines()[-1]), complaints
