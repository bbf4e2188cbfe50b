"""General recipes, fitted to their text."""

import json
import random
from pathlib import Path

import pytest

import zoo
from tests.helpers import NEURAL_FAMILIES, TINY, find_run, tiny
from zoo.settings import text_rule
from zoo.store.run import Run


def test_a_million_tokens_get_what_the_formulas_give_by_hand():
    assert text_rule.choices(zoo.recipe("lstm"), 1_000_000, 8192) == {
        "model.dropout": 0.12,  # 0.06 for each doubling, over 4 passes
        "train.token_budget": 4_000_000,
        "train.max_epochs": 6,
        "train.batch_size": 32,
        "train.softmax": "sampled",
        "train.shuffle": True,
        "train.weight_decay": 0.044,  # 170 * 2 / 7,812 steps
    }


@pytest.mark.parametrize("family", NEURAL_FAMILIES)
def test_more_text_never_gets_more_regularisation_or_fewer_tokens_a_step(family):
    draw, recipe = random.Random(0), zoo.recipe(family)
    sizes = sorted(int(10 ** draw.uniform(3, 10)) for _ in range(200))
    fitted = [recipe.with_overrides(text_rule.choices(recipe, size, 1024)) for size in sizes]
    dropouts, batches = [r.model.dropout for r in fitted], [r.train.batch_size for r in fitted]
    assert dropouts == sorted(dropouts, reverse=True) and dropouts[0] > dropouts[-1] == 0
    assert batches == sorted(batches) and batches[0] < batches[-1]
    assert {r.train.softmax for r in fitted} == {"full"}


def test_a_stated_value_stands_even_if_it_is_the_default():
    recipe = zoo.recipe("lstm").with_overrides({"model.dropout": 0, "train.accumulate": 3})
    chosen = text_rule.choices(recipe, 1_000_000, 8192)
    assert "model.dropout" not in chosen and chosen["train.batch_size"] == 33
    assert text_rule.choices(zoo.Recipe(model=zoo.LSTM()), 1_000_000, 8192) == {}


@pytest.mark.parametrize(
    "change", [{"train.restart_every": None}, {"train.reset_each_epoch": True}]
)
def test_a_text_that_must_be_read_in_order_is_not_shuffled(change):
    recipe = zoo.recipe("lstm").with_overrides(change)
    assert not text_rule.choices(recipe, 1_000_000, 8192)["train.shuffle"]


def test_the_run_prints_and_stores_the_choices_and_tells_them_from_the_users(cli):
    pairs = [*TINY, "train.max_steps=2", "train.weight_decay=0"]
    done = cli("run", "lstm", *pairs, "--text", "story.txt", "--offline")
    record = find_run("latest").record
    assert f"Fitted to the text: model.dropout={record.settings['model.dropout']} " in done.err
    assert record.fitted["model.dropout"] == record.settings["model.dropout"] > 0
    assert record.overrides["train.weight_decay"] == 0
    assert not record.fitted.keys() & record.overrides.keys()
    shown = json.loads(cli("show", "lstm", *pairs, "--json").out)
    assert shown["fitted"] == list(record.fitted)


@pytest.mark.long
def test_fine_tuning_keeps_the_parents_model_and_does_not_decay_it():
    parent = tiny(overrides={"model.dropout": 0.01, "train.max_steps": 1})
    child = zoo.run(
        "lstm", {"train.max_steps": 1}, text="story.txt", start_from=parent, offline=True
    )
    settings = Run(child.folder).record.settings
    assert (settings["model.dropout"], settings["train.weight_decay"]) == (0.01, 0)


def test_a_longer_text_gets_a_larger_vocabulary_which_the_networks_share(cli):
    draw = random.Random(0)
    words = ["".join(draw.choices("abcdefghij", k=6)) for _ in range(3000)]
    lines = (" ".join(draw.choices(words, k=10)) for _ in range(16_000))
    Path("long.txt").write_text("\n".join(lines))
    Path("own.py").write_text("import zoo\nrecipe = zoo.Recipe(model=zoo.NGram())")
    recipes = ["bigram", "mixture", *NEURAL_FAMILIES, "own.py"]
    done = cli("prepare", *recipes, "--text", "long.txt", "--json")
    *general, own = (json.loads(line)["vocab_size"] for line in done.out.splitlines())
    assert (set(general), own) == ({2048}, 1024)
