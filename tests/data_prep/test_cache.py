"""The cache is checked before it is believed, and cleared of our own files alone."""

import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import zoo
from data_prep import cache
from tests.helpers import STORED, long_except, start, story, wait_for
from zoo.store.files import write_json

ROOT = Path("cache")


def flipped(data, draw):
    at = draw.randrange(len(data))
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


DAMAGE = {
    "empty": lambda data, draw: b"",
    "cut": lambda data, draw: data[: draw.randrange(len(data)) & ~1],  # between two tokens
    "flipped": flipped,
    "zeroed": lambda data, draw: bytes(len(data)),
    "longer": lambda data, draw: data + data,
    "deleted": lambda data, draw: None,
}


@pytest.fixture(autouse=True)
def _own_cache(monkeypatch):
    monkeypatch.setenv("ZOO_CACHE_DIR", str(ROOT))


def cached_files():
    return sorted(p for p in ROOT.glob("[!.]*/*/**/*") if p.is_file())


def lose_the_manifests():
    for manifest in ROOT.glob("*/*/.zoo-manifest.json"):
        manifest.unlink()


@pytest.mark.parametrize("kind", long_except(DAMAGE, "flipped"))
def test_damage_to_any_cache_file_changes_no_score(kind):
    def score():
        settings = {"tokenizer.vocab_size": 400, "data.max_bytes": 8000, "data.valid": "story.txt"}
        run = zoo.run("bigram", settings, offline=True, quiet=True)
        return run.metrics["valid/bpb"], run.generate("The", tokens=8, seed=0)

    expected, draw, files = score(), random.Random(kind), cached_files()
    assert {file.parts[1] for file in files} == {"downloads", "texts", "tokens"}
    whole = {file: file.read_bytes() for file in files}
    for file in files:
        damaged = DAMAGE[kind](whole[file], draw)
        file.unlink()
        if damaged is not None:
            file.write_bytes(damaged)
        assert score() == expected, file
        assert {file: file.read_bytes() for file in cached_files()} == whole, file


def test_a_whole_entry_is_reused_and_one_without_a_manifest_is_not_believed():
    fills = []

    def fill(folder):
        fills.append((folder / "train.txt").write_text("whole"))

    key = cache.key_of("entry")
    assert cache.existing("texts", key) is None
    folder = cache.entry("texts", key, fill)
    assert cache.entry("texts", key, fill) == cache.existing("texts", key) == folder
    assert len(fills) == 1
    lose_the_manifests()
    (folder / "train.txt").write_text("who")
    assert cache.existing("texts", key) is None
    assert (cache.entry("texts", key, fill) / "train.txt").read_text() == "whole"


def test_a_manifest_that_states_no_kind_is_believed():
    key = cache.key_of("download")
    folder = cache.entry("downloads", key, lambda to: (to / "a.txt").write_text("123456789"))
    (folder / ".zoo-manifest.json").write_text('{"files": {"a.txt": "9:cbf43926"}, "digest": "0"}')
    assert cache.existing("downloads", key) == folder


def test_keys_are_those_that_stored_runs_hold():
    from data_prep.tokens import tokenizer_digest

    record = json.loads((STORED / "lstm/run.json").read_text())
    assert tokenizer_digest(STORED / "lstm") == record["tokenizer_digest"]


def test_a_piped_run_resumes_from_an_old_entry_unless_its_text_is_damaged(cli, monkeypatch):
    def piped(text):
        Path("pipe").write_text(text)
        monkeypatch.setattr(sys, "stdin", Path("pipe").open())  # noqa: SIM115

    def interrupt():
        write_json(record, json.loads(record.read_text()) | {"status": "running", "metrics": {}})
        record.with_name("weights.npz").unlink()
        shutil.rmtree(ROOT / "tokens")

    piped(story())
    cli("run", "bigram", "--text", "-", "--name", "piped", "--offline")
    record, expected = Path("runs/piped/run.json"), zoo.load("piped").metrics["valid/bpb"]
    lose_the_manifests()
    (facts,) = ROOT.glob("texts/*/text.json")
    facts.write_text("")
    piped("")
    interrupt()
    cli("resume", "piped", "--offline")
    assert zoo.load("piped").metrics["valid/bpb"] == expected
    interrupt()
    facts.with_name("train.txt").write_text(story(200))
    assert "--text" in cli("resume", "piped", "--offline", refused=True).err


@pytest.mark.parametrize("is_old", [False, True])
def test_clearing_takes_every_entry_and_nothing_else(cli, is_old):
    cli("prepare", "bigram", "data.max_bytes=8000", "tokenizer.vocab_size=400")
    fetched = cache.entry(
        "downloads", cache.key_of("run"), lambda to: shutil.copytree(STORED / "gru", to / "gru")
    )
    (fetched / "gru/evaluations.jsonl").write_text("{}\n")
    entry = min(ROOT.glob("texts/*/"))
    if is_old:
        lose_the_manifests()
    mine = [
        ROOT / "texts/train.txt",
        ROOT / "texts/507f1f77bcf86cd799439011/train.txt",
        ROOT / "downloads/shakespeare/input.txt",
        entry / "notes.txt",
    ]
    for file in mine:
        file.parent.mkdir(exist_ok=True)
        file.write_text("mine")
    told = cli("cache", "--clear").err
    assert {p for p in ROOT.rglob("*") if p.is_file() and p.stat().st_size} == set(mine)
    assert not list(ROOT.glob("tokens/*")) and not fetched.exists()
    assert "texts/train.txt" in told and entry.name in told and "downloads/shakespeare" in told


HOLDER = """
import sys
from data_prep import cache
def fill(folder):
    (folder / "train.txt").write_text("text")
def slowly(folder):
    fill(folder)
    print("filling", flush=True)
    sys.stdin.readline()
made = cache.entry("texts", cache.key_of("made"), fill)
half = cache.entry("tokens", cache.key_of("half"), slowly)
print((made / "train.txt").read_text(), (half / "train.txt").read_text(), flush=True)
sys.stdin.readline()
"""


def test_what_a_live_process_uses_stays_and_what_a_killed_one_left_goes(cli):
    command = [sys.executable, "-P", "-c", HOLDER]
    idle = cache.entry("texts", cache.key_of("idle"), lambda to: (to / "train.txt").touch())
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"filling\n"
        told = cli("cache", "--clear").err
        assert "running command" in told and cache.key_of("made") in told and not idle.exists()
        holder.stdin.write(b"\n")
        holder.stdin.flush()
        assert holder.stdout.readline() == b"text text\n"
        holder.kill()
    assert not cli("cache", "--clear").err and not cached_files()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        holder.kill()
    assert not cli("cache", "--clear").err and not list(ROOT.rglob("*.txt"))


def test_a_killed_commands_copy_of_standard_input_goes_with_the_next_command(cli):
    with start("prepare", "bigram", "--text", "-", stdin=subprocess.PIPE) as process:
        (copy,) = wait_for(lambda: list(ROOT.rglob("standard input*")))
        cli("cache", "--clear")
        assert copy.exists()
        process.kill()
    cli("prepare", "bigram", "--text", "story.txt")
    assert not copy.parent.exists()
