"""Each family's `features` in ONNX: from the inputs "tokens" and "state" to features and state."""

from typing import Any

import numpy as np
from onnx import TensorProto, helper

from zoo.serving.exports.onnx_nodes import END, Graph
from zoo.settings.models import CBOW, MLP, RNN, Mogrifier, Recurrent, Transformer

# Keras's gates in ONNX's order: the LSTM's i, f, g, o become i, o, f, g.
_GATE_ORDER = {"rnn": [0], "gru": [0, 1, 2], "lstm": [0, 3, 1, 2]}


def windowed(graph: Graph, model: Any, settings: CBOW | MLP, table: str) -> tuple[str, str]:
    seen, context = graph("Concat", "state", "tokens", axis=1), settings.context
    vectors = graph("Gather", table, seen)
    shifted = [graph.part(vectors, 1 + i, (1 + i - context) or END) for i in range(context)]
    state = graph.part(seen, -context, END)
    if isinstance(settings, CBOW):
        return graph("Sum", *shifted), state
    joined = graph("Concat", *shifted, axis=2)
    x = graph("Tanh", graph("Add", graph("MatMul", joined, model.hidden.kernel), model.hidden.bias))
    return graph("Concat", x, joined, axis=2) if settings.direct else x, state


def recurrent(graph: Graph, model: Any, settings: Recurrent, table: str) -> tuple[str, str]:
    x = graph("Gather", table, graph("Transpose", "tokens"))  # [T, B, E]
    vectors: list[str] = []
    offset = 0
    for layer, width in zip(model.stack, settings.widths, strict=True):
        starts = [offset + i * width for i in range(model.cell.carry_size)]
        carry = [graph.part("state", start, start + width) for start in starts]
        unroll = _mogrifier if isinstance(settings, Mogrifier) else _native
        x, *carry = unroll(graph, layer, settings, x, carry)
        vectors, offset = vectors + carry, starts[-1] + width
    return graph("Transpose", x, perm=[1, 0, 2]), graph("Concat", *vectors, axis=1)


def transformer(graph: Graph, model: Any, settings: Transformer, table: str) -> tuple[str, str]:
    from zoo.models.transformer import EPSILON, UNSEEN

    context, width, heads = settings.context, settings.hidden_size, settings.heads

    def normed(x: str, norm: Any) -> str:
        return graph("LayerNormalization", x, norm.gamma, norm.beta, epsilon=EPSILON)

    def by_head(x: str, *order: int) -> str:
        return graph("Transpose", graph("Reshape", x, [0, 0, heads, -1]), perm=order)

    x = graph("Mul", graph("Gather", table, "tokens"), np.float32(width**0.5))
    ones = graph("Expand", np.float32(1), graph("Shape", graph.part(x, 0, 1, axis=2)))
    filled = graph("Concat", graph.part("state", 0, 1, axis=2), ones, axis=1)
    places = graph("Range", 0, graph("Gather", graph("Shape", filled), 1), 1)
    distance = graph(
        "Sub", graph("Unsqueeze", graph.part(places, context, END, axis=0), [1]), places
    )
    clipped = graph("Clip", distance, 0, context - 1)
    is_filled = graph("Greater", graph("Reshape", filled, [0, 1, 1, -1]), np.float32(0))
    visible, kept = graph("And", graph("Equal", distance, clipped), is_filled), [filled]
    for i, block in enumerate(model.blocks):
        h = normed(x, block.norms[0])
        memory = graph.part("state", 1 + 2 * i * width, 1 + 2 * (i + 1) * width, axis=2)
        kept.append(graph("Concat", memory, graph("MatMul", h, block.key_value), axis=1))
        keys, values = graph.several(2, "Split", kept[-1], axis=2)
        queries = graph("MatMul", h, np.asarray(block.query) / (width // heads) ** 0.5)
        scores = graph("MatMul", by_head(queries, 0, 2, 1, 3), by_head(keys, 0, 2, 3, 1))
        scores = graph(
            "Add", scores, graph("Gather", np.asarray(block.by_distance).T, clipped, axis=1)
        )
        shares = graph("Softmax", graph("Where", visible, scores, np.float32(UNSEEN)))
        mixed = graph(
            "Transpose", graph("MatMul", shares, by_head(values, 0, 2, 1, 3)), perm=[0, 2, 1, 3]
        )
        x = graph("Add", x, graph("MatMul", graph("Reshape", mixed, [0, 0, width]), block.merge))
        hidden = graph("Relu", graph("MatMul", normed(x, block.norms[1]), block.widen))
        x = graph("Add", x, graph("MatMul", hidden, block.narrow))
    return normed(x, model.norm), graph.part(graph("Concat", *kept, axis=2), -context, END)


def _native(graph: Graph, layer: Any, settings: Recurrent, x: str, carry: list[str]) -> list[str]:
    family, width = settings.family(), layer.recurrent_kernel.shape[0]
    attributes: dict[str, Any] = {"linear_before_reset": 1} if family == "gru" else {}
    if isinstance(settings, RNN):
        attributes["activations"] = [settings.activation.title()]

    def reordered(weight: Any) -> np.ndarray:
        gates = np.split(np.asarray(weight), settings.gates, axis=-1)
        return np.concatenate([gates[i] for i in _GATE_ORDER[family]], axis=-1)

    bias = reordered(layer.bias).ravel()
    x, *carry = graph.several(
        1 + len(carry),
        family.upper(),
        x,
        reordered(layer.kernel).T[None],
        reordered(layer.recurrent_kernel).T[None],
        np.pad(bias, (0, 2 * settings.gates * width - len(bias)))[None],
        "",
        *(graph("Unsqueeze", vector, [0]) for vector in carry),
        hidden_size=width,
        **attributes,
    )
    return [graph("Squeeze", x, [1]), *(graph("Squeeze", vector, [0]) for vector in carry)]


def _mogrifier(
    graph: Graph, layer: Any, settings: Recurrent, x: str, carry: list[str]
) -> list[str]:
    """ONNX has no such operator, so this is a plain loop."""
    step = Graph(f"{layer.name}_")
    h, c, x_now = inputs = [step.prefix + name for name in ("h", "c", "x")]
    for number, factors in enumerate(layer.maps, 1):
        mapped = h if number % 2 else x_now
        for factor in factors:
            mapped = step("MatMul", mapped, factor)
        mapped = step("Mul", mapped, np.float32(layer.map_scale))
        gate = step("Mul", step("Sigmoid", mapped), np.float32(2))
        x_now, h = (step("Mul", gate, x_now), h) if number % 2 else (x_now, step("Mul", gate, h))
    products = step("MatMul", x_now, layer.kernel), step("MatMul", h, layer.recurrent_kernel)
    i, f, g, o = step.several(4, "Split", step("Sum", *products, layer.bias), axis=1)
    kept, added = (
        step("Mul", step("Sigmoid", f), c),
        step("Mul", step("Sigmoid", i), step("Tanh", g)),
    )
    c = step("Add", kept, added)
    h = step("Mul", step("Sigmoid", o), step("Tanh", c))
    ports = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, None]) for name in names]
        for names in (inputs, [h, c, step("Identity", h)])
    )
    ins, outs = ports
    body = helper.make_graph(step.nodes, layer.name, ins, outs, step.constants)
    h, c, outputs = graph.several(3, "Scan", *carry, x, body=body, num_scan_inputs=1)
    return [outputs, h, c]
