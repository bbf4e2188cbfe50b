"""A score whose text may not be new is marked wherever it stands, and edited code is new code."""

import csv
import io
import json
import shutil
import textwrap
from pathlib import Path

import pytest

import zoo
from tests.data_prep.test_splitting import Writer
from tests.helpers import json_lines, tiny
from zoo.settings.code_digest import code_digest, is_edited

CELL = """
from keras import ops

import zoo

GAIN = 1.0


def squash(x):
    return ops.tanh(x)


class Mine(zoo.Recurrent):
    def step(self, x, r, carry):
        h = squash(GAIN * x + r)
        return (h,), (h,)
"""


def counted(name, text, overrides=None, recipe="kneser-ney"):
    return zoo.run(recipe, overrides, text=text, name=name, offline=True, quiet=True)


def defined(code):
    scope = {"__name__": "notebook"}
    exec(code, scope)
    return scope["Mine"]


@pytest.fixture
def editions():
    text = Writer(0).passage(120)
    Path("twice.txt").write_text(f"{textwrap.fill(text, 60)}\n{textwrap.fill(text, 75)}\n")
    return "twice.txt"


def test_repeated_records_score_as_fresh_text_does_and_rank_the_same():
    writer = Writer(0)
    texts, fresh = ([writer.passage(2) for _ in range(count)] for count in (400, 60))
    Path("fresh.jsonl").write_text("".join(json.dumps({"text": one}) + "\n" for one in fresh))
    models = [counted(f"n{n}", zoo.Documents(texts * 2), {"model.order": n}) for n in (2, 3, 6)]
    held, new = zip(
        *((m.metrics["valid/bpb"], m.evaluate("fresh.jsonl").bpb) for m in models), strict=True
    )
    assert held == pytest.approx(new, rel=0.05)
    assert held.index(min(held)) == new.index(min(new))


def test_what_was_left_out_and_what_was_kept_stand_in_every_table(cli, editions):
    clean, kept = counted("clean", editions), counted("kept", editions, {"data.repeats": "keep"})
    assert kept.metrics["valid/bpb"] < clean.metrics["valid/bpb"] / 2
    rows = {row["name"]: row for row in json_lines(cli("runs", "--json").out)}
    gone = rows["clean"]["left_out_bytes"]
    assert 500 < gone < 2000 and not rows["clean"]["doubts"]
    assert rows["kept"]["doubts"] == [
        "100% of its validation text also stands in its training text."
    ]
    for command in (
        ["runs"],
        ["runs", "--markdown"],
        ["compare", "clean", "kept", "--html", "a.html"],
    ):
        shown = cli(*command)
        assert f"{kept.metrics['valid/bpb']:.4f}†" in shown.out and f"{gone:,} bytes" in shown.out
        assert f"{clean.metrics['valid/bpb']:.4f}†" not in shown.out and "† kept: 100%" in shown.err
    page = Path("a.html").read_text()
    assert f"{kept.metrics['valid/bpb']:.4f}†" in page and f"{gone:,} bytes" in page
    table = {
        row["name"]: row["doubts"] for row in csv.DictReader(io.StringIO(cli("runs", "--csv").out))
    }
    assert table == {"kept": rows["kept"]["doubts"][0], "clean": ""}
    assert "†" in cli("eval", "kept").err
    swept = cli("sweep", "kneser-ney", "data.repeats=drop,keep", "--text", editions, "--offline")
    assert {("keep" in row, "†" in row) for row in swept.out.splitlines()[1:3]} == {
        (True, True),
        (False, False),
    }


def test_a_run_from_before_is_marked_once_another_has_found_copies(cli, editions):
    Path("end.txt").write_text(Path(editions).read_text()[-1500:])
    given = {"data.valid": "end.txt"}
    old = counted("old", editions, given | {"data.repeats": "keep"}).folder / "run.json"
    record = json.loads(old.read_bytes())
    del record["left_out"], record["doubts"], record["settings"]["data.repeats"]
    old.write_text(json.dumps(record))
    assert "†" not in cli("runs").out and zoo.load("old").recipe.data.repeats == "keep"
    counted("new", editions, given)
    assert "† old: Copies" in cli("runs").err


def test_a_score_on_a_few_bytes_or_on_repeats_is_marked(cli):
    Path("few.txt").write_text("\n".join(Writer(seed).sentence(3) for seed in range(5)))
    Path("dice.txt").write_text("\n".join(Writer(0).random.choices("123456", k=3000)))
    for name in ("few", "dice"):
        counted(name, f"{name}.txt", recipe="bigram")
    rows = {row["name"]: row["doubts"] for row in json_lines(cli("runs", "--json").out)}
    size = len(Writer(4).sentence(3)) + 1
    assert rows == {
        "few": [f"Its validation text has only {size} bytes, so its score is mostly luck."],
        "dice": ["100% of its validation text also stands in its training text."],
    }


