"""A SavedModel of plain TensorFlow operations, with batch and time left open."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import tensorflow as tf

from zoo.backend import Tensor
from zoo.evaluation.lines import score_lines
from zoo.exports.card_example import DRAWN, PROMPT, SENTENCE, CardExample, example_on_ids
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
print(repr(model.generate("{PROMPT}", {DRAWN}, 0.0, 0).numpy().decode()))
"""
_READING = """model = tf.saved_model.load(".")
first_state = model.initial_state(1)


def read(ids, state):
    logits, state = model.step([ids], state)
    return logits[0].numpy(), state
"""


def write(source: ModelSource, folder: Path, to_serve: bool = False) -> CardExample:
    """`to_serve` adds the quick model, and spares the time that the functions on text take."""
    if to_serve:
        quick_model.write(source, folder)
    module, model = tf.Module(), source.text_model()
    module.weights, initial_state, step = model.predictor.as_tensorflow()
    module.writing_state = tf.Variable(model.predictor.writing_state(), trainable=False)
    signatures, traced = {}, {}  # a traced function is not traced again by those that call it

    def publish(name: str, function: Callable[..., Any], *outputs: str, **inputs: Any) -> None:
        """As a method that returns tensors, and as a signature that returns them by name."""
        specs = [tf.TensorSpec(*spec, name=key) for key, spec in inputs.items()]
        method = tf.function(lambda *a: function(*a), input_signature=specs, autograph=False)
        setattr(module, name, method)
        traced[name] = concrete = method.get_concrete_function()
        signatures[name] = tf.function(
            lambda *a: dict(zip(outputs, tf.nest.flatten(concrete(*a)), strict=True)),
            autograph=False,
        ).get_concrete_function(*specs)

    def logits(tokens: Tensor) -> Tensor:
        return traced["step"](tokens, initial_state(tf.shape(tokens)[0]))[0]

    example = initial_state(1)
    tokens, state = ([None, None], tf.int32), ([None, *example.shape[1:]], example.dtype)
    whole, text = ((), tf.int32), ((), tf.string)
    publish("initial_state", initial_state, "state", batch_size=whole)
    publish("step", step, "logits", "state", tokens=tokens, state=state)
    publish("logits", logits, "logits", tokens=tokens)
    signatures["serving_default"] = signatures["logits"]
    has_text = source.tokenizer.kind in ENCODERS and not to_serve
    if has_text:
        module.text = graph = TextGraph(source, initial_state, module.writing_state, traced["step"])
        publish("encode", graph.encode, "tokens", text=text)
        publish("decode", graph.decode, "text", tokens=([None], tf.int32))
        publish("score", graph.score, "log_probability", text=text)
        sampling = {"length": whole, "temperature": ((), tf.float32), "seed": whole}
        publish("generate", graph.generate, "text", prompt=text, **sampling)
    tf.saved_model.save(module, str(folder), signatures)
    # On the graph just traced, which spares a compilation.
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
    (drawn,) = continuations(model, PROMPT, Sampling(tokens=DRAWN, temperature=0))
    return CardExample(_WITH_TEXT, [str(round(line.log_probability, 2)), repr(PROMPT + drawn)])
