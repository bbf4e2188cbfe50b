"""A SavedModel of plain TensorFlow operations, with batch and time left open."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow as tf

from zoo.backend import Tensor
from zoo.models.contract import Predictor
from zoo.models.language_model import NeuralPredictor
from zoo.models.ngram import NGramModel
from zoo.serving.exports.ngram_graph import NGramGraph
from zoo.serving.exports.text_graph import TextGraph
from zoo.store.run import Run


def save(predictor: Predictor, run: Run, folder: Path) -> None:
    module = tf.Module()
    if isinstance(predictor, NGramModel):
        module.counts = counts = NGramGraph(predictor)
        initial_state, step = counts.initial_state, counts.step
    else:
        assert isinstance(predictor, NeuralPredictor)
        module.weights = [variable.value for variable in predictor.model.variables]
        initial_state, step = predictor.model.initial_state, predictor.model.call
    signatures = {}

    def publish(name: str, function: Callable[..., Any], *outputs: str, **inputs: Any) -> None:
        """As a method that returns tensors, and as a signature that returns them by name."""
        specs = [tf.TensorSpec(*spec, name=key) for key, spec in inputs.items()]
        method = tf.function(lambda *a: function(*a), input_signature=specs, autograph=False)
        setattr(module, name, method)
        signatures[name] = tf.function(
            lambda *a: dict(zip(outputs, tf.nest.flatten(method(*a)), strict=True)), autograph=False
        ).get_concrete_function(*specs)

    def logits(tokens: Tensor) -> Tensor:
        return step(tokens, initial_state(tf.shape(tokens)[0]))[0]

    example = initial_state(1)
    tokens, state = ([None, None], tf.int32), ([None, *example.shape[1:]], example.dtype)
    whole, text = ((), tf.int32), ((), tf.string)
    publish("initial_state", initial_state, "state", batch_size=whole)
    publish("step", step, "logits", "state", tokens=tokens, state=state)
    publish("logits", logits, "logits", tokens=tokens)
    signatures["serving_default"] = signatures["logits"]
    if run.tokenizer.kind in ("word", "char", "byte"):
        module.text = graph = TextGraph(run, module.initial_state, module.step)
        publish("encode", graph.encode, "tokens", text=text)
        publish("decode", graph.decode, "text", tokens=([None], tf.int32))
        publish("score", graph.score, "log_probability", text=text)
        sampling = {"length": whole, "temperature": ((), tf.float32), "seed": whole}
        publish("generate", graph.generate, "text", prompt=text, **sampling)
    tf.saved_model.save(module, str(folder), signatures)