@pytest.mark.parametrize("between", ["\n\n", "\n", "\n<|endoftext|>\n"])
def test_a_text_that_the_model_trained_on_is_marked_with_the_share(cli, monkeypatch, between):
    def evaluated(name):
        return json_lines(cli("eval", "mine", name, "--json").out)[0]

    monkeypatch.setenv("ZOO_CACHE_DIR", "cache")
    writer = Writer(0)
    parts = [writer.passage(2) for _ in range(400)]
    texts = {
        "my": parts[:200],
        "half": parts[100:300],
        "fresh": parts[300:350],
        "valid": parts[350:],
    }
    for name, some in texts.items():
        Path(f"{name}.txt").write_text(between.join(some))
    counted("mine", "my.txt", {"data.valid": "valid.txt", "tokenizer.kind": "byte"}, "bigram")
    assert evaluated("half.txt")["trained_share"] == pytest.approx(0.5, abs=0.03)
    assert [evaluated("fresh.txt")[key] for key in ("trained_share", "doubts")] == [0, []]
    shutil.rmtree("cache")
    shown = cli("eval", "mine", "my.txt")
    assert shown.out.endswith("†\n") and "† 100% of this text also stands in" in shown.err
    shutil.rmtree("cache")
    Path("my.txt").unlink()
    assert evaluated("half.txt")["trained_share"] is None
    assert "was not checked" in cli("eval", "mine", "half.txt").err


@pytest.mark.long
def test_fine_tuning_is_marked_only_if_an_ancestor_saw_the_text(monkeypatch):
    def doubts(name, text, parent):
        tiny(overrides={"train.max_steps": 1}, text=text, name=name, start_from=parent)
        return " ".join(json.loads(Path("runs", name, "run.json").read_bytes())["doubts"])

    monkeypatch.setenv("ZOO_CACHE_DIR", "cache")
    writer = Writer(0)
    lines = [writer.sentence() for _ in range(400)]
    tiny(overrides={"train.max_steps": 1}, text=zoo.Documents(lines[:300]), name="first")
    assert not doubts("next", zoo.Documents(lines[3:]), "first")
    assert not doubts("other", "story.txt", "next")
    Path("seen.txt").write_text("\n".join(lines[:200]))
    assert "had trained on" in doubts("seen", "seen.txt", "other")
    shutil.rmtree("cache")
    assert "may have seen" in doubts("unknown", "seen.txt", "first")


@pytest.mark.parametrize(
    ("old", "new", "differs"),
    [
        ("x + r", "x - r", True),
        ("GAIN = 1.0", "GAIN = 0.5", True),
        ("ops.tanh", "ops.relu", True),
        ("zoo.Recurrent", "zoo.RNN", True),
        ("    def step", "    biases = 2\n\n    def step", True),
        ("        h =", '        """One step."""\n        # A comment.\n\n        h =', False),
        ("import zoo", "import zoo\ntanh = 3", False),
    ],
)
def test_the_digest_follows_what_a_cell_computes(old, new, differs):
    digests = [code_digest(defined(code)) for code in (CELL, CELL.replace(old, new))]
    assert is_edited(*digests) == differs


def test_a_cell_has_one_digest_in_a_script_and_in_a_notebook():
    scope = {"__name__": "cells"}
    for cell in CELL.split("\n\n\n"):
        exec(cell, scope)
    assert code_digest(scope["Mine"]) == code_digest(defined(CELL))


@pytest.mark.long
def test_an_edited_cell_is_never_answered_with_the_old_run_or_pooled_with_it():
    def run(code, name, seed=0, **options):
        return tiny(
            zoo.Recipe(model=defined(code)(), seed=seed),
            {"train.max_steps": 2},
            name=name,
            **options,
        )

    edited = CELL.replace("x + r", "x - r")
    first = run(CELL, "mine").metrics
    assert run(CELL, "mine").metrics == first
    with pytest.raises(zoo.UserError, match="another model's code"):
        run(edited, "mine")
    for use in (
        lambda: zoo.load("mine").score("Ada"),
        lambda: zoo.resume("mine", {"train.max_steps": 4}),
    ):
        with pytest.raises(zoo.UserError, match="code of Mine has changed since mine"):
            use()
    run(edited, "second", seed=1)
    table = zoo.compare("mine", "second")
    assert table["seeds"].tolist() == [1, 1] and table["model.code"].nunique() == 2
    assert run(edited, "tuned", start_from="mine").score("Ada").nats > 0


def test_several_recipes_are_refused_in_a_sentence():
    with pytest.raises(zoo.UserError, match="is a list"):
        zoo.run(["lstm", "gru"])
