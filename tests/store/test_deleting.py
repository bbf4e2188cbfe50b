"""We delete or replace only the files that we wrote."""

import contextlib
import io
import json
import os
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import click
import pytest

import zoo
from data_prep.errors import UserError
from data_prep.manifest import MANIFEST
from tests.helpers import STORED, STORED_RUNS, long_except
from zoo.cli.main import cli as group
from zoo.store.files import write_output
from zoo.store.run import Run

FOLDERS = [
    *(".", "docs", "docs/reports", "out/.git", "out/variables", "runs", "runs/theirs", "runs/m-1"),
    *("sweeps", "sweeps/theirs", "texts", f"texts/{'a1' * 12}", "tokens", "trusted", "downloads"),
    *("downloads/shakespeare", "tmp12345678", ".out.12345678", "mlruns"),
]
OUR_FOLDERS = ["runs/gru", "runs/gru/checkpoints", "runs/gru/reports", "runs/bigram", "out"]
OTHER_NAMES = [
    *("thesis.txt", "serve.py", "plot.png", "plot.svg", "plot.pdf", "inspect.html", "5-best.npz"),
    *("model.onnx", "summary.json", "sweep.png", "study.db", "train.txt", "input.txt", ".env"),
]
OUR_NAMES = ["run.json", "export.json", "recipe.py", "weights.npz", "tokenizer.json", "README.md"]
CONTENTS = [
    b"[]",
    b"{}",
    b'{"format": "keras", "run": "gru"}',
    b'{"format": 1, "files": {"thesis.txt": ""}}',
    b"<!doctype html><title>Mine</title>",
    b"\x89PNG\r\n\x1a\n" + bytes(40),
]


