"""A SavedModel of plain TensorFlow operations, with batch and time left open."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow as tf

from zoo.backend import Tensor
from zoo.exports.text_graph import TextGraph
from zoo.store.loading import load_predictor
from zoo.store.run import Run

_EXAMPLE = """import tensorflow as tf

model = tf.saved_model.load(".")
state = model.initial_state(1)
token = tf.constant([[{boundary}]])  # every text starts from the boundary token
ids = []
for _ in range(50):
    logits, state = model.step(token, state)
    token = tf.random.categorical(logits[:, -1], 1, dtype=tf.int32)
    ids.append(int(token[0, 0]))
"""
_PIECES = """
import sentencepiece

pieces = sentencepiece.SentencePieceProcessor(model_file="tokenizer.model")
print(pieces.decode([{newline} if i == {end} else i for i in ids]))
"""
_TEXT = """print(model.decode(ids).numpy().decode())

# Or text in and text out: a prompt, how many tokens, the temperature and a seed.
print(model.generate("The", 50, 0.8, 0).numpy().decode())
print(float(model.score("The end.")))  # the natural log of its probability
"""


def write(run: Run, folder: Path) -> str:
    module, tokenizer = tf.Module(), run.tokenizer
    module.weights, initial_state, step = load_predictor(run).as_tensorflow()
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
    has_text = tokenizer.kind in ("word", "char", "byte")
    if has_text:
        module.text = graph = TextGraph(run, module.initial_state, module.step)
        publish("encode", graph.encode, "tokens", text=text)
        publish("decode", graph.decode, "text", tokens=([None], tf.int32))
        publish("score", graph.score, "log_probability", text=text)
        sampling = {"length": whole, "temperature": ((), tf.float32), "seed": whole}
        publish("generate", graph.generate, "text", prompt=text, **sampling)
    tf.saved_model.save(module, str(folder), signatures)
    # A foreign tokenizer may have no piece for the end of a document: its id is then the last.
    newline = tokenizer.newline_id if tokenizer.newline_id != tokenizer.end_id else 0
    code = _EXAMPLE + (_TEXT if has_text else _PIECES)
    return code.format(boundary=run.record.boundary_id, newline=newline, end=tokenizer.end_id)
