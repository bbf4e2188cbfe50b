import csv
import io
import os
import re
from pathlib import Path

import pytest

import zoo
from tests.helpers import ROOT, TINY, json_lines, python, shell
from zoo.api.doctor import why_unused
from zoo.cli.main import cli as group


def test_help_ls_and_import_load_no_framework_and_change_nothing():
    code = """
import os, sys, signal, logging, random
def state():
    return dict(os.environ), signal.getsignal(2), list(logging.root.handlers), random.getstate()
before = state()
import zoo
zoo.load, zoo.run
from zoo.cli.main import cli
for arguments in (["--help"], ["ls"], ["show", "lstm"], ["runs"]):
    cli.main(arguments, standalone_mode=False)
assert not {"keras", "tensorflow", "jax", "mlflow", "matplotlib", "optuna"} & set(sys.modules)
assert state() == before, [a for a, b in zip(state(), before) if a != b]
"""
    assert "ptb-lstm" in python(code)
    assert os.listdir() == ["story.txt"]


def test_help_and_ls_import_nothing_that_is_slow():
    code = """
import sys
from zoo.cli.main import cli
for arguments in (["--help"], ["ls"]):
    cli.main(arguments, standalone_mode=False)
print(*sys.modules)
"""
    imported = set(python(code).splitlines()[-1].split())
    slow = {"pandas", "scipy", "sentencepiece", "rich.console", "filelock", "zoo.store.run"}
    assert "zoo.api.catalogue" in imported and not slow & imported


def test_ls_fits_100_columns_and_leads_with_the_recipes_for_any_text(cli):
    out = cli("ls").out
    assert max(map(len, out.splitlines())) <= 100
    general, benchmarks, trained = (
        [line.split()[0] for line in table.splitlines()[1:]] for table in out.split("\n\n")
    )
    assert out.startswith("for any text") and {"lstm", "kneser-ney", "gpt2"} <= {*general}
    assert not any(re.match("ptb|wikitext|shakespeare|tinystories", name) for name in general)
    scripts = (path.stem.replace("_", "-") for path in (ROOT / "recipes").glob("[!_]*.py"))
    assert (
        sorted(general + benchmarks) == sorted(["auto", *scripts]) and "zoo:shakespeare" in trained
    )


@pytest.mark.parametrize("command", group.commands)
def test_every_command_has_help_and_is_documented(cli, command):
    assert "Usage: zoo" in cli(command, "--help").out
    assert f"zoo {command}" in (ROOT / "README.md").read_text()


@pytest.mark.parametrize(
    ("arguments", "parameters"),
    [
        (["ptb-lstm"], 2_090_400),
        (["ptb-lstm-tied"], 13_275_200),
        (["tinystories-mlp"], 2_560_512),
        (["tinystories-mlp", "model.context=12"], 2_757_120),
    ],
)
def test_published_sizes(cli, arguments, parameters):
    assert json_lines(cli("show", *arguments, "--json").out)[0]["parameters"] == parameters


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["lstn"], "did you mean lstm"),
        (["lstm", "model.hiden_size=3"], "did you mean model.hidden_size"),
        (["lstm", "bigram", "train.epoch=3"], "did you mean train.epochs"),
        (["lstm", "train.epochs=soon"], "train.epochs cannot be 'soon'"),
        (["lstm", "train.learning_rate=nan"], "train.learning_rate"),
        (["bigram", "model.order=0"], "model.order"),
        (["lstm", "--text", "missing.txt"], "missing.txt"),
        (["lstm", "--text", "short.txt"], "too short"),
        (["lstm", "tokenizer.vocab_size=100"], "alphabet"),
        (["lstm", "model.hidden_size=1000000", "--text", "story.txt"], "GB of memory"),
        (["lstm", "--text", "story.txt", "--device", "gpu"], "sees no GPU"),
        (["lstm", "--name", "../x"], "cannot be named"),
        (["story.txt"], "--text"),
        (["lstm", "--bakend", "jax"], "--backend"),
        (["seed=1"], "name a recipe"),
    ],
)
def test_what_cannot_work_is_refused_before_a_run_is_made(cli, arguments, message):
    Path("short.txt").write_text("Too few words.\nTo train on.\n")
    assert message in cli("run", *arguments, refused=True).err
    assert not Path("runs").exists() and not Path("mlflow.db").exists()


def test_a_copied_recipe_runs_as_edited(cli):
    cli("cp", "bigram", "mine.py")
    assert "exists" in cli("cp", "lstm", "mine.py", refused=True).err
    Path("mine.py").write_text(Path("mine.py").read_text().replace("order=2", "order=3"))
    cli("run", "mine.py", "--text", "story.txt", "--offline")
    assert zoo.load("mine-1").recipe.model.order == 3


