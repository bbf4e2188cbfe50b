import random

import pytest

import zoo
from tests.helpers import NEURAL_FAMILIES
from zoo.settings import text_rule, time_rule

RATE = 60e9


def fitted(minutes, tokens, recipe="lstm", **overrides):
    changes = {key.replace("__", "."): value for key, value in overrides.items()}
    asked = zoo.recipe(recipe).with_overrides({"train.minutes": minutes, **changes})
    return asked.with_overrides(text_rule.choices(asked, tokens, 4096, RATE))


def test_more_time_never_gives_a_narrower_model_or_less_dropout_on_repeated_text():
    draw = random.Random(0)
    for _ in range(25):
        tokens, minutes = int(10 ** draw.uniform(4, 8)), 10 ** draw.uniform(-0.7, 2)
        short, long = (fitted(minutes * factor, tokens).model for factor in (1, 4))
        assert long.hidden_size >= short.hidden_size
        assert long.dropout + long.weight_drop >= short.dropout + short.weight_drop


def test_a_long_text_gets_widths_by_the_fourth_root_of_the_time():
    widths = [fitted(minutes, 10**9).model.hidden_size for minutes in (1, 16, 256)]
    assert widths == pytest.approx([144, 288, 576], abs=16)
    assert fitted(256, 10**9).train.learning_rate < fitted(16, 10**9).train.learning_rate <= 0.01


def test_a_short_text_is_not_read_for_all_of_a_long_time():
    recipe = fitted(30, 30_000)
    assert (recipe.train.epochs, recipe.model.hidden_size) == (24, 256)
    steps = 24 * 30_000 / (recipe.train.batch_size * recipe.train.window)
    assert recipe.train.validate_every >= steps


@pytest.mark.parametrize("given", ["model__hidden_size", "model__embedding_size", "model__layers"])
def test_a_size_that_the_user_gives_leaves_the_others_as_stated(given):
    value = 1 if given == "model__layers" else 100
    expected = zoo.recipe("lstm").with_overrides({given.replace("__", "."): value}).model
    model = fitted(0.5, 10**7, **{given: value}).model
    assert (model.hidden_size, model.embedding_size) == (
        expected.hidden_size,
        expected.embedding_size,
    )


def test_a_learning_rate_that_the_user_gives_stands_and_changes_no_size():
    recipe = fitted(300, 10**8, train__learning_rate=0.01)
    assert recipe.train.learning_rate == 0.01 and recipe.model == fitted(300, 10**8).model


def test_minutes_beside_a_length_are_only_a_limit():
    limited, plain = (fitted(minutes, 10**6, train__epochs=2) for minutes in (0.2, None))
    assert limited.model == plain.model and limited.train.batch_size == plain.train.batch_size


def test_a_script_that_does_not_ask_for_it_keeps_its_widths():
    train = zoo.Train(minutes=0.5)
    recipe = zoo.Recipe(model=zoo.LSTM(hidden_size=512), train=train, fit_to_text=True)
    assert not {"model.hidden_size", "train.learning_rate"} & {
        *text_rule.choices(recipe, 10**6, 1024, RATE)
    }


@pytest.mark.parametrize("family", NEURAL_FAMILIES)
def test_every_general_recipe_scales(family):
    sizes = [
        time_rule.operations_a_token(fitted(minutes, 10**8, family).model, 4096)
        for minutes in (0.5, 10, 200)
    ]
    assert sizes == sorted(set(sizes))


def test_kneser_ney_gets_fewer_tokens_than_a_network():
    sizes = {
        name: text_rule.least_vocabulary(zoo.recipe(name), 5_000_000)
        for name in ("kneser-ney", "bigram", "mixture", "lstm")
    }
    assert sizes == {"kneser-ney": 2048, "bigram": 8192, "mixture": 8192, "lstm": 8192}
