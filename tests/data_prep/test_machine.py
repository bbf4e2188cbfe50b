import math
import os

import pytest

from data_prep.machine import resource_limits

GB = 2**30
V2, V1 = "0::/slurm/job_7/step_0\n", "4:memory:/docker/ab/in\n2:cpu,cpuacct:/docker/ab/in\n0::/\n"


@pytest.fixture
def allowed(tmp_path, monkeypatch):
    """Gives the cores and gigabytes allowed on a host of 64 cores, under groups and variables."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    for name in [name for name in os.environ if name.startswith(("SLURM_", "OMP_"))]:
        monkeypatch.delenv(name)

    def given(groups="", files=None, **variables):
        for name, text in {"../../../proc/self/cgroup": groups, **(files or {})}.items():
            path = (tmp_path / "sys/fs/cgroup" / name).resolve()
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{text}\n" if text and name.rpartition("/")[2] != "cgroup" else text)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        found = resource_limits(tmp_path)
        return found.cores, found.memory / GB

    return given


def test_the_tightest_limit_of_nested_groups_holds(allowed):
    files = {
        "cpu.max": "max 100000",
        "slurm/job_7/cpu.max": "450000 100000",
        "slurm/job_7/memory.max": 8 * GB,
        "slurm/job_7/step_0/cpu.max": "800000 100000",
        "slurm/job_7/step_0/memory.max": "max",
        "slurm/job_8/cpu.max": "100000 100000",
    }
    assert allowed(V2, files) == (4, 8)


def test_version_one_in_a_container_that_is_shown_the_hosts_path(allowed):
    files = {
        "cpu,cpuacct/cpu.cfs_quota_us": 150_000,
        "cpu,cpuacct/cpu.cfs_period_us": 50_000,
        "cpu,cpuacct/in/cpu.cfs_quota_us": -1,
        "cpu,cpuacct/in/cpu.cfs_period_us": 100_000,
        "memory/memory.limit_in_bytes": 9223372036854771712,
        "memory/in/memory.limit_in_bytes": 2 * GB,
    }
    assert allowed(V1, files) == (3, 2)


def test_part_of_a_core_is_one(allowed):
    assert allowed("0::/\n", {"cpu.max": "25000 100000"}) == (1, math.inf)


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, (64, math.inf)),
        ({"OMP_NUM_THREADS": "6,2"}, (6, math.inf)),
        ({"OMP_NUM_THREADS": "200"}, (64, math.inf)),
        ({"OMP_NUM_THREADS": "many", "SLURM_MEM_PER_NODE": "0"}, (64, math.inf)),
        ({"SLURM_CPUS_ON_NODE": "16", "SLURM_MEM_PER_NODE": "4096"}, (16, 4)),
        (
            {"SLURM_CPUS_ON_NODE": "16", "SLURM_CPUS_PER_TASK": "4", "SLURM_MEM_PER_CPU": "512"},
            (4, 2),
        ),
    ],
)
def test_a_job_and_openmp_limit_it(allowed, variables, expected):
    assert allowed(**variables) == expected
