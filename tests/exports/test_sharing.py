"""What an export and a logged model give away: the model, and nothing of who made it or where."""

import errno
import json
import os
import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import sentencepiece

import zoo
from data_prep import folders
from tests.helpers import ROOT, STORED, client_for, documented, source_of, story, tiny
from zoo.exports.public_record import public_record
from zoo.exports.public_script import public_script
from zoo.store.run import Run
from zoo.store.shipped import shipped_folders

SECRET = "s3cr3t"
DOUBT = "Its parent elder may have seen this text."


def leaks(folder):
    """The files, and the members of archives, that hold the secret or a path of this machine."""
    signs = [SECRET, Path.cwd(), ROOT, Path(sys.prefix, "lib"), os.environ["ZOO_CACHE_DIR"]]
    contents = {name: Path(folder, name).read_bytes() for name in folders.files_in(Path(folder))}
    for name in [name for name in contents if name.endswith((".keras", ".npz"))]:
        with zipfile.ZipFile(Path(folder, name)) as archive:
            contents |= {f"{name}/{part}": archive.read(part) for part in archive.namelist()}
    assert len(contents) > 4
    forms = [str(sign).encode(code) for sign in signs for code in ("utf-8", "utf-32-le")]
    return [name for name, data in contents.items() if any(form in data for form in forms)]


def private_run(kind):
    """A stored run with the secret wherever a user's words or their machine's can stand."""
    folder = Path(shutil.copytree(STORED / kind, f"runs/{kind}"))
    record = json.loads((folder / "run.json").read_bytes())
    words = ("problem", "description", "sweep", "sweep_id", "corpus", "experiment")
    record |= dict.fromkeys([*words, "of_a_later_release"], SECRET)
    paths = {key: [f"/home/{SECRET}/a.txt"] for key in ("data.text", "data.valid", "data.test")}
    record["settings"] |= paths | {"tokenizer.file": f"/home/{SECRET}/a.model"}
    record |= {"overrides": paths, "trial_settings": paths, "text_choices": [SECRET]}
    record |= {"samples": [{"prompt": SECRET, "continuation": SECRET}], "doubts": [DOUBT]}
    record["left_out"] = {"bytes": 7, "documents": 1}
    record["system"] |= dict.fromkeys(["user", "git.commit", "git.branch", "platform"], SECRET)
    record["reading"]["column"] = f"Patient {SECRET} was told on Monday."
    record["splits"]["train"]["first_line"] = SECRET
    (folder / "run.json").write_text(json.dumps(record))
    for name in ("fingerprints.npz", "notes.txt", "recipe.py"):
        (folder / name).write_text(SECRET)
    return Run(folder)


@pytest.mark.parametrize(
    ("format", "kind"),
    [
        ("savedmodel", "bigram"),
        ("keras", "mlp"),
        pytest.param("onnx", "cbow", marks=pytest.mark.long),
        pytest.param("litert", "cbow", marks=pytest.mark.long),
        ("arpa", "kneser-ney"),
        pytest.param("embeddings", "gru", marks=pytest.mark.long),
    ],
)
def test_no_byte_of_an_export_tells_of_its_maker(format, kind, cli):
    private_run(kind)
    cli("export", kind, "out", "--format", format)
    assert leaks("out") == []
    run, export = zoo.load(kind), zoo.load("out")
    assert export.evaluate("story.txt").bpb == run.evaluate("story.txt").bpb
    assert source_of("out").record.left_out.bytes == 7
    card = Path("out/README.md").read_text("utf-8")
    assert card.index("| valid/") < card.index(DOUBT) < card.index("```python")


@pytest.mark.long
def test_an_export_is_fine_tuned_and_compared_like_its_run(cli):
    private_run("cbow")
    cli("export", "cbow", "out", "--format", "embeddings")
    table = zoo.compare(["cbow", "out"])
    assert table["valid/bpb"].nunique() == table["group"].nunique() == 1 and len(table) == 2
    tuned = [
        zoo.run("cbow", {"train.max_steps": 2}, text="story.txt", start_from=parent, offline=True)
        for parent in ("cbow", "out")
    ]
    assert tuned[0].metrics["valid/bpb"] == tuned[1].metrics["valid/bpb"]


