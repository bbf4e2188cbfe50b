"""A mixture of runs, as a user makes and uses one."""

import json
import shutil
from pathlib import Path

import pytest

import zoo
from tests.helpers import TINY, documented, json_lines, python, story, tiny
from zoo.exports.public_record import public_record
from zoo.training.fitters.combining import CombiningFitter

QUIETLY = {"offline": True, "quiet": True}
WORDS = {"tokenizer.kind": "word", "data.documents": "lines"}


@pytest.fixture
def counted():
    for name, order in (("two", 2), ("three", 3)):
        zoo.run(
            "kneser-ney", WORDS | {"model.order": order}, text="story.txt", name=name, **QUIETLY
        )


def test_it_takes_its_members_text_and_tokens_and_outlives_them(counted, cli):
    ending = cli(
        "run", "mixture", "model.members=two, runs/three", "--name", "mix", "--offline"
    ).out
    assert "with no copying from the text that it scores" in ending
    rows = json_lines(cli("runs", "--json").out)
    assert rows[0]["name"] == "mix" and len({row["group"] for row in rows}) == 1
    listed = cli("runs")
    assert "without recent" in listed.out and "copies from the text" in listed.err
    cli("rm", "two", "three", "--yes")
    Path("story.txt").unlink()
    model = zoo.load("mix")
    assert model.recipe.model.members == ("two", "three")
    assert model.evaluate().bpb == pytest.approx(rows[0]["metrics"]["valid/bpb"], rel=1e-6)
    assert model.next_words("Ada sees the red ")[0][0] in ("cat", "dog", "fox", "owl", "고래")
    assert len(model.score("Ada sees the red cat", by_word=True).by_word) == 5
    assert len(model.generate("Ada", tokens=9, seed=0).split()) > 5


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (["model.members=two,nobody"], "no run 'nobody'"),
        (["model.members=two,runs/two"], "twice"),
        (["model.members=two,letters"], "different tokens"),
        (["model.members=alone"], "a mixture itself"),
        (["model.members=two", "tokenizer.kind=char"], "comes from the member two"),
        (["model.members=letters", "data.documents=lines"], "data.documents=stream"),
        (["model.members=" + ",".join("abcdefghi")], "at most 8"),
        (["model.recent=-1"], "model.recent"),
        (["--from", "two", "model.members=letters"], "different tokens"),
    ],
)
def test_members_that_do_not_go_together_are_refused_before_a_run_is_made(
    counted, cli, keys, cause
):
    zoo.run("bigram", {"tokenizer.kind": "char"}, text="story.txt", name="letters", **QUIETLY)
    if "alone" in keys[0]:
        zoo.run("mixture", WORDS, text="story.txt", name="alone", **QUIETLY)
    assert cause in cli("run", "mixture", *keys, "--name", "mix", "--offline", refused=True).err
    assert not Path("runs/mix").exists()


def test_a_sweep_takes_its_members_text_too(counted):
    keys = {"model.members": "runs/two", "model.recent": [0, 100]}
    for _ in range(2):
        table = zoo.sweep("mixture", keys, name="s", **QUIETLY)
    assert table["mean"].notna().all() and len([*Path("runs").glob("s-*")]) == 2


def test_an_export_can_be_a_member(counted, tmp_path):
    folder = zoo.load("two").export("kept", "arpa")
    with pytest.raises(zoo.UserError, match="give --text"):
        zoo.run("mixture", {"model.members": folder}, **QUIETLY)
    with pytest.raises(zoo.UserError, match="trained elsewhere"):
        zoo.run("mixture", {"model.members": folder / "model.arpa"}, **QUIETLY)
    model = zoo.run("mixture", {"model.members": folder}, text="story.txt", **QUIETLY)
    assert not model.source.record.doubts
    assert str(tmp_path) not in public_record(model.source.record).model_dump_json()


def test_a_member_that_trained_on_the_validation_text_marks_the_score(counted):
    lines = story().splitlines(keepends=True)
    Path("seen.txt").write_text("".join(lines[:60]))
    Path("new.txt").write_text(story(seed=5))
    keys = {"model.members": [zoo.load("two")]}
    model = zoo.run("mixture", keys, text="new.txt", valid="seen.txt", **QUIETLY)
    assert "had trained on" in " ".join(model.source.record.doubts)


