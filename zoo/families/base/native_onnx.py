"""A recurrent stack on ONNX's own LSTM, GRU and RNN operators, which outrun a converted loop."""

from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper


def onnx_model(model: Any) -> Any:
    """tokens, state -> logits, next_state."""
    nodes: list[Any] = []
    constants: list[Any] = []
    vectors: list[str] = []

    def named(value: Any) -> str:
        if not isinstance(value, str):
            constants.append(numpy_helper.from_array(np.asarray(value), f"array_{len(constants)}"))
        return value if isinstance(value, str) else str(constants[-1].name)

    def node(kind: str, *inputs: Any, outputs: Any = None, **attributes: Any) -> Any:
        names = outputs or [f"{kind}_{len(nodes)}"]
        nodes.append(helper.make_node(kind, [*map(named, inputs)], names, **attributes))
        return outputs or names[0]

    (kind, order, attributes), head = model.cell.onnx_operator(), model.head

    def reordered(weight: Any) -> np.ndarray:
        gates = np.split(np.asarray(weight), len(order), axis=-1)
        return np.concatenate([gates[i] for i in order], axis=-1)

    table, state = named(model.embedding.embeddings), node("Unsqueeze", "state", [0])
    x, end = node("Gather", table, node("Transpose", "tokens")), 0  # [T, B, E]
    for layer, width in zip(model.stack, model.widths, strict=True):
        starts = [end + i * width for i in range(model.cell.carry_size)]
        carry = [node("Slice", state, [start], [start + width], [2]) for start in starts]
        matrices = [reordered(w).T[None] for w in (layer.kernel, layer.recurrent_kernel)]
        bias = reordered(layer.bias).ravel()
        biases = np.pad(bias, (0, 2 * len(order) * width - len(bias)))[None]
        y, *after = outputs = [f"{layer.name}_{i}" for i in range(1 + len(carry))]
        options = {"outputs": outputs, "hidden_size": width, **attributes}
        node(kind, x, *matrices, biases, "", *carry, **options)
        x, end, vectors = node("Squeeze", y, [1]), starts[-1] + width, vectors + after
    node("Squeeze", node("Concat", *vectors, axis=2), [0], outputs=["next_state"])
    x = node("Transpose", x, perm=[1, 0, 2])
    x = x if head.projection is None else node("MatMul", x, head.projection)
    kernel = node("Transpose", table) if head.kernel is None else head.kernel
    node("Add", node("MatMul", x, kernel), head.bias, outputs=["logits"])

    port, floats = helper.make_tensor_value_info, TensorProto.FLOAT
    inputs = [port("tokens", TensorProto.INT32, [None, None]), port("state", floats, [None, end])]
    results = [port("logits", floats, [None] * 3), port("next_state", floats, [None, end])]
    graph = helper.make_graph(nodes, model.name, inputs, results, constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
