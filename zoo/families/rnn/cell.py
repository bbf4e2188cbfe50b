"""The plain recurrent cell: h' = f(input W + b + h U), as in `keras.layers.SimpleRNN`."""

from typing import Any, Literal

from zoo.families.base.cell import Recurrent, Tensor, Vectors


class RNN(Recurrent):
    """Plain (Elman) recurrent layers."""

    stored_name = "rnn"

    activation: Literal["tanh", "relu"] = "tanh"

    def step(self, x: Tensor, r: Tensor, carry: Vectors) -> tuple[Vectors, Vectors]:
        from keras import ops

        h = ops.tanh(x + r) if self.activation == "tanh" else ops.relu(x + r)
        return (h,), (h,)

    def step_back(self, memo: Vectors, d_next: Vectors) -> tuple[Vectors, Vectors]:
        from keras import ops

        (h,) = memo
        (d_h,) = d_next
        slope = 1 - h * h if self.activation == "tanh" else ops.cast(h > 0, h.dtype)
        return (d_h * slope,), (ops.zeros_like(d_h),)

    def divergence_hint(self) -> str:
        if self.activation == "relu":
            return "ReLU lets the state grow without bound, and tanh does not"
        return ""

    def stock_layer(self, width: int, **options: Any) -> Any:
        from keras import layers

        return layers.SimpleRNN(width, self.activation, **options)

    def onnx_operator(self) -> tuple[str, list[int], dict[str, Any]]:
        """The ONNX operator's name, our gates in its order, and its attributes."""
        return "RNN", [0], {"activations": [self.activation.title()]}
