"""A LiteRT model of one step: tokens [1, 1], state -> logits, next_state."""

import contextlib
import io
import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from data_prep.errors import UserError
from data_prep.tokens import Stream
from zoo import backend
from zoo.contract import Predictor, State
from zoo.evaluation.scorer import score
from zoo.exports.card_example import CardExample, example_on_ids
from zoo.inference.own_writing import own_writing
from zoo.store.model_source import ModelSource
from zoo.terminal.formatting import megabytes
from zoo.text_model import TextModel

_MEASURED_TOKENS = 20_000
_READING = """step = Interpreter("model.tflite").get_signature_runner()
first_state = np.load("initial_state.npy")


def read(ids, state):
    rows = []
    for token in ids:
        result = step(tokens=np.array([[token]], np.int32), state=state)
        rows.append(result["logits"][0, 0])
        state = result["next_state"]
    return np.array(rows), state
"""


def write(source: ModelSource, folder: Path, quantize: bool = False) -> CardExample:
    model = source.text_model()
    network = source.keras_model(model.predictor, "a litert export needs: use --format savedmodel")
    first = np.asarray(network.initial_state(1))
    content = _converted(network, first, quantize=False)
    exact = _Interpreted(content, first)
    shipped = exact
    _check(exact, model.predictor, source.card.vocab_size)
    notes = f"`model.tflite` takes {megabytes(len(content))}, with its weights in 32 bits."
    if quantize:
        size = len(content)
        content = _converted(network, first, quantize=True)
        shipped = _Interpreted(content, first)
        name, text = _text_to_measure(source, model)
        before = score(exact, text, rows=1).bpb
        after = score(shipped, text, rows=1).bpb
        notes = (
            f"`model.tflite` takes {megabytes(len(content))} with its weights in 8 bits, against "
            f"{megabytes(size)} in 32. That costs {after - before:+.4f} bits per byte: {after:.4f} "
            f"against {before:.4f}, on {text.tokens:,} tokens of {name}. The scores above are from "
            "before quantising. Another processor may round the figures below differently."
        )
    (folder / "model.tflite").write_bytes(content)
    np.save(folder / "initial_state.npy", first)
    state = f"{first.size:,} {first.dtype} values"
    if np.ptp(first) == 0:
        state += f", all {first.flat[0]:g} at first"
    notes += (
        f" It has only built-in operations. It reads one token a call, and its state is {state}."
    )
    imports = "from ai_edge_litert.interpreter import Interpreter  # pip install ai-edge-litert"
    return example_on_ids(source, shipped, folder, imports, _READING, notes)


def _converted(network: Any, first: np.ndarray, quantize: bool) -> bytes:
    """The bytes of a .tflite file of one step. `first` is the initial state."""

    def step(tokens: Any, state: Any) -> dict[str, Any]:
        logits, next_state = network.call(tokens, state)
        return {"logits": logits, "next_state": next_state}

    specs = (
        tf.TensorSpec([1, 1], tf.int32, "tokens"),
        tf.TensorSpec(first.shape, first.dtype, "state"),
    )
    logging.getLogger("absl").setLevel(logging.ERROR)
    tf.get_logger().setLevel(logging.ERROR)
    try:
        with (
            backend.uncompiled_step(),
            backend.muted(),
            contextlib.redirect_stdout(io.StringIO()),
        ):
            traced = tf.function(step, autograph=False).get_concrete_function(*specs)
            # With variables, the converter fails. Frozen, the function has lost its outputs' names.
            frozen = convert_variables_to_constants_v2(traced)

            def frozen_step(tokens: Any, state: Any) -> dict[str, Any]:
                logits, next_state = frozen(tokens, state)
                return {"logits": logits, "next_state": next_state}

            named = tf.function(frozen_step, autograph=False)
            converter = tf.lite.TFLiteConverter.from_concrete_functions(
                [named.get_concrete_function(*specs)], tf.Module()
            )
            converter.optimizations = [tf.lite.Optimize.DEFAULT] if quantize else []
            return bytes(converter.convert())
    except Exception as error:
        cause = " ".join(str(error).split())[:200]
        raise UserError(f"this model does not convert ({cause}): use --format savedmodel") from None


class _Interpreted(Predictor):
    """A .tflite model as a predictor, for a batch of one row."""

    def __init__(self, content: bytes, first: np.ndarray) -> None:
        with warnings.catch_warnings(action="ignore"), backend.muted():
            self._step = tf.lite.Interpreter(model_content=content).get_signature_runner()
            self._first = first
            self._step(tokens=np.zeros((1, 1), np.int32), state=first)  # which prints its start-up

    def initial_state(self, batch_size: int) -> State:
        return self._first

    def step(self, tokens: np.ndarray, state: State) -> tuple[np.ndarray, State]:
        rows = []
        for token in tokens.reshape(-1, 1, 1):
            result = self._step(tokens=token, state=state)
            rows.append(result["logits"])
            state = result["next_state"]
        return np.concatenate(rows, axis=1), state


def _check(converted: Predictor, original: Predictor, vocab_size: int) -> None:
    """Refuse a conversion whose logits differ from the original's on a few random tokens."""
    converted_state = converted.initial_state(1)
    original_state = original.initial_state(1)
    for token in np.random.default_rng(0).integers(vocab_size, size=(8, 1, 1), dtype=np.int32):
        found, converted_state = converted.step(token, converted_state)
        expected, original_state = original.step(token, original_state)
        if not np.allclose(found, expected, atol=1e-3):
            raise UserError("this model converts to one with other logits: use --format savedmodel")


def _text_to_measure(source: ModelSource, model: TextModel) -> tuple[str, Stream]:
    """The text on which the cost of quantising is measured, and what the card calls it."""
    if not source.has_held_out_text:
        return "its own writing", own_writing(model)
    ids = source.held_out("valid").ids[: _MEASURED_TOKENS + 1]
    size = len(model.tokenizer.decode(ids[1:]).encode())
    return "the validation text", Stream(ids, bytes=size, lost=0)