def write(path, content="mine"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(path)


def snapshot(paths):
    return {path: os.readlink(path) if path.is_symlink() else path.read_bytes() for path in paths}


def files_under(folder):
    return {path for path in Path(folder).rglob("*") if path.is_file()}


def names_under(folder):
    return {path.relative_to(folder).as_posix() for path in Path(folder).rglob("*")}


def export(cli, name, folder, *flags, **expected):
    return cli("export", name, folder, "--format", "embeddings", *flags, **expected)


def scatter(draw):
    """Write a user's files and links, with names like ours, beside our files and among them."""
    places = [Path(f, name) for f in FOLDERS for name in OTHER_NAMES + OUR_NAMES]
    places += [Path(f, name) for f in OUR_FOLDERS for name in OTHER_NAMES]
    foreign = []
    for path in draw.sample(places, len(places) // 2):
        write(path, draw.choice(CONTENTS))
        if foreign and draw.random() < 0.1:
            path.unlink()
            path.symlink_to(draw.choice([foreign[0], Path("docs"), Path("gone")]).absolute())
        foreign.append(path)
    return foreign


@pytest.mark.parametrize("seed", long_except(range(4), 1))
def test_no_command_changes_a_foreign_file(seed, cli, monkeypatch):
    draw = random.Random(seed)
    monkeypatch.setenv("ZOO_CACHE_DIR", ".")
    for name in ("gru", "bigram"):
        shutil.copytree(STORED / name, f"runs/{name}")
    export(cli, "gru", "out")
    foreign = [*scatter(draw), Path("story.txt")]
    before = snapshot(foreign)

    def some(*suffixes):
        return draw.sample([p for p in foreign if p.suffix in suffixes and not p.is_symlink()], 3)

    text = ["--text", "story.txt", "tokenizer.kind=word"]
    sweep = ["sweep", "bigram", "model.order=1,2", *text, "--offline", "--name"]
    allowed = [
        ["prepare", "bigram", *text],
        ["run", "bigram", *text, "--offline"],
        [*sweep, "fresh"],
        ["export", "gru", "out", "--format", "embeddings", "--force"],
        ["inspect", "bigram", "--offline", "--output", "docs/fresh.html"],
        ["compare", "gru", "bigram", "--plot", "docs/fresh.png"],
        ["eval", "bigram"],
        ["score", "bigram", "story.txt"],
        ["generate", "bigram", "--tokens", 2],
        ["neighbors", "gru", "cat"],
        ["cache", "--clear"],
    ]
    if seed == 0:
        allowed.append(["resume", "gru", "train.max_steps=61", "--offline"])
    careless = [
        [*sweep, "theirs"],
        *(["run", "bigram", *text, "--offline", "--name", name] for name in ("theirs", "m-1")),
        *(["export", "gru", f, "--format", "embeddings", "--force"] for f in FOLDERS),
        *(["rm", "--yes", name] for name in [*FOLDERS, "theirs", "out", ""]),
        *(["cp", "lstm", path] for path in [*some(".py"), *filter(Path.is_symlink, foreign)]),
        *(["runs", "--plot", path] for path in some(".png", ".svg", ".pdf")),
        *(["inspect", "bigram", "--offline", "--output", path] for path in some(".html", ".txt")),
    ]
    last = [["rm", "--yes", "gru", "bigram", "latest"], ["cache", "--clear"]]
    shuffled = draw.sample(allowed + careless, len(allowed) + len(careless))
    allowed += last
    for command in shuffled + last:
        refusals = () if command in allowed else (UserError, OSError, click.ClickException)
        with contextlib.suppress(*refusals):
            group.main(list(map(str, command)), standalone_mode=False)
        assert snapshot(foreign) == before, command
    assert not Path("runs/gru/weights.npz").exists() and not list(Path("tokens").glob("*/*.bin"))


@pytest.mark.long
def test_rm_leaves_no_file_of_a_run(stored, cli):
    parent = ["--from", "gru", "--text", "story.txt"]
    cli("run", "gru", "train.max_steps=2", *parent, "--offline", "--name", "a")
    cli("inspect", "bigram", "--offline")
    cli("eval", "gru", "--cache")
    write("runs/a/.sync.lock", "")
    write("runs/a/.run.json.123.partial")
    write("runs/a/checkpoints/.000000000009.npz.123.partial")
    assert not cli("rm", "--yes", "a", *STORED_RUNS).err
    assert not list(Path("runs").glob("[!.]*"))


def new_run(cli):
    cli("run", "bigram", "--text", "story.txt", "--offline", "--name", "a")
    return Path("runs/a")


@pytest.mark.parametrize("damaged", ["[!.r]*", "run.json", MANIFEST])
def test_a_damaged_run_goes_whole(cli, damaged):
    for file in new_run(cli).glob(damaged):
        file.write_bytes(bytes(9))
    assert not cli("rm", "--yes", "a").err and not Path("runs/a").exists()


def test_an_edited_script_stays_and_so_does_a_file_that_this_run_never_had(cli):
    mine = {write(new_run(cli) / "recipe.py"), write("runs/a/initial_weights.npz")}
    assert "initial_weights.npz, recipe.py" in cli("rm", "--yes", "a").err
    assert files_under("runs/a") == mine


def test_a_manifest_reaches_nothing_outside_its_folder(cli):
    folder, mine = new_run(cli), write("docs/thesis.txt")
    (folder / "link").symlink_to(mine.parent.absolute())
    names = ["../../docs/thesis.txt", str(mine.absolute()), "link/thesis.txt", "link"]
    write(folder / MANIFEST, json.dumps({"kind": "run", "files": dict.fromkeys(names)}))
    cli("rm", "--yes", "a")
    assert mine.exists() and (folder / "link").is_symlink()


@pytest.mark.parametrize("has_manifest", [True, False])
def test_a_deletion_that_is_cut_short_can_be_finished(cli, monkeypatch, has_manifest):
    whole, unlink = new_run(cli).rename("whole"), Path.unlink
    if not has_manifest:
        (whole / MANIFEST).unlink()
    # Without a manifest, it takes two files to know a run by.
    for deleted in range(len(files_under(whole)) - (1 if has_manifest else 2)):
        shutil.copytree(whole, "runs/a")
        calls = iter(range(100))

        def fallible(path, missing_ok=False, deleted=deleted, calls=calls):
            if path.parent.name == "a" and path.name != ".lock" and next(calls) == deleted:
                raise OSError(5, "Input/output error")
            unlink(path, missing_ok)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "unlink", fallible)
            cli("rm", "--yes", "a", refused=True)
        cli("rm", "--yes", "a")
        assert not Path("runs/a").exists(), deleted


def test_an_export_that_has_lost_its_manifest_is_not_replaced(stored, cli):
    export(cli, "gru", "out")
    Path("out", MANIFEST).unlink()
    assert "not an empty folder" in export(cli, "gru", "out", "--force", refused=True).err


def test_rm_names_what_stays(stored, cli):
    for name in ("thesis.txt", "checkpoints/best.npz", "reports/notes.html"):
        write(f"runs/gru/{name}")
    assert "checkpoints, reports, thesis.txt" in cli("rm", "--yes", "gru").err
    assert len(files_under("runs/gru")) == 3
    assert not re.search(r"\bgru", "".join(vars(cli("runs")).values()))
    assert "is not a run" in cli("run", "bigram", "--name", "gru", refused=True).err


def test_a_copied_record_vouches_for_no_other_file(stored, cli):
    mine = {write(f"w/{name}") for name in ("thesis.txt", "recipe.py", "weights.npz")}
    shutil.copy("runs/gru/run.json", "w")
    assert "recipe.py, thesis.txt, weights.npz" in cli("rm", "--yes", "w").err
    assert files_under("w") == mine


def test_rm_follows_no_link(stored, cli):
    Path("runs/gru/checkpoints").rename("disk")
    Path("runs/gru/checkpoints").symlink_to(Path("disk").absolute())
    Path("runs/link").symlink_to("lstm")
    assert "link" in cli("rm", "--yes", "link", refused=True).err
    assert "checkpoints" in cli("rm", "--yes", "gru").err
    assert Path("disk/000000000060.npz").exists() and Path("runs/lstm/run.json").exists()


def test_rm_spares_a_run_in_training_and_the_others_named_with_it(stored, cli):
    with Run(Path("runs/gru")).claimed():
        assert "still training" in cli("rm", "--yes", "lstm", "gru", refused=True).err
    assert Path("runs/lstm/run.json").exists()


@pytest.mark.parametrize("kept", [None, 0, 40, 300])
def test_latest_never_passes_over_a_damaged_run(stored, cli, kept):
    cli("run", "bigram", "--text", "story.txt", "--offline", "--name", "new")
    record = Path("runs/new/run.json")
    if kept is None:
        record.unlink()
    else:
        os.truncate(record, kept)
    for folder in (f for f in Path("runs").glob("[!.]*") if f.name != "new"):
        stated = json.loads((folder / "run.json").read_text())
        write(folder / "run.json", json.dumps(stated | {"created": 1e9}))
    before = files_under("runs")
    for command in (["rm", "--yes"], ["eval"]):
        told = cli(*command, "latest", refused=True).err
        assert "new/run.json is damaged" in told and "`zoo rm new`" in told
    assert files_under("runs") == before and "zoo rm new" in cli("runs").err
    cli("rm", "--yes", "new")
    assert not Path("runs/new").exists() and zoo.load("latest")


def test_latest_passes_over_older_damage_and_other_programs_runs(stored, cli):
    newest = zoo.load("latest").name
    oldest = next(name for name in ("bigram", "gru") if name != newest)
    os.truncate(f"runs/{oldest}/run.json", 300)
    write("runs/theirs/run.json", '{"status": "COMPLETED"}')
    assert zoo.load("latest").name == newest
    cli("rm", "--yes", "theirs", refused=True)


def test_a_short_or_empty_name_selects_no_run(stored, cli, monkeypatch):
    identity = Run(Path("runs/gru")).record.id
    for length in (1, 3):
        assert "at least 4" in cli("rm", "--yes", identity[:length], refused=True).err
    assert zoo.load(identity[:4]).name == "gru"
    monkeypatch.chdir("runs/gru")
    cli("rm", "--yes", "", refused=True)


@pytest.mark.parametrize("target", ["docs", ".."])
@pytest.mark.parametrize("content", CONTENTS)
def test_a_file_named_export_json_does_not_make_an_export(cli, monkeypatch, target, content):
    write("docs/export.json", content)
    write("docs/thesis.txt")
    write("docs/work/a.txt")
    monkeypatch.chdir("docs/work" if target == ".." else ".")
    before = snapshot(files_under(target))
    assert "not an empty folder" in export(cli, STORED / "gru", target, "--force", refused=True).err
    assert snapshot(files_under(target)) == before


def as_the_first_release_left_it(folder):
    Path(folder, MANIFEST).unlink()
    stated = json.loads(Path(folder, "export.json").read_text())
    write(f"{folder}/export.json", json.dumps({key: stated[key] for key in ("format", "run")}))
    card = (
        "# a\n\nA language model (ngram) by the recipe a of keras-lm-zoo. `run.json` holds every "
        "setting.\n\n| score | value |\n|---|---|\n\nRun this in the export's folder:\n\n"
        "```python\nimport numpy as np\n```\n"
    )
    write(f"{folder}/README.md", card)


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize(
    ("name", "format"),
    [("lstm", "embeddings"), pytest.param("bigram", "savedmodel", marks=pytest.mark.long)],
)
def test_force_replaces_the_exports_own_files_alone(stored, cli, name, format, is_old):
    export(cli, "gru", "clean")
    cli("export", name, "out", "--format", format)
    if is_old:
        as_the_first_release_left_it("out")
    mine = snapshot([write("out/.git/HEAD"), write("out/serve.py"), write("out/recipe.py")])
    export(cli, "gru", "out", "--force")
    assert snapshot(mine) == mine
    assert names_under("out") == names_under("clean") | {
        ".git",
        ".git/HEAD",
        "serve.py",
        "recipe.py",
    }
    assert all((Path("out") / f.name).read_bytes() == f.read_bytes() for f in files_under("clean"))


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize("file", ["README.md", "tokenizer.model"])
def test_force_refuses_to_replace_an_edited_or_added_file(stored, cli, file, is_old):
    export(cli, "gru", "out")
    if is_old:
        as_the_first_release_left_it("out")
    with Path("out", file).open("a") as edited:
        edited.write("My notes.\n")
    before = snapshot(files_under("out"))
    assert file in export(cli, "lstm", "out", "--force", refused=True).err
    assert snapshot(files_under("out")) == before


def test_a_failure_at_any_move_restores_the_earlier_export(stored, cli, monkeypatch):
    export(cli, "gru", "out")
    before, rename = snapshot(files_under("out")), Path.rename
    for failing in range(2 * len(before)):
        calls = iter(range(100))

        def fallible(source, target, failing=failing, calls=calls):
            if next(calls) == failing:
                raise OSError(5, "Input/output error")
            return rename(source, target)

        monkeypatch.setattr(Path, "rename", fallible)
        export(cli, "lstm", "out", "--force", refused=True)
        assert snapshot(files_under("out")) == before


KILLED_AT_THE_FIRST_RECORD = """
import os
from zoo.cli.main import main
from zoo.store import files
files.write_json = lambda *_: os._exit(9)
main()
"""


@pytest.mark.parametrize(
    ("command", "later"),
    [
        (["export", STORED / "gru", "out", "--format", "embeddings"], ["cache", "--clear"]),
        (["export", STORED / "gru", "empty", "--format", "embeddings"], None),
        (["run", "bigram", "--text", "story.txt", "--offline"], None),
    ],
)
def test_a_killed_commands_draft_is_cleared_by_a_later_one(cli, monkeypatch, command, later):
    monkeypatch.setenv("ZOO_CACHE_DIR", "cache")
    Path("empty").mkdir()
    killed = [sys.executable, "-P", "-c", KILLED_AT_THE_FIRST_RECORD, *command]
    assert subprocess.run(killed).returncode == 9
    assert list(Path().rglob(".zoo-scratch-*/**/tokenizer.json"))
    cli(*later or command)
    assert all(path.parts[0] == "cache" for path in Path().rglob(".zoo-scratch-*"))


def figure(format, **size):
    from matplotlib.figure import Figure

    picture = io.BytesIO()
    Figure(**size).savefig(picture, format=format)
    return picture.getvalue()


@pytest.mark.parametrize("format", ["png", "svg", "pdf"])
def test_a_plot_replaces_our_own_but_not_the_users(stored, cli, format):
    def plot(*runs, **expected):
        return cli("compare", *runs, "--plot", path, **expected)

    path = write(f"plot.{format}", figure(format))
    assert "delete this one" in plot("gru", refused=True).err
    theirs = figure(format, figsize=(10.2, 3.8), dpi=110)  # the size of ours
    path.write_bytes(theirs)
    plot("gru", refused=True)
    assert path.read_bytes() == theirs
    path.unlink()
    plot("gru")
    first = path.read_bytes()
    plot("gru", "lstm")
    second = path.read_bytes()
    assert second != first
    path.write_bytes(second[:2000] + b" " + second[2000:])
    plot("gru", refused=True)


def test_a_signed_picture_is_the_same_picture():
    from PIL import Image

    write_output(Path("a.png"), figure("png"))
    Image.open("a.png").verify()
    assert Image.open("a.png").tobytes() == Image.open(io.BytesIO(figure("png"))).tobytes()
    write_output(Path("a.svg"), figure("svg"))
    assert ElementTree.parse("a.svg").getroot().tag.endswith("svg")


def test_an_output_may_be_an_empty_file_or_a_link():
    Path("link.html").symlink_to("target.html")
    for path in (write("empty.html", ""), Path("link.html")):
        write_output(path, b"<p>first")
        write_output(path, b"<p>second")
        assert path.read_bytes().startswith(b"<p>second")
    assert Path("link.html").is_symlink()
    with pytest.raises(UserError, match="is a folder"):
        write_output(Path(), b"<p>")
