"""What Windows does differently, as far as it can be brought about here."""

import os
from pathlib import Path

import pytest

from tests.helpers import STORED, python, shell, wait_for
from zoo.api.doctor import why_unused
from zoo.store import files


def test_output_to_a_file_is_utf_8_whatever_the_code_page():
    command = ["generate", STORED / "bigram", "--prompt", "고래", "--tokens", "0"]
    done = shell(*command, text=False, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert done.stdout.decode().strip() == "고래"


@pytest.mark.parametrize("refusals", [3, 99])
def test_replacing_a_file_waits_for_its_reader(monkeypatch, refusals):
    real, left = Path.replace, iter(range(refusals))

    def replace(source, target):
        if next(left, None) is not None:
            raise PermissionError(13, "in use")
        real(source, target)

    files.write_json(path := Path("run.json"), "old")
    monkeypatch.setattr(Path, "replace", replace)
    monkeypatch.setattr(files.time, "sleep", lambda _: None)
    if refusals > 20:
        pytest.raises(PermissionError, files.write_json, path, "new")
    else:
        files.write_json(path, "new")
    assert ("new" in path.read_text()) == (refusals < 20) and not [*Path().glob(".*partial")]


def test_a_child_has_no_input_and_learns_that_its_parent_has_gone():
    child = """
import sys, time, pathlib
from zoo.machine.child_processes import Parent

parent = Parent()
seen = [sys.stdin.read(), parent.is_gone]
pathlib.Path("ready").touch()
while not parent.is_gone:
    time.sleep(0.02)
pathlib.Path("seen").write_text(repr(seen))
"""
    Path("child.py").write_text(child)
    parent = """
import os, subprocess, time
from zoo.machine import child_processes

quiet = dict.fromkeys(["stdout", "stderr"], subprocess.DEVNULL)
path = os.pathsep.join([".", os.environ.get("PYTHONPATH", "")])
process = child_processes.start("child", environment={"PYTHONPATH": path}, **quiet)
while not os.path.exists("ready") and process.poll() is None:
    time.sleep(0.02)
"""
    python(parent, input="not for the child")
    assert wait_for(lambda: Path("seen").exists() and Path("seen").read_text()) == "['', False]"


def test_the_doctor_names_two_cuda_versions_in_one_environment(monkeypatch):
    names = [type("Package", (), {"name": f"nvidia-cudnn-cu{n}"}) for n in (12, 13)]
    monkeypatch.setattr("importlib.metadata.distributions", lambda: names)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    assert "CPU build" in why_unused("tensorflow", [])
