"""The advice on a full disk names that disk, and the largest of zoo's folders on it."""

import errno
from pathlib import Path
from types import SimpleNamespace

import pytest

from zoo.store import full_disk


@pytest.fixture
def cache(tmp_path_factory, monkeypatch):
    """A cache of 3 MB, beside runs of 1 MB."""
    monkeypatch.setenv("ZOO_CACHE_DIR", str(root := tmp_path_factory.mktemp("cache")))
    for folder, size in [(root / "texts", 3_000_000), (Path("runs/a"), 1_000_000)]:
        folder.mkdir(parents=True)
        (folder / "file").write_bytes(bytes(size))
    return root


def advice(cli, monkeypatch, *names):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device", *names)

    monkeypatch.setattr("zoo.api.housekeeping.sync", fail)
    return cli("sync", refused=True).err


def test_a_run_that_cannot_be_saved_may_be_the_caches_fault(cache, cli, monkeypatch):
    said = advice(cli, monkeypatch, "runs/a/checkpoints/1.npz")
    assert f"disk of {Path('runs/a').absolute()}," in said
    assert f"{cache} (3.0 MB; `zoo cache --clear`" in said


def test_a_folder_on_another_disk_is_not_blamed(cache, cli, monkeypatch):
    monkeypatch.setattr(full_disk, "_disk_of", lambda folder: folder.is_relative_to(cache))
    said = advice(cli, monkeypatch, "runs/a/weights.npz")
    assert "runs (1.0 MB; `zoo rm RUN`" in said and str(cache) not in said
    copying = advice(cli, monkeypatch, "runs/a/weights.npz", None, str(cache / "copy"))
    assert f"disk of {cache}," in copying and "zoo rm" not in copying
    monkeypatch.setattr("shutil.disk_usage", lambda at: SimpleNamespace(free=int(at != cache)))
    assert f"disk of {cache}," in advice(cli, monkeypatch)  # with no file named
