"""The command for people with a GPU, at toy size on the CPU."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import results
from tests.helpers import ROOT


@pytest.mark.long
def test_it_goes_on_past_a_failure_and_its_report_becomes_a_table(monkeypatch):
    command = [sys.executable, "-m", "benchmarks.gpu", "--toy", "--backend", "tensorflow"]
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    done = subprocess.run([*command, "missing", "cbow"], env=environment, capture_output=True)
    assert done.returncode == 1, done.stderr
    (report,) = json.loads(Path("gpu-report.json").read_bytes())
    passed = {title: check["passed"] for title, check in report["checks"].items()}
    assert passed.pop("missing") is False
    assert passed == dict.fromkeys(["cbow", "resume", "export", "speed of toy"], True), report

    shutil.copytree(ROOT / "docs", "docs")
    shutil.copy(ROOT / "README.md", ".")
    Path("benchmarks").mkdir()
    shutil.copy(ROOT / "benchmarks" / "README.md", "benchmarks")
    monkeypatch.setattr(results, "ROOT", Path.cwd())
    for name in ("RESULTS", "GPU_REPORTS"):
        monkeypatch.setattr(results, name, Path(shutil.copy(getattr(results, name), ".")))
    results.main(["gpu-report.json"], standalone_mode=False)
    page = Path("benchmarks/README.md").read_text("utf-8")
    assert "| missing | failed: " in page and "| resume | loss within 0e+00 |" in page
