"""A served model answers as its run does, and needs no training framework."""

import re
import shutil
from importlib import metadata
from pathlib import Path

import pytest

import zoo
from tests.helpers import STORED, long_except, python, source_of
from zoo.exports.folder import write_model
from zoo.serving import quick_model
from zoo.serving.service import Service
from zoo.tracking.model_package import write_package

LINES = ["Bo sees the owl and Bo sees the owl", "", "고래 x"]
SERVE = """
import sys, mlflow.pyfunc
before = set(sys.modules)
model = mlflow.pyfunc.load_model("model")
for task in ("generate", "next_words", "score"):
    found = model.predict({"text": ["Bo sees"]}, params={"task": task})
print(found["log_probability"][0], *set(sys.modules) - before)
"""


def served_export(name):
    folder = Path("export")
    folder.mkdir()
    write_model(source_of(STORED / name), folder, "savedmodel", "to_serve")
    return folder


def answers(service):
    scores = [row["log_probability"] for row in service.answer(LINES, {"task": "score"})]
    return scores, service.answer(["Bo se"], {"seed": 1, "tokens": 9})[0]["text"]


@pytest.mark.parametrize("name", long_except(["kneser-ney", "mixture"], "kneser-ney"))
def test_the_quick_model_and_the_saved_model_answer_as_the_run(name):
    folder, model = served_export(name), zoo.load(STORED / name)
    scores = pytest.approx([line.log_probability for line in model.score(LINES)], rel=1e-4)
    expected = scores, model.generate("Bo se", seed=1, tokens=9)
    (folder / "saved_model.pb").rename("aside")
    assert answers(Service(folder)) == expected
    Path("aside").rename(folder / "saved_model.pb")
    shutil.rmtree(folder / "quick")
    assert answers(Service(folder)) == expected


@pytest.mark.long
def test_a_logged_network_imports_no_framework_and_requires_what_it_imports():
    write_package(served_export("lstm"), Path("model"))
    score, *modules = python(SERVE).split()
    assert float(score) == pytest.approx(zoo.load(STORED / "lstm").score("Bo sees").log_probability)
    owners = metadata.packages_distributions()
    imported = {owner for module in modules for owner in owners.get(module, [])}
    required = {*re.findall(r"^[\w-]+", Path("model/requirements.txt").read_text(), re.M)}
    assert "onnxruntime" in imported and not {"tensorflow", "keras", "jax"} & (imported | required)
    with_theirs = {
        re.match(r"[\w-]+", line)[0] for name in required for line in metadata.requires(name) or []
    }
    assert imported - {"keras-lm-zoo"} <= required | with_theirs
    assert Path("model/artifacts/export/saved_model.pb").exists()


def test_a_model_with_a_part_that_does_not_convert_has_no_quick_model(monkeypatch):
    monkeypatch.setattr(quick_model, "graph_of", lambda _: None)
    folder = Path("export")
    folder.mkdir()
    quick_model.write(source_of(STORED / "mixture"), folder)
    assert list(folder.iterdir()) == []
