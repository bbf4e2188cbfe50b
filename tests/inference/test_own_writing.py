import pytest

from tests.helpers import data_path, source_of
from zoo.evaluation.scorer import token_nats
from zoo.inference.own_writing import own_writing
from zoo.inference.quick import quick_text_model


@pytest.mark.long
def test_a_models_own_writing_costs_it_about_as_much_as_real_text():
    reviews = data_path("korean/valid.txt").read_text("utf-8")[:8000]
    model = quick_text_model(source_of("zoo:korean"))
    real, own = model.stream(model.entry_bytes(reviews)), own_writing(model)
    costs = [token_nats(model.predictor, text.ids).mean() for text in (real, own)]
    assert costs[1] == pytest.approx(costs[0], rel=0.1)
