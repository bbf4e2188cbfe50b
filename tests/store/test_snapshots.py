"""Snapshots: the weights that train.keep_at keeps, which RUN@STEP names."""

from pathlib import Path

import numpy as np
import pytest

import zoo
from tests.helpers import source_of, tiny

STEADY = {"train.schedule": "constant", "train.warmup": 0}


@pytest.mark.both_backends
def test_a_snapshot_has_the_weights_of_a_run_that_ended_there():
    tiny(overrides=STEADY | {"train.keep_at": "0,5"}, name="long")
    short = tiny(overrides=STEADY | {"train.max_steps": 5, "train.validate_every": 5})
    kept = zoo.load("long@5")
    assert (kept.name, kept.metrics, kept.history["step"].max() <= 5) == ("long@5", {}, True)
    for found, expected in zip(
        kept.model.get_weights(), source_of(short.folder).weights.values(), strict=True
    ):
        np.testing.assert_array_equal(found, expected)
    first = kept.recipe.model.build_model(len(found), 0, seed=0).get_weights()[0]
    np.testing.assert_array_equal(zoo.load("long@0").model.get_weights()[0], first)


@pytest.mark.long
def test_a_snapshot_is_read_like_a_run_and_goes_with_its_run(cli):
    tiny(overrides={"train.keep_at": [2, 12, 14]}, name="a")
    assert "it has 2, 12" in cli("eval", "a@14", refused=True).err
    zoo.resume("a", {"train.max_steps": 14}, offline=True)
    rows = cli("score", "a@2", "latest@14", "story.txt", "--csv").out.splitlines()[1:3]
    assert [row.split(",")[2] for row in rows] == ["a@2", "a@14"] and len({*rows}) == 2
    cli("export", "a@2", "out", "--format", "embeddings")
    assert zoo.load("out").score("Bo").nats == zoo.load("a@2").score("Bo").nats
    for command in (["rm", "-y"], ["resume"], ["compare"], ["sync"]):
        cli(command[0], "a@2", *command[1:], refused=True)
    cli("rm", "-y", "a")
    assert not Path("runs/a").exists()
