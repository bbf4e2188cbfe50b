"""Compiled steps are kept for the next command, and the command imports only what it needs."""

import importlib
import os
import sys
from pathlib import Path

import pytest

from data_prep import cache
from tests.helpers import TINY, shell
from tests.training.test_resume import outcome
from zoo.backend import code_cache, lean_import
from zoo.store.deletion import clear_cache


@pytest.fixture
def library(monkeypatch):
    """A stand-in for a backend. It returns the code that it finds, or else compiles and saves."""
    monkeypatch.setenv("ZOO_CACHE_DIR", "cache")
    (folder := Path("own")).mkdir()
    monkeypatch.setattr(code_cache, "_folder", folder)

    def first_call(graph=b"graph", version="1"):
        with code_cache.compiling(lambda: graph):
            if (folder / version).exists():
                return (folder / version).read_bytes()
            (folder / version).write_bytes(b"code of " + graph)
        return "compiled"

    return first_call


def entries():
    return sorted(path for path in Path("cache/compiled").glob("[!.]*") if path.is_dir())


def test_code_is_used_again_only_if_it_is_whole_and_for_this_machine(library, monkeypatch):
    assert [library(), library(), library(b"other")] == ["compiled", b"code of graph", "compiled"]
    for entry in entries():
        (entry / "1").write_bytes(b"code of grapH")
    assert [library(), library()] == ["compiled", b"code of graph"]
    assert [library(version="2"), library(version="2")] == ["compiled", b"code of graph"]
    assert library() == b"code of graph"
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    assert library(version="2") == "compiled"
    monkeypatch.setattr(code_cache, "_processor", lambda: ["flags: another's"])
    assert library(version="2") == "compiled"
    assert cache.section_sizes()["compiled"] and not clear_cache().foreign and not entries()


def test_the_code_that_was_used_longest_ago_makes_room(library, monkeypatch):
    monkeypatch.setattr(code_cache, "KEPT", 2)
    for graph in (b"a", b"b", b"a", b"c"):
        for entry in entries():
            os.utime(entry, (0, entry.stat().st_mtime - 10))
        library(graph)
    assert sorted((entry / "1").read_bytes() for entry in entries()) == [b"code of a", b"code of c"]
    assert len(list(Path("cache/compiled").iterdir())) == 4  # with their locks


def test_a_cache_that_cannot_be_written_ends_nothing(library):
    Path("cache").write_text("a file in the way")
    assert library() == "compiled" and code_cache.library_settings("tensorflow") == {}


@pytest.mark.long
@pytest.mark.parametrize("backend", ["tensorflow", "jax"])
def test_a_later_command_compiles_no_step_and_gives_the_same_run(backend, monkeypatch):
    pytest.importorskip(backend)
    monkeypatch.setenv("ZOO_CACHE_DIR", 'the "cache"')
    command = ["run", "lstm", *TINY, "train.max_steps=5", "--text", "story.txt", "--offline"]
    kept = []
    # TensorFlow has a few forms of one graph, and compiles each once.
    while len(kept) < 2 or kept[-1] != kept[-2]:
        assert len(kept) < 6
        shell(*command, "--backend", backend, "--name", f"run-{len(kept)}")
        files = Path('the "cache"/compiled').glob("*/[!.]*")
        kept.append({path: path.stat().st_mtime_ns for path in files})
    assert kept[0] and outcome("run-0") == outcome(f"run-{len(kept) - 1}")


def test_optional_libraries_look_absent_only_during_the_import(monkeypatch):
    Path("optional_library.py").touch()
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(lean_import, "_OPTIONAL", {"optional_library"})
    monkeypatch.setattr("gc.freeze", lambda: None)
    with lean_import.lean_import("jax"), pytest.raises(ImportError):
        importlib.import_module("optional_library")
    assert importlib.import_module("optional_library") is sys.modules.pop("optional_library")
    assert not lean_import.is_own_process()
