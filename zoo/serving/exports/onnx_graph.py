"""The model as an ONNX graph on the native recurrent operators: tokens, state -> logits, state."""

import json
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from zoo.models.language_model import NeuralPredictor
from zoo.settings.models import CBOW, MLP, RNN, Recurrent
from zoo.store.loading import load_predictor, recipe_of
from zoo.store.run import Run

_OPSET, _IR_VERSION = 17, 8  # old enough for the runtimes in the field
_END = 2**62
# Keras's gates in ONNX's order: the LSTM's i, f, g, o become i, o, f, g.
_GATE_ORDER = {"rnn": [0], "gru": [0, 1, 2], "lstm": [0, 3, 1, 2]}


class Graph:
    """Collects nodes. An input is another node's output, by name, or an array."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        return self.several(1, operator, *inputs, **attributes)[0]

    def several(self, count: int, operator: str, *inputs: Any, **attributes: Any) -> list[str]:
        outputs = [f"{operator}_{len(self.nodes)}_{i}" for i in range(count)]
        names = [x if isinstance(x, str) else self._constant(x) for x in inputs]
        self.nodes.append(helper.make_node(operator, names, outputs, **attributes))
        return outputs

    def columns(self, x: str, start: int, stop: int) -> str:
        return self("Slice", x, [start], [stop], [1])

    def _constant(self, value: Any) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name


def onnx_model(run: Run) -> Any:
    settings, predictor = recipe_of(run).model, load_predictor(run)
    assert isinstance(predictor, NeuralPredictor)
    from keras import ops

    model, graph = predictor.model, Graph()
    table = graph("Identity", model.embedding.embeddings)
    joined = ""
    if isinstance(settings, Recurrent):
        x, state = _recurrent(graph, model, settings, table)
    else:
        assert isinstance(settings, CBOW | MLP)
        seen, context = graph("Concat", "state", "tokens", axis=1), settings.context
        vectors = graph("Gather", table, seen)
        shifted = [graph.columns(vectors, 1 + i, (1 + i - context) or _END) for i in range(context)]
        state = graph.columns(seen, -context, _END)
        if isinstance(settings, CBOW):
            x = graph("Sum", *shifted)
        else:
            joined = graph("Concat", *shifted, axis=2)
            product = graph("MatMul", joined, model.hidden.kernel)
            x = graph("Tanh", graph("Add", product, model.hidden.bias))
    head = model.head
    if head.projection is not None:
        x = graph("MatMul", x, head.projection)
    kernel = graph("Transpose", table) if head.kernel is None else head.kernel
    logits = graph("Add", graph("MatMul", x, kernel), head.bias)
    if head.direct is not None:
        logits = graph("Add", logits, graph("MatMul", joined, head.direct))
    first = ops.convert_to_numpy(model.initial_state(1))[0]
    return _finished(graph, logits, state, first, run.record.vocab_size)


def _recurrent(graph: Graph, model: Any, settings: Recurrent, table: str) -> tuple[str, str]:
    family, carry_size = settings.family(), model.cell.carry_size
    attributes: dict[str, Any] = {"linear_before_reset": 1} if family == "gru" else {}
    if isinstance(settings, RNN):
        attributes["activations"] = [settings.activation.title()]

    def reordered(weight: Any) -> np.ndarray:
        gates = np.split(np.asarray(weight), settings.gates, axis=-1)
        return np.concatenate([gates[i] for i in _GATE_ORDER[family]], axis=-1)

    x = graph("Gather", table, graph("Transpose", "tokens"))  # [T, B, E]
    vectors, offset = [], 0
    for layer in model.stack:
        width = layer.recurrent_kernel.shape[0]
        starts = [offset + i * width for i in range(carry_size)]
        carry = [graph("Unsqueeze", graph.columns("state", s, s + width), [0]) for s in starts]
        bias = reordered(layer.bias).ravel()
        x, *carry = graph.several(
            1 + carry_size,
            family.upper(),
            x,
            reordered(layer.kernel).T[None],
            reordered(layer.recurrent_kernel).T[None],
            np.pad(bias, (0, 2 * settings.gates * width - len(bias)))[None],
            "",
            *carry,
            hidden_size=width,
            **attributes,
        )
        x = graph("Squeeze", x, [1])
        vectors += [graph("Squeeze", vector, [0]) for vector in carry]
        offset += carry_size * width
    return graph("Transpose", x, perm=[1, 0, 2]), graph("Concat", *vectors, axis=1)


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
