"""Writing an ONNX graph as ordinary expressions."""

from typing import Any

import numpy as np
from onnx import helper, numpy_helper

END = 2**62


class Graph:
    """Collects nodes. An input is another node's output, by name, or an array."""

    def __init__(self, prefix: str = "") -> None:
        self.prefix = prefix  # a loop's body may not reuse the names outside it
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        return self.several(1, operator, *inputs, **attributes)[0]

    def several(self, count: int, operator: str, *inputs: Any, **attributes: Any) -> list[str]:
        outputs = [f"{self.prefix}{operator}_{len(self.nodes)}_{i}" for i in range(count)]
        names = [x if isinstance(x, str) else self._constant(x) for x in inputs]
        self.nodes.append(helper.make_node(operator, names, outputs, **attributes))
        return outputs

    def part(self, x: str, start: int, stop: int, axis: int = 1) -> str:
        return self("Slice", x, [start], [stop], [axis])

    def _constant(self, value: Any) -> str:
        name = f"{self.prefix}constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name