def test_a_stopped_mixture_resumes_without_its_members(counted, monkeypatch):
    keys = {"model.members": "two"}
    whole = zoo.run("mixture", keys, **QUIETLY)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(CombiningFitter, "fit", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        zoo.run("mixture", keys, name="cut", **QUIETLY)
    shutil.rmtree("runs/two")
    assert zoo.resume("cut", **QUIETLY).metrics == whole.metrics


def test_the_same_name_is_the_same_run_only_with_the_same_members(counted):
    keys = {"model.members": "two"}
    first = zoo.run("mixture", keys, name="mix", **QUIETLY)
    assert zoo.run("mixture", keys, name="mix", **QUIETLY).source.record == first.source.record
    shutil.rmtree("runs/two")
    Path("runs/three").rename("runs/two")
    with pytest.raises(zoo.UserError, match="another member"):
        zoo.run("mixture", keys, name="mix", **QUIETLY)


def test_the_report_shows_each_parts_tokens_as_text(cli):
    Path("odd.txt").write_text(story().replace("cat", "<b>cat"))
    zoo.run("bigram", WORDS, text="odd.txt", name="a+b", **QUIETLY)
    zoo.run("mixture", {"model.members": "a+b"}, name="mix", **QUIETLY)
    cli("inspect", "mix", "--offline")
    page = Path("runs/mix/reports/inspect.html").read_text()
    section = page.partition("Which part predicted")[2].partition("<h2>")[0]
    assert "the run a+b" in section and "a match in the recent text" in section
    assert "&lt;b&gt;cat" in section and "<b>" not in section


@pytest.mark.long
def test_with_a_network_it_answers_without_tensorflow_and_as_on_keras():
    net = tiny("gru", {"train.max_steps": 40}, name="net")
    mixture = zoo.run("mixture", {"model.members": net}, name="mix", **QUIETLY)
    assert mixture.metrics["valid/bpb"] < net.metrics["valid/bpb"]
    code = (
        "import sys, zoo; print(zoo.load('mix').score('Ada sees the red cat').nats);"
        "assert not {'keras', 'tensorflow'} & set(sys.modules)"
    )
    on_keras = zoo.load("mix", backend="tensorflow").score("Ada sees the red cat")
    assert float(python(code)) == pytest.approx(on_keras.nats, rel=1e-4)


@pytest.mark.long
def test_a_users_own_class_goes_along_and_its_export_names_no_path(cli, tmp_path):
    script = documented("own-model.md", "zoo.Recurrent") + "\nNOTE = 'a private note'\n"
    Path("peephole.py").write_text(script)
    text = str(tmp_path / "story.txt")
    cli("run", "peephole.py", *TINY, "train.max_steps=9", "--text", text, "--offline")
    mixture = zoo.run("mixture", {"model.members": "peephole-1"}, name="mix", **QUIETLY)
    expected = mixture.score("Ada sees the red cat").nats
    folder = mixture.export("out")
    shutil.rmtree("runs")
    record = (folder / "run.json").read_text()
    assert "class Peephole" in json.loads(record)["members"][0]["script"]
    assert str(tmp_path) not in record and "private" not in record
    assert "holds its whole training text" in (folder / "README.md").read_text()
    found = python("import zoo; print(zoo.load('out').score('Ada sees the red cat').nats)")
    assert float(found) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("context_steps", "stopped_in", "not_again"),
    [
        (5, "fitting.fit_mixer", "matches.index_of"),
        (5, "fitting.fit_gate", "fitting.fit_mixer"),
        (0, "model.MixtureModel.nats", "fitting.fit_gate"),
        (None, "model.MixtureModel.step", "trial.context_mixing_pays"),
    ],
)
def test_a_mixture_carries_on_from_what_it_had_made(
    monkeypatch, context_steps, stopped_in, not_again
):
    def ctrl_c(*_):
        raise KeyboardInterrupt

    here = {"text": "story.txt", "offline": True}
    keys = {"model.gate_steps": 20, "model.context_steps": context_steps}
    whole = zoo.run("mixture", keys, **here)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(f"zoo.families.mixture.{stopped_in}", ctrl_c)
        zoo.run("mixture", keys, name="cut", **here)
    monkeypatch.setattr(f"zoo.families.mixture.{not_again}", None)
    assert zoo.resume("cut", offline=True).metrics == whole.metrics
    assert not [*Path("runs/cut").glob("checkpoints/*")]


@pytest.mark.parametrize("key", ["model.gate_steps", "model.context_steps"])
def test_a_mixture_with_other_steps_is_not_taken_for_the_same_run(key):
    zoo.run("mixture", {key: 5}, text="story.txt", name="mix", **QUIETLY)
    with pytest.raises(zoo.UserError, match=f"with another {key}"):
        zoo.run("mixture", text="story.txt", name="mix", **QUIETLY)
