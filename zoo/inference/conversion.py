"""A Keras model as an ONNX graph: tokens, state -> logits, next_state."""

import json
import logging
from typing import TYPE_CHECKING

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from data_prep.errors import UserError
from zoo.inference.runtime import INITIAL_STATE, open_session
from zoo.layers import quantization

if TYPE_CHECKING:
    from zoo.layers.language_model import LanguageModel

_OPSET = 17  # old enough for the runtimes in the field
_PORTS = ("tokens", "state", "logits", "next_state")


def onnx_graph(model: "LanguageModel", vocab_size: int) -> onnx.ModelProto:
    """The model's graph, with batch and time left open and the initial state in its metadata."""
    graph = model.as_native_onnx() or converted(model)
    first = np.asarray(model.initial_state(1))[0]
    shapes = [("time",), first.shape, ("time", vocab_size), first.shape]
    for port, shape in zip([*graph.graph.input, *graph.graph.output], shapes, strict=True):
        kind = port.type.tensor_type.elem_type
        port.type.CopyFrom(helper.make_tensor_type_proto(kind, ["batch", *shape]))
    initial_state = {"dtype": first.dtype.name, "values": first.tolist()}
    helper.set_model_props(graph, {INITIAL_STATE: json.dumps(initial_state)})
    return graph


def pack_weights(model: onnx.ModelProto) -> None:
    """Store quantised matrices as bytes, which a runtime unpacks as it loads."""
    graph = model.graph
    nodes = []
    for stored in list(graph.initializer):
        if small := quantization.packed(numpy_helper.to_array(stored)):
            name = stored.name
            codes, floats, step = (f"{name}/{part}" for part in ("codes", "floats", "step"))
            stored.CopyFrom(numpy_helper.from_array(small.codes, codes))
            graph.initializer.append(numpy_helper.from_array(np.array(small.step, "f"), step))
            nodes += [helper.make_node("Cast", [codes], [floats], to=TensorProto.FLOAT)]
            nodes += [helper.make_node("Mul", [floats, step], [name])]
    for node in reversed(nodes):
        graph.node.insert(0, node)


def add_nats(model: onnx.ModelProto) -> None:
    """Add the input `targets` and the output `nats`, so that scoring hands over no logits."""
    graph, port = model.graph, helper.make_tensor_value_info
    graph.input.append(port("targets", TensorProto.INT32, ["batch", "time"]))
    graph.output.append(port("nats", TensorProto.FLOAT, ["batch", "time", 1]))
    graph.initializer.append(numpy_helper.from_array(np.array([2]), "nats/axis"))
    graph.node.extend(
        [
            helper.make_node("LogSoftmax", ["logits"], ["nats/all"], axis=2),
            helper.make_node("Unsqueeze", ["targets", "nats/axis"], ["nats/ids"]),
            helper.make_node("GatherElements", ["nats/all", "nats/ids"], ["nats/own"], axis=2),
            helper.make_node("Neg", ["nats/own"], ["nats"]),
        ]
    )


def converted(model: "LanguageModel") -> onnx.ModelProto:
    """The graph that tf2onnx makes of `model.call`, with no use of a native one."""
    import tensorflow as tf
    from tf2onnx import optimizer, tf_loader, tfonnx

    logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)
    tf.get_logger().setLevel(logging.ERROR)
    state = model.initial_state(1)
    function = tf.function(lambda *a: model.call(*a), autograph=False).get_concrete_function(
        tf.TensorSpec([None, None], tf.int32), tf.TensorSpec([None, *state.shape[1:]], state.dtype)
    )
    inputs = [tensor.name for tensor in function.inputs[:2]]
    outputs = [tensor.name for tensor in function.outputs[:2]]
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


def _check(graph: onnx.ModelProto, model: "LanguageModel") -> None:
    """Refuse a graph that does not give the model's results.

    tf2onnx reports success even on an operation that it does not know.
    """
    tokens = np.eye(2, 5, dtype=np.int32)
    state = np.asarray(model.initial_state(2))
    try:
        feed = {"tokens": tokens, "state": state}
        results = open_session(graph.SerializeToString()).run(None, feed)
        for found, expected in zip(results, model(tokens, state), strict=True):
            np.testing.assert_allclose(found, expected, rtol=0.01, atol=0.01)
    except Exception as error:
        cause = " ".join(str(error).split())[:200]
        raise UserError(f"this model does not convert ({cause}): use --format savedmodel") from None
