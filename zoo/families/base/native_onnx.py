"""A recurrent stack on ONNX's own LSTM, GRU and RNN operators, which outrun a converted loop."""

from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper


def onnx_model(model: Any) -> Any:
    """The graph of a `RecurrentModel`: tokens, state -> logits, next_state."""
    graph = _Graph()
    operator, gate_order, attributes = model.cell.onnx_operator()

    def reordered(weight: Any) -> np.ndarray:
        gates = np.split(np.asarray(weight), len(gate_order), axis=-1)
        return np.concatenate([gates[i] for i in gate_order], axis=-1)

    table = graph.name_of(model.embedding.embeddings)
    state = graph.node("Unsqueeze", "state", [0])
    x = graph.node("Gather", table, graph.node("Transpose", "tokens"))  # [T, B, E]

    state_size = 0
    next_vectors = []
    for layer, width in zip(model.stack, model.widths, strict=True):
        carry = []
        for _ in range(model.cell.carry_size):
            carry.append(graph.node("Slice", state, [state_size], [state_size + width], [2]))
            state_size += width
        W = reordered(layer.kernel).T[None]
        U = reordered(layer.recurrent_kernel).T[None]
        # ONNX always has a second bias, for the recurrent product.
        bias = reordered(layer.bias).ravel()
        biases = np.pad(bias, (0, 2 * len(gate_order) * width - len(bias)))[None]
        no_lengths = ""
        inputs = [x, W, U, biases, no_lengths, *carry]
        outputs = [f"{layer.name}_{i}" for i in range(1 + len(carry))]
        hidden = graph.node(operator, *inputs, outputs=outputs, hidden_size=width, **attributes)
        x = graph.node("Squeeze", hidden, [1])
        next_vectors += outputs[1:]
    graph.node("Squeeze", graph.node("Concat", *next_vectors, axis=2), [0], outputs=["next_state"])

    head = model.head
    x = graph.node("Transpose", x, perm=[1, 0, 2])
    if head.projection is not None:
        x = graph.node("MatMul", x, head.projection)
    kernel = graph.node("Transpose", table) if head.kernel is None else head.kernel
    graph.node("Add", graph.node("MatMul", x, kernel), head.bias, outputs=["logits"])
    return graph.as_model(model.name, state_size)


class _Graph:
    """The nodes and the constants of an ONNX graph, which refer to each other by name."""

    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def name_of(self, value: Any) -> str:
        """A string is a name already. Anything else becomes a new constant."""
        if isinstance(value, str):
            return value
        name = f"array_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def node(
        self, operator: str, *inputs: Any, outputs: list[str] | None = None, **attributes: Any
    ) -> str:
        """Add a node, and return the name of its first output."""
        outputs = outputs or [f"{operator}_{len(self._nodes)}"]
        names = [self.name_of(value) for value in inputs]
        self._nodes.append(helper.make_node(operator, names, outputs, **attributes))
        return outputs[0]

    def as_model(self, name: str, state_size: int) -> Any:
        port = helper.make_tensor_value_info
        inputs = [
            port("tokens", TensorProto.INT32, [None, None]),
            port("state", TensorProto.FLOAT, [None, state_size]),
        ]
        outputs = [
            port("logits", TensorProto.FLOAT, [None, None, None]),
            port("next_state", TensorProto.FLOAT, [None, state_size]),
        ]
        graph = helper.make_graph(self._nodes, name, inputs, outputs, self._constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
