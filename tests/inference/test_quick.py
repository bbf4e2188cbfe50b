"""Generating and scoring from the converted graph."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import zoo
from data_prep.cache import cache_root
from tests.helpers import NEURAL_RUNS, STORED, long_except, python, source_of, story
from zoo.evaluation.scorer import token_nats
from zoo.inference import conversion
from zoo.inference.quick import quick_text_model
from zoo.inference.runtime import GraphPredictor
from zoo.store.files import read_arrays, write_arrays

WITHOUT_FRAMEWORKS = """
import sys
sys.modules.update(dict.fromkeys(["tensorflow", "keras", "jax", "mlflow", "onnx"]))
import zoo.__main__
"""


@pytest.fixture
def own_cache(monkeypatch):
    monkeypatch.setenv("ZOO_CACHE_DIR", "cache")


def graphs():
    return list(cache_root().glob("converted/*/model.onnx"))


@pytest.mark.parametrize("name", long_except(NEURAL_RUNS, "gru", "lstm", "mlp"))
def test_every_family_converts_and_scores_as_keras_does(name):
    run = source_of(STORED / name)
    quick, ids = quick_text_model(run).predictor, run.held_out("valid").ids
    assert isinstance(quick, GraphPredictor)
    found, expected = (token_nats(p, ids).sum(dtype=float) for p in (quick, run.predictor()))
    assert found == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("command", [["generate", "--seed", "1"], ["score", "story.txt"]])
def test_the_second_use_needs_no_framework_and_says_the_same(cli, command):
    arguments = command[0], STORED / "lstm", *command[1:]
    assert cli(*arguments).out == python(WITHOUT_FRAMEWORKS, *arguments)


@pytest.mark.long
def test_a_shipped_model_writes_without_what_trains_tracks_or_reports(cli):
    arguments = "generate", "zoo:shakespeare", "--seed", "1", "--tokens", "9"
    unused = ["zoo.training", "zoo.tracking", "zoo.reports", "zoo.evaluation", "zoo.experiments"]
    unused += ["pandas", "scipy", "matplotlib", "rich.console"]
    barred = f"import sys; sys.modules.update(dict.fromkeys({unused})){WITHOUT_FRAMEWORKS}"
    assert cli(*arguments).out == python(barred, *arguments)


@pytest.mark.long
def test_the_graph_follows_the_weights_and_the_settings(own_cache):
    folder = Path(shutil.copytree(STORED / "rnn", "mine"))

    def nats():
        model = zoo.load(folder)
        quick = model.score("Bo sees").nats
        assert model.model and quick == pytest.approx(model.score("Bo sees").nats, 1e-5)
        return quick

    first, (arrays, notes) = nats(), read_arrays(folder / "weights.npz")
    write_arrays(folder / "weights.npz", {k: v * 0.3 for k, v in arrays.items()}, notes)
    second, record = nats(), json.loads((folder / "run.json").read_bytes())
    record["settings"]["model.activation"] = "tanh"
    (folder / "run.json").write_text(json.dumps(record))
    assert len({first, second, nats()}) == len(graphs()) == 3


def test_changes_to_the_keras_model_still_reach_the_scores():
    model = zoo.load(STORED / "gru")
    assert model.score("Bo sees").perplexity < 20
    model.model.set_weights([np.zeros_like(weight) for weight in model.model.get_weights()])
    assert model.score("Bo sees").perplexity == pytest.approx(22)  # the size of its vocabulary


def test_a_graph_that_is_slightly_off_is_not_used_or_tried_again(own_cache, monkeypatch):
    real, calls = conversion.onnx_graph, []

    def off(model, vocab_size):
        weights = model.get_weights()
        calls.append(weights)
        model.set_weights([weight * 1.001 for weight in weights])
        graph = real(model, vocab_size)
        model.set_weights(weights)
        return graph

    monkeypatch.setattr(conversion, "onnx_graph", off)
    for _ in range(2):
        assert quick_text_model(source_of(STORED / "gru")).predictor.keras_model is not None
    assert len(calls) == 1 and not graphs()


def test_a_damaged_graph_is_made_again_and_clearing_deletes_it(own_cache, cli):
    line = story(1)
    expected = zoo.load(STORED / "gru").score(line).nats
    (graph,) = graphs()
    graph.write_bytes(graph.read_bytes()[:-40] + bytes(40))
    assert zoo.load(STORED / "gru").score(line).nats == expected
    cli("cache", "--clear")
    assert not graphs()


def test_without_a_cache_or_with_a_backend_named_it_runs_on_keras(own_cache, cli):
    named = cli(
        "generate", STORED / "gru", "--greedy", "--tokens", 9, "--backend", "tensorflow"
    ).out
    assert not graphs()
    Path("cache").write_text("a file, where the cache would be")
    assert cli("generate", STORED / "gru", "--greedy", "--tokens", 9).out == named
