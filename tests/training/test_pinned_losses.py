"""Each family's first losses, and those after a stored checkpoint, as format 1's code gave them."""

import json

import pytest

import zoo
from tests.helpers import STORED, long_except
from tests.training.test_training import curve
from zoo import backend

PINNED = json.loads((STORED.parent / "losses.json").read_bytes())
EVERY_STEP = {"train.log_every": 1, "train.checkpoint_seconds": 120}
REGULARISERS = ("token_dropout", "weight_drop", "activation_penalty", "change_penalty")


def first_losses(name):
    recipe = zoo.load(STORED / name).recipe
    changes = {f"model.{key}": 0.2 for key in REGULARISERS if recipe.has_key(f"model.{key}")}
    changes |= EVERY_STEP | {
        "train.max_steps": 4,
        "train.learning_rate": 0.1,
        "data.repeats": "keep",
    }
    run = zoo.run(recipe, changes, text="story.txt", offline=True, quiet=True)
    return list(curve(run, "train/loss").values())


def resumed_losses(name):
    changes = EVERY_STEP | {"train.max_steps": 64, "train.learning_rate": 1}
    run = zoo.resume(name, changes, offline=True, quiet=True)
    return [loss for step, loss in curve(run, "train/loss").items() if step > 60]


@pytest.mark.both_backends
@pytest.mark.parametrize("name", long_except(PINNED, "lstm"))
def test_the_first_losses(name):
    pinned = PINNED[name][backend.start()]  # each draws its own weights
    assert first_losses(name) == pytest.approx(pinned, rel=2e-5)


@pytest.mark.long
@pytest.mark.parametrize("name", PINNED)
def test_the_losses_after_a_stored_checkpoint(stored, name):
    pinned = PINNED[name]["resumed"]
    assert resumed_losses(name) == pytest.approx(pinned, rel=2e-5)
