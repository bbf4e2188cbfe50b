"""The model as an ONNX graph on the native recurrent operators: tokens, state -> logits, state."""

import json
from typing import Any

import numpy as np
from onnx import helper

from zoo.serving.exports import onnx_bodies
from zoo.serving.exports.onnx_nodes import END, Graph
from zoo.settings.models import CBOW, MLP, Recurrent, Transformer
from zoo.store.loading import load_predictor, recipe_of
from zoo.store.run import Run

_OPSET, _IR_VERSION = 17, 8  # old enough for the runtimes in the field


def onnx_model(run: Run) -> Any:
    settings, predictor = recipe_of(run).model, load_predictor(run)
    model, graph = vars(predictor)["model"], Graph()
    table = graph("Identity", model.embedding.embeddings)
    if isinstance(settings, Recurrent):
        features, state = onnx_bodies.recurrent(graph, model, settings, table)
    elif isinstance(settings, Transformer):
        features, state = onnx_bodies.transformer(graph, model, settings, table)
    else:
        assert isinstance(settings, CBOW | MLP)
        features, state = onnx_bodies.windowed(graph, model, settings, table)
    head = model.head
    x = features if head.direct is None else graph.part(features, 0, head.size, axis=2)
    if head.projection is not None:
        x = graph("MatMul", x, head.projection)
    kernel = graph("Transpose", table) if head.kernel is None else head.kernel
    logits = graph("Add", graph("MatMul", x, kernel), head.bias)
    if head.direct is not None:
        direct = graph("MatMul", graph.part(features, head.size, END, axis=2), head.direct)
        logits = graph("Add", logits, direct)
    first = np.asarray(model.initial_state(1))[0]
    return _finished(graph, logits, state, first, run.record.vocab_size)


def _finished(graph: Graph, logits: str, state: str, first: np.ndarray, vocab_size: int) -> Any:
    def port(name: str, dtype: Any, *shape: Any) -> Any:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return helper.make_tensor_value_info(name, kind, ["batch", *shape])

    for source, name in ((logits, "logits"), (state, "next_state")):
        graph.nodes.append(helper.make_node("Identity", [source], [name]))
    inputs = [port("tokens", "int32", "time"), port("state", first.dtype, *first.shape)]
    outputs = [
        port("logits", "float32", "time", vocab_size),
        port("next_state", first.dtype, *first.shape),
    ]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "language_model", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="keras-lm-zoo",
    )
    initial_state = {"dtype": first.dtype.name, "values": first.tolist()}
    helper.set_model_props(model, {"initial_state": json.dumps(initial_state)})
    return model
