"""The trained models that come with the package."""

import json
import re
import shlex
from pathlib import Path

import pytest

import zoo
from data_prep import folders
from tests.helpers import ROOT, data_path, json_lines, python, users_environment
from zoo.store.shipped import shipped_folders, shipped_root

TEXTS = {"zoo:shakespeare": None, "zoo:stories": "tinystories-sample", "zoo:korean": "korean"}


def test_they_are_listed_with_cards_and_are_small(cli):
    assert {one["name"] for one in json_lines(cli("ls", "--trained", "--json").out)} == {*TEXTS}
    assert sum(file.stat().st_size for file in shipped_root().glob("*/*")) < 10_000_000
    for name, folder in shipped_folders().items():
        card, record = cli("show", name).out, json.loads((folder / "run.json").read_bytes())
        assert name in cli("ls").out and f"{record['metrics']['valid/bpb']:.4f}" in card
        assert not record["samples"] and not (folder / "held_out.npz").exists()


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.long
def test_the_score_on_the_card_is_what_the_weights_give(name):
    folder = data_path(TEXTS[name] or "shakespeare")
    paths = [folder / "valid.txt"] if TEXTS[name] else []
    code = "import sys, zoo; print(zoo.load(sys.argv[1]).evaluate(*sys.argv[2:]).bpb)"
    bpb = float(python(code, name, *paths, env=users_environment()))
    assert bpb == pytest.approx(zoo.load(name).metrics["valid/bpb"], 1e-5)


@pytest.mark.long
def test_one_stands_wherever_a_run_does_and_is_never_written_to(cli):
    name, before = "zoo:shakespeare", folders.checksums(shipped_root())
    verse = cli("generate", name, "--prompt", "ROMEO:", "--seed", 0).out
    assert verse.startswith("ROMEO:\n") and verse.count("\n") > 8
    assert "␣queen" in cli("neighbors", name, "king").out
    assert name in cli("compare", name, "zoo:stories", "--html", "page.html").out
    cli("inspect", name, "--text", "story.txt")
    assert "Gradient flow" in Path("reports/shakespeare/inspect-story-txt.html").read_text("utf-8")
    settings = {"train.max_steps": 12, "train.batch_size": 4, "train.learning_rate": 3e-3}
    tuned = zoo.run("lstm", settings, text="story.txt", start_from=name, offline=True)
    line = "Bo sees the red cat and Cy finds a dog ."
    assert tuned.score(line).nats < 0.8 * zoo.load(name).score(line).nats
    for command in (["rm", "-y", name], ["resume", name], ["sync", name], ["run", name]):
        cli(*command, refused=True)
    assert "zoo:stories" in cli("generate", "zoo:story", refused=True).err
    assert folders.checksums(shipped_root()) == before


def test_the_verse_in_the_readme_is_what_its_command_writes(cli):
    readme = (ROOT / "README.md").read_text("utf-8")
    command, verse = re.search(r"^zoo (.*)\n```\n\n```text\n([^`]*)", readme, re.M).groups()
    assert cli(*shlex.split(command)).out == verse
