"""A value from a command line is a number only where its key takes no text."""

import pytest

import zoo
from zoo import Data, Tokenizer
from zoo.families.pretrained.settings import Pretrained


@pytest.mark.parametrize("typed", ["607e530", "1e3", "1E-2", "0e0", "007", "inf"])
def test_text_stays_as_typed(typed):
    assert Data().changed({"column": typed}).column == typed
    assert Tokenizer().changed({"file": typed}).file == typed
    assert Pretrained(source="a/b").changed({"revision": typed}).revision == typed


def test_numbers_may_have_an_exponent():
    typed = {"data.max_bytes": "1e6", "model.hidden_size": "1e2", "train.learning_rate": "3e-4"}
    flat = zoo.recipe("lstm").with_overrides(typed).flat()
    assert [flat[key] for key in typed] == [1_000_000, 100, 0.0003]