@pytest.mark.long
def test_a_logged_model_tells_nothing_either_and_the_leaderboard_marks_a_doubt(cli):
    run = private_run("bigram")
    for name in ("pyproject.toml", "uv.lock"):  # which MLflow copies into a model
        Path(name).write_text(f"# {SECRET}")
    assert "holds its training text" in cli("sync", "bigram", "--register", "m").err
    (package,) = Path("mlruns").rglob("MLmodel")
    assert leaks(package.parent) == []
    client = client_for()
    stored = client.get_run(run.mlflow_link["run_id"])
    model = client.get_logged_model(stored.data.tags["zoo.model_id"])
    (version,) = client.search_model_versions()
    assert SECRET not in f"{model.params} {model.tags} {version.description} {version.tags}"
    assert "holds its training text" in version.description

    for tags in (stored.data.tags, model.tags):
        assert DOUBT in tags["zoo.doubts"] and DOUBT in tags["mlflow.note.content"]
    experiment = client.get_experiment(stored.info.experiment_id)
    view = json.loads(experiment.tags["mlflow.sharedViewState.zoo-leaderboard"])
    assert "tags.`zoo.doubts`" in view["selectedColumns"]
    assert view["columnOrder"][1:3] == [view["orderByKey"], "tags.`zoo.doubts`"]


@pytest.mark.parametrize(
    ("read", "typed", "remark", "version", "kept"),
    [
        ("lyrics", None, "", 2, "lyrics"),
        ("What did you like?", "What did you like?", "", 2, "What did you like?"),
        ("Ada was told.", "2", "", 2, "2"),
        ("Ada Example", None, "", 2, None),
        ("她昨天去了医院", None, "", 2, None),
        ("ada", None, "a.csv: warning: the first row reads like the others, but is", 2, None),
        ("ada", None, "", 1, None),  # which never looked
    ],
)
def test_a_column_keeps_its_name_unless_that_may_be_a_record(read, typed, remark, version, kept):
    run = Run(STORED / "bigram")
    stated = run.record.model_dump() | {"text_choices": [remark]}
    stated["reading"] |= {"column": read, "version": version}
    stated["settings"]["data.column"] = typed
    run.record = type(run.record)(**stated)
    assert public_record(run.record).reading.column == kept


@pytest.mark.long
def test_a_users_sentencepiece_model_loses_its_paths_and_sample_sentences(cli):
    Path(f"{SECRET}.txt").write_text(story().replace(" .", f" {SECRET} ."), "utf-8")
    sentencepiece.SentencePieceTrainer.train(
        input=Path(f"{SECRET}.txt").absolute(),
        model_prefix=SECRET,
        vocab_size=36,
        max_sentencepiece_length=3,
        minloglevel=3,
    )
    with open(f"{SECRET}.model", "ab") as model:  # a sample, in field 4, as older trainers kept it
        model.write(b"\x22\x0a\x0a\x08\x0a\x06" + SECRET.encode())
    run = tiny("mlp", {"tokenizer.kind": "bpe", "tokenizer.file": f"{SECRET}.model"})
    assert "tokenizer.model" in leaks(run.folder)
    assert leaks(run.export("out", "embeddings")) == []
    assert zoo.load("out").encode(story(5)) == run.encode(story(5))


@pytest.mark.long
def test_a_users_script_goes_along_without_its_paths_and_still_trains(cli):
    shutil.copy("story.txt", f"{SECRET}.txt")
    script = documented("own-model.md", "zoo.Recurrent").replace(
        "model=model", "data=data, model=model"
    )
    script = script.replace("model = ", f"data = zoo.Data(text='{SECRET}.txt')\nmodel = ")
    Path("cell.py").write_text(f'"""By {SECRET}."""\n# Ask {SECRET}.\n{script}')
    cli("run", "cell.py", "model.hidden_size=4", "train.max_steps=2", "--offline", "--name", "own")
    cli("export", "own", "out", "--format", "keras")
    assert leaks("out") == []
    assert zoo.load("out").evaluate("story.txt").bpb == zoo.load("own").evaluate("story.txt").bpb
    cli("run", "out/recipe.py", "--from", "out", "--text", "story.txt", "--offline")


NEEDED = """
import functools
from math import *
WIDTH = 2
WIDTH += 1
RULES = {}
def rule(function):
    RULES[function.__name__] = function
    return function
@rule
def double(path):
    return 2 * path
RULES.update(root=sqrt)
def scaled():
    global WIDTH
    WIDTH *= 3
scaled()
"""
CLASS = """
@functools.total_ordering
class Cell:
    def __lt__(self, other): ...
    def step(self, path=WIDTH):
        return RULES["double"](path) + RULES["root"](path)
"""
PRIVATE = f"""
path = "/home/{SECRET}"; print(path, WIDTH)
def main():
    zoo.run(recipe, text="{SECRET}")
recipe = dict(model=Cell(), text=path)
if __name__ == "__main__":
    WIDTH = len("{SECRET}")
"""


