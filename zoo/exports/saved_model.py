"""A SavedModel of plain TensorFlow operations, with batch and time left open."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import tensorflow as tf

from zoo.backend import Tensor
from zoo.evaluation.lines import score_lines
from zoo.exports.card_example import GENERATED_TOKENS, PROMPT, SENTENCE, CardExample, example_on_ids
from zoo.exports.text_graph import ENCODERS, TextGraph
from zoo.inference.sampling import Sampling, continuations
from zoo.serving import quick_model
from zoo.serving.service import SavedPredictor
from zoo.store.model_source import ModelSource

_WITH_TEXT = f"""import tensorflow as tf

model = tf.saved_model.load(".")
# The natural log of its probability: from the boundary token, with its end included.
print(round(float(model.score("{SENTENCE}")), 2))
# A prompt, how many tokens, a temperature (0 takes the likeliest) and a seed.
print(repr(model.generate("{PROMPT}", {GENERATED_TOKENS}, 0.0, 0).numpy().decode()))
"""
_READING = """model = tf.saved_model.load(".")
first_state = model.initial_state(1)


def read(ids, state):
    logits, state = model.step([ids], state)
    return logits[0].numpy(), state
"""


def write(source: ModelSource, folder: Path, to_serve: bool = False) -> CardExample:
    """Write a SavedModel, and return the example for its card.

    `to_serve` adds the quick model, and leaves out the functions on text, which are slow to trace.
    """
    if to_serve:
        quick_model.write(source, folder)
    module = tf.Module()
    model = source.text_model()
    module.weights, initial_state, step = model.predictor.as_tensorflow()
    module.writing_state = tf.Variable(model.predictor.writing_state(), trainable=False)
    signatures: dict[str, Any] = {}
    traced: dict[str, Any] = {}  # a traced function is not traced again by those that call it

    def publish(name: str, function: Callable[..., Any], *outputs: str, **inputs: Any) -> None:
        """Add a function twice: as a method that returns tensors, and as a signature.

        The signature returns them under the names in `outputs`. Each input is a shape and a type.
        """
        specs = [tf.TensorSpec(shape, dtype, name=key) for key, (shape, dtype) in inputs.items()]
        method = tf.function(lambda *a: function(*a), input_signature=specs, autograph=False)
        setattr(module, name, method)
        concrete = method.get_concrete_function()
        traced[name] = concrete
        signatures[name] = tf.function(
            lambda *a: dict(zip(outputs, tf.nest.flatten(concrete(*a)), strict=True)),
            autograph=False,
        ).get_concrete_function(*specs)

    def logits(tokens: Tensor) -> Tensor:
        return traced["step"](tokens, initial_state(tf.shape(tokens)[0]))[0]

    example = initial_state(1)
    tokens = ([None, None], tf.int32)
    state = ([None, *example.shape[1:]], example.dtype)
    integer = ((), tf.int32)
    text = ((), tf.string)
    publish("initial_state", initial_state, "state", batch_size=integer)
    publish("step", step, "logits", "state", tokens=tokens, state=state)
    publish("logits", logits, "logits", tokens=tokens)
    signatures["serving_default"] = signatures["logits"]
    has_text = source.tokenizer.kind in ENCODERS and not to_serve
    if has_text:
        graph = TextGraph(source, initial_state, module.writing_state, traced["step"])
        module.text = graph
        publish("encode", graph.encode, "tokens", text=text)
        publish("decode", graph.decode, "text", tokens=([None], tf.int32))
        publish("score", graph.score, "log_probability", text=text)
        sampling = {"length": integer, "temperature": ((), tf.float32), "seed": integer}
        publish("generate", graph.generate, "text", prompt=text, **sampling)
    tf.saved_model.save(module, str(folder), signatures)
    # The example's answers come from the graph that was just traced, which spares a compilation.
    predictor = SavedPredictor(
        SimpleNamespace(
            initial_state=initial_state,
            writing_state=module.writing_state,
            step=lambda *a: traced["step"](*map(tf.constant, a)),
        )
    )
    if not has_text:
        return example_on_ids(source, predictor, folder, "import tensorflow as tf", _READING)
    model = replace(model, predictor=predictor)
    (line,) = score_lines(model, [SENTENCE], by_token=False)
    (drawn,) = continuations(model, PROMPT, Sampling(tokens=GENERATED_TOKENS, temperature=0))
    return CardExample(_WITH_TEXT, [str(round(line.log_probability, 2)), repr(PROMPT + drawn)])
