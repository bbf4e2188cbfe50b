"""model.parameters."""

from pathlib import Path

import numpy as np
import pytest

import zoo
from tests.helpers import NEURAL_FAMILIES, documented, json_lines
from zoo.settings.sizing import sizes_for


@pytest.mark.parametrize("family", NEURAL_FAMILIES)
def test_every_family_comes_within_three_percent_and_keeps_its_shape(family):
    random, model = np.random.default_rng(0), zoo.recipe(family).model
    for wanted in (10 ** random.uniform(5.3, 7.5, 4)).astype(int).tolist():
        size = int(random.choice([257, 1024, 2048]))
        sized = model.changed(sizes_for(model.changed({"parameters": wanted}), size))
        assert sum(sized.parameters_by_layer(size).values()) == pytest.approx(wanted, rel=0.03)
        if getattr(model, "hidden_size", None) and getattr(model, "embedding_size", None):
            before, after = (one.hidden_size / one.embedding_size for one in (model, sized))
            assert after == pytest.approx(before, rel=0.1)


def test_each_layer_keeps_its_share():
    model = zoo.LSTM(hidden_size=(400, 100), layers=2, parameters=100_000)
    first, second = sizes_for(model, 500)["hidden_size"]
    assert first == pytest.approx(4 * second, rel=0.1)


def test_a_size_that_cannot_be_met_is_refused(cli):
    said = cli("run", "lstm", "model.parameters=100", "--text", "story.txt", refused=True).err
    assert "the nearest is" in said and not Path("runs/lstm-1").exists()


def test_show_gives_the_size(cli):
    (shown,) = json_lines(cli("show", "gru", "model.parameters=5e5", "--json").out)
    assert shown["parameters"] == pytest.approx(500_000, rel=0.03)


@pytest.mark.long
def test_a_users_cell_is_built_to_size_and_stays_so_in_a_sweep_and_when_fine_tuned():
    Path("peephole.py").write_text(documented("own-model.md", "zoo.Recurrent"))
    keys = {"model.parameters": [3000, 6000], "train.max_steps": 2, "tokenizer.kind": "word"}
    for _ in range(2):  # the second time, it must know its runs again
        zoo.sweep("peephole.py", keys, text="story.txt", name="s", offline=True, quiet=True)
    assert sorted(path.name for path in Path("runs").glob("s-*")) == ["s-0", "s-1"]
    first = zoo.load("s-0")
    assert first.model.count_params() == pytest.approx(3000, rel=0.03)
    short = {"train.max_steps": 2}
    tuned = zoo.run("peephole.py", short, text="story.txt", start_from=first, offline=True)
    assert tuned.parameters == first.parameters
