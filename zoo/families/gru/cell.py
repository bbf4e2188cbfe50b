"""The gated recurrent unit, as in `keras.layers.GRU`: the reset gate acts after the product."""

from typing import Any

from zoo.families.base.cell import Recurrent, Tensor, Vectors


class GRU(Recurrent):
    """Gated recurrent units."""

    stored_name = "gru"
    biases = 2
    gate_names = ("update", "reset", "candidate")

    def step(self, x: Tensor, r: Tensor, carry: Vectors) -> tuple[Vectors, Vectors]:
        from keras import ops

        h_before = carry[0]
        x_update, x_reset, x_candidate = ops.split(x, 3, axis=-1)
        r_update, r_reset, r_candidate = ops.split(r, 3, axis=-1)
        update = ops.sigmoid(x_update + r_update)
        reset = ops.sigmoid(x_reset + r_reset)
        candidate = ops.tanh(x_candidate + reset * r_candidate)
        h = update * h_before + (1 - update) * candidate
        return (h,), (update, reset, candidate, r_candidate, h_before)

    def step_back(self, memo: Vectors, d_next: Vectors) -> tuple[Vectors, Vectors]:
        from keras import ops

        update, reset, candidate, r_candidate, h_before = memo
        (d_h,) = d_next
        d_candidate = d_h * (1 - update) * (1 - candidate * candidate)
        d_update = d_h * (h_before - candidate) * update * (1 - update)
        d_reset = d_candidate * r_candidate * reset * (1 - reset)
        d_x = ops.concatenate([d_update, d_reset, d_candidate], axis=-1)
        d_r = ops.concatenate([d_update, d_reset, d_candidate * reset], axis=-1)
        return (d_x, d_r), (d_h * update,)

    def has_cudnn(self, backend: str) -> bool:
        # On JAX, Keras's GRU is a plain loop.
        return backend == "tensorflow" and bool(self.optional_method("stock_layer"))

    def stock_layer(self, width: int, **options: Any) -> Any:
        from keras import layers

        return layers.GRU(width, **options)

    def onnx_operator(self) -> tuple[str, list[int], dict[str, Any]]:
        """The ONNX operator's name, our gates in its order, and its attributes."""
        return "GRU", [0, 1, 2], {"linear_before_reset": 1}
