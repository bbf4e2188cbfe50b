"""What the methods of a `TrainedModel` make of arguments in other forms."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import zoo
from tests.helpers import STORED, json_lines, story


@pytest.fixture
def model():
    return zoo.load(shutil.copytree(STORED / "bigram", "runs/bigram"))


def test_evaluate_takes_whatever_run_takes_as_text(model, cli):
    texts = {"a.txt": story(3), "b.txt": story(4, seed=1)}
    for name, text in texts.items():
        Path(name).write_text(text, "utf-8")
    (expected,) = json_lines(cli("eval", model.folder, *texts, "--json").out)
    assert expected["bytes"] == len("".join(texts.values()).encode())
    for given in (
        ["a.txt", Path("b.txt")],
        iter(texts),
        zoo.Documents(map(str.strip, texts.values())),
    ):
        assert model.evaluate(given).nats == pytest.approx(expected["nats"])
    assert model.evaluate(story(3)) == model.evaluate("a.txt")


def test_one_run_to_mix_needs_no_list_and_an_array_of_ids_decodes(model):
    assert model.evaluate(mix=str(model.folder)).nats == pytest.approx(model.evaluate().nats, 1e-5)
    assert model.decode(np.array([66, 111])) == model.decode(iter([66, 111])) == "Bo"


@pytest.mark.parametrize(
    ("method", "arguments", "cause"),
    [
        ("decode", {"ids": [10**6]}, "from 0 to 256"),
        ("decode", {"ids": [-1]}, "from 0 to 256"),
        ("decode", {"ids": [1.5]}, "whole numbers"),
        ("decode", {"ids": "Bo"}, "whole numbers"),
        ("decode", {"ids": np.zeros((2, 2), int)}, "one row"),
        ("decode", {"ids": None}, "one row"),
        ("evaluate", {"path": []}, "at least one"),
        ("evaluate", {"path": 5}, "does not name a file"),
        ("evaluate", {"path": "story.txt", "split": "valid"}, "not both"),
        ("evaluate", {"split": ["valid"]}, "'valid' or 'test'"),
        ("evaluate", {"mix": 5}, "does not name a run"),
        ("inspect", {"path": 5}, "does not name a file"),
        ("score", {"lines": "Bo", "context": 5}, "must be a string"),
        ("score", {"lines": ["Bo"], "context": [float("nan")]}, "must be a string"),
        ("generate", {"prompt": ["Bo"]}, "must be a string"),
        ("export", {"folder": None}, "does not name a folder"),
        ("export", {"folder": "out", "format": ["arpa"]}, "no export format"),
    ],
    ids=lambda value: json.dumps(value, default=str)[:24],
)
def test_an_argument_that_cannot_be_used_raises_a_user_error(model, method, arguments, cause):
    with pytest.raises(zoo.UserError, match=cause):
        getattr(model, method)(**arguments)


def test_load_takes_one_run():
    with pytest.raises(zoo.UserError, match="does not name a run"):
        zoo.load(["a", "b"])