@pytest.mark.long
def test_several_recipes_end_in_a_ranked_table_without_library_noise():
    arguments = ["run", "lstm", "bigram", *TINY, "train.max_steps=5", "--offline", "--text", "-"]
    done = shell(*arguments, input=Path("story.txt").read_text())
    assert [line.split()[0] for line in done.stdout.splitlines()[-3:]] == [
        "run",
        "bigram-1",
        "lstm-1",
    ]
    plan, first, second, *advice = done.stderr.splitlines()
    assert plan.startswith("This race has 2 runs"), done.stderr
    assert first.startswith("[1/2] lstm-1: ") and second.startswith("[2/2] bigram-1: "), done.stderr
    assert len(advice) == 1, done.stderr
    assert advice[0].startswith(("A model that was trained with one seed", "lstm-1 was still"))


def test_json_is_alone_on_standard_output(cli):
    runs = json_lines(cli("run", "bigram", "kneser-ney", "--offline", "--json").out)
    assert [(run["name"], run["run_id"]) for run in runs] == [
        ("bigram-1", None),
        ("kneser-ney-1", None),
    ]
    assert runs[1]["metrics"]["valid/bpb"] < runs[0]["metrics"]["valid/bpb"]


def test_compare_shows_what_differs_and_whether_it_is_luck(stored, cli):
    cli("run", "bigram", "tokenizer.kind=byte", "--text", "story.txt", "--offline")
    same = cli("compare", "bigram", "bigram-1")
    assert "luck" in same.out and not same.err
    other = cli("compare", "bigram", "lstm", "--plot", "curves.png", "--html", "page.html")
    assert "Perplexity" not in Path("page.html").read_text("utf-8")  # it has no such column
    assert "tokenizer.kind" in other.out and "data.encoding" not in other.out
    assert "is better on this text" in other.out and "across tokenizers" in other.err
    assert Path("curves.png").read_bytes().startswith(b"\x89PNG")
    first, second = json_lines(cli("compare", "bigram", "lstm", "--json").out)
    gap = second["metrics"]["valid/bpb"] - first["metrics"]["valid/bpb"]
    assert second["difference"]["low"] < gap < second["difference"]["high"]
    assert second["difference"]["bpb"] == pytest.approx(gap)
    assert "different texts" in cli("compare", "lstm", "gru").err


def test_names_stay_text_in_every_table(cli):
    name = "=1+1 [red]|$x$\x1b[0m"
    cli("run", "bigram", "--text", "story.txt", "--experiment", name, "--offline")
    assert "=1+1 [red]|$x$\\x1b[0m" in cli("runs").out
    assert r"=1+1 \[red\]\|\$x\$" in cli("runs", "--markdown").out
    (row,) = csv.DictReader(io.StringIO(cli("runs", "--csv").out))
    assert row["experiment"].startswith("'=1+1") and float(row["valid/bpb"]) > 0
    assert json_lines(cli("runs", "--json").out)[0]["experiment"] == name


@pytest.mark.long
def test_rm_asks_first(stored, cli):
    assert "nothing was deleted" in shell("rm", "gru", input="n\n", code=1).stderr
    assert "nothing was deleted" in shell("rm", "gru", input="", code=1).stderr
    cli("rm", "gru", "nothing", "--yes", refused=True)
    assert Path("runs/gru").exists()
    shell("rm", "gru", input="y\n")
    assert not Path("runs/gru").exists() and Path("runs/lstm").exists()


@pytest.mark.long
def test_doctor_says_why_a_gpu_goes_unused(cli, monkeypatch):
    Path("nvidia-smi").write_text("#!/bin/sh\necho 'Test Card, 1.0'\n")
    Path("nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path.cwd()}{os.pathsep}{os.environ['PATH']}")
    report = cli("doctor").out
    assert "Test Card" in report and "CUDA_VISIBLE_DEVICES='-1' hides it" in report
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    monkeypatch.setattr("importlib.metadata.distributions", list)
    assert "[cuda]" in why_unused("tensorflow", [])


def test_every_package_is_found_for_the_wheel(monkeypatch):
    monkeypatch.chdir(ROOT)
    distribution = pytest.importorskip("setuptools").Distribution()
    distribution.parse_config_files(["setup.cfg"])
    distribution.set_defaults()
    folders = (f.parent for top in ("zoo", "data_prep") for f in (ROOT / top).rglob("__init__.py"))
    found = {".".join(folder.relative_to(ROOT).parts) for folder in folders}
    shipped = {f"zoo_recipes.trained.{path.name}" for path in (ROOT / "recipes/trained").iterdir()}
    assert set(distribution.packages) == found | shipped | {"zoo_recipes", "zoo_recipes.trained"}