@pytest.mark.parametrize("is_made_by_a_function", [False, True])
def test_all_that_a_class_uses_stays_in_its_script(is_made_by_a_function):
    code = NEEDED + CLASS + PRIVATE
    if is_made_by_a_function:
        inner = CLASS.replace("\n", "\n    ")
        code = f"{NEEDED}def make():{inner}return Cell{PRIVATE.replace('Cell()', 'make()()')}"
    record = Run(STORED / "gru").record.model_copy(update={"family": "custom:Cell"})
    public = public_script(code.encode(), record)
    assert SECRET.encode() not in public
    exec(public.partition(b"import zoo")[0], names := {})
    assert (names["model"] if is_made_by_a_function else names["Cell"]()).step() == 21


@pytest.mark.parametrize(("module", "is_kept"), [("my_cells", True), ("keras", False)])
def test_a_scripts_search_path_stays_only_for_a_module_of_the_users(module, is_kept):
    code = f"import sys\nsys.path.append('lib')\nfrom {module} import Base\nclass Cell(Base): ..."
    record = Run(STORED / "gru").record.model_copy(update={"family": "custom:Cell"})
    assert public_script(code.encode(), record).startswith(b"import sys\n\nsys.path") == is_kept


@pytest.mark.parametrize("model", ["cells.Cell()", "cells.make()"])
def test_of_several_recipes_a_script_keeps_the_model_that_is_exported(model):
    code = (
        f"import cells, zoo\nfirst = zoo.Recipe(model=zoo.Pretrained(source='{SECRET}'))\n"
        f"recipes = {{'first': first, 'mine': first.changed({{'model': {model}}})}}"
    )
    record = Run(STORED / "gru").record.model_copy(update={"family": "custom:Cell"})
    public = public_script(code.encode(), record).decode()
    assert public.startswith(f"import cells, zoo\n\nmodel = {model}\n") and SECRET not in public


@pytest.mark.parametrize(
    ("lines", "model"),
    [
        ("recipe = zoo.Recipe(model=cells.make())", "cells.make()"),
        ("recipe = zoo.recipe('lstm').changed({'model': cells.make()})", "cells.make()"),
        (
            "mine = {'model': cells.Cell()}\nrecipe = zoo.recipe('gru').changed(mine)",
            "cells.Cell()",
        ),
    ],
)
def test_a_scripts_notes_on_a_model_are_not_taken_for_its_model(lines, model):
    code = f"import cells, zoo\npath = '{SECRET}'\nnotes = {{'model': path}}\n{lines}"
    record = Run(STORED / "gru").record.model_copy(update={"family": "custom:Cell"})
    public = public_script(code.encode(), record).decode()
    assert public.startswith(f"import cells, zoo\n\nmodel = {model}\n") and SECRET not in public


def test_the_shipped_models_hold_only_what_an_export_may():
    for folder in shipped_folders().values():
        run = Run(folder)
        assert run.record.model_copy(update={"description": ""}) == public_record(
            run.record, run.record.corpus
        )


def test_the_command_python_and_the_card_say_what_a_model_holds(stored, cli, capsys):
    said = cli("export", "kneser-ney", "counts", "--format", "arpa").err
    assert "holds its training text" in said and "lists the words" in said
    assert said.strip() in Path("counts/README.md").read_text("utf-8")
    zoo.load("lstm").export("network", "embeddings")
    said = capsys.readouterr().err
    assert "can memorise" in said and "holds its training text" not in said
    assert said.strip() in Path("network/README.md").read_text("utf-8")


@pytest.mark.parametrize(
    "error",
    [
        OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), "runs/gru/weights.npz", None, "draft"),
        RuntimeError(f"draft/variables; {os.strerror(errno.ENOSPC)}"),  # as TensorFlow words it
    ],
)
def test_a_full_disk_is_the_destinations(error, stored, cli, monkeypatch):
    def copy(*_, **__):
        raise error

    monkeypatch.setattr(np, "savez", copy)
    said = cli("export", "gru", "out", "--format", "embeddings", refused=True).err
    assert f"{Path('out').resolve()}: No space" in said and "runs" not in said
