"""An ONNX graph: tokens, state -> logits, next_state."""

import json
import logging
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tensorflow as tf

from data_prep.errors import UserError
from zoo import backend
from zoo.store.loading import load_predictor, require_keras_model
from zoo.store.run import Run

_OPSET = 17  # old enough for the runtimes in the field
_PORTS = ("tokens", "state", "logits", "next_state")
_EXAMPLE = """import json

import numpy as np
import onnxruntime

model = onnxruntime.InferenceSession("model.onnx")
tokens = np.array([[{boundary}]], np.int32)  # every text starts from the boundary token
first = json.loads(model.get_modelmeta().custom_metadata_map["initial_state"])
state = np.array([first["values"]], first["dtype"])
logits, state = model.run(["logits", "next_state"], {{"tokens": tokens, "state": state}})
print(logits[0, -1].argmax())
"""


def write(run: Run, folder: Path) -> str:
    model = require_keras_model(
        run, load_predictor(run), "an onnx export needs: use --format savedmodel"
    )
    graph, first = model.as_native_onnx() or converted(model), np.asarray(model.initial_state(1))[0]
    shapes = [("time",), first.shape, ("time", run.record.vocab_size), first.shape]
    for port, shape in zip([*graph.graph.input, *graph.graph.output], shapes, strict=True):
        kind = port.type.tensor_type.elem_type
        port.type.CopyFrom(onnx.helper.make_tensor_type_proto(kind, ["batch", *shape]))
    initial_state = {"dtype": first.dtype.name, "values": first.tolist()}
    onnx.helper.set_model_props(graph, {"initial_state": json.dumps(initial_state)})
    (folder / "model.onnx").write_bytes(graph.SerializeToString())
    return _EXAMPLE.format(boundary=run.record.boundary_id)


def converted(model: Any) -> onnx.ModelProto:
    """From `model.call` alone, with batch and time left open."""
    for package in ("tf2onnx", "onnxruntime"):
        backend.require(package, "this model's onnx export")
    from tf2onnx import optimizer, tf_loader, tfonnx

    logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)
    tf.get_logger().setLevel(logging.ERROR)
    state = model.initial_state(1)
    function = tf.function(lambda *a: model.call(*a), autograph=False).get_concrete_function(
        tf.TensorSpec([None, None], tf.int32), tf.TensorSpec([None, *state.shape[1:]], state.dtype)
    )
    inputs, outputs = ([t.name for t in ends[:2]] for ends in (function.inputs, function.outputs))
    frozen = tf_loader.from_function(function, inputs, outputs)
    names = dict(zip(inputs + outputs, _PORTS, strict=True))
    ports = {"input_names": inputs, "output_names": outputs, "tensors_to_rename": names}
    # Not all of tf2onnx's optimizers: two of the others together merge reshapes wrongly.
    safe = {"loops": optimizer.LoopOptimizer, "identities": optimizer.IdentityOptimizer}
    with tf.Graph().as_default() as source:
        tf.import_graph_def(frozen, name="")
        raw = tfonnx.process_tf_graph(source, continue_on_error=True, opset=_OPSET, **ports)
        graph = optimizer.optimize_graph(raw, optimizers=safe).make_model(model.name)
    _check(graph, model)
    return graph


def _check(graph: onnx.ModelProto, model: Any) -> None:
    """tf2onnx reports success even on an operation that it does not know."""
    import onnxruntime

    tokens, state = np.eye(2, 5, dtype=np.int32), np.asarray(model.initial_state(2))
    try:
        session = onnxruntime.InferenceSession(graph.SerializeToString())
        results = session.run(None, {"tokens": tokens, "state": state})
        for found, expected in zip(results, model(tokens, state), strict=True):
            np.testing.assert_allclose(found, expected, rtol=0.01, atol=0.01)
    except Exception as error:
        cause = " ".join(str(error).split())[:200]
        raise UserError(f"this model does not convert ({cause}): use --format savedmodel") from None
