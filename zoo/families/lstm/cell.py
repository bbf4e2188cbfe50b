"""The long short-term memory cell, with the gates in the order of `keras.layers.LSTM`."""

from typing import Any, ClassVar

from zoo.families.base.cell import Recurrent, Tensor, Vectors


class LSTM(Recurrent):
    """Long short-term memory."""

    stored_name = "lstm"
    carry_size = 2
    gate_names: ClassVar[tuple[str, ...]] = ("input", "forget", "candidate", "output")

    def step(self, x: Tensor, r: Tensor, carry: Vectors) -> tuple[Vectors, Vectors]:
        from keras import ops

        c_before = carry[1]
        i, f, g, o = ops.split(x + r, 4, axis=-1)
        i, f, g, o = ops.sigmoid(i), ops.sigmoid(f), ops.tanh(g), ops.sigmoid(o)
        c = f * c_before + i * g
        h = o * ops.tanh(c)
        return (h, c), (i, f, g, o, c_before)

    def step_back(self, memo: Vectors, d_next: Vectors) -> tuple[Vectors, Vectors]:
        from keras import ops

        i, f, g, o, c_before = memo
        d_h, d_c = d_next
        tanh_c = ops.tanh(f * c_before + i * g)
        d_c = d_c + d_h * o * (1 - tanh_c * tanh_c)
        d_gates = [
            d_c * g * i * (1 - i),
            d_c * c_before * f * (1 - f),
            d_c * i * (1 - g * g),
            d_h * tanh_c * o * (1 - o),
        ]
        # The cell's gradient passes back through the forget gate alone, which is why it lasts.
        return (ops.concatenate(d_gates, axis=-1),), (ops.zeros_like(d_h), d_c * f)

    def first_bias(self) -> tuple[float, ...] | None:
        return (0, 1, 0, 0) if self.init == "keras" else None  # the forget gate starts open

    def has_cudnn(self, backend: str) -> bool:
        return bool(self.optional_method("stock_layer"))

    def stock_layer(self, width: int, **options: Any) -> Any:
        from keras import layers

        return layers.LSTM(width, **options)

    def onnx_operator(self) -> tuple[str, list[int], dict[str, Any]]:
        """The ONNX operator's name, our gates in its order, and its attributes."""
        return "LSTM", [0, 3, 1, 2], {}
