"""Cross-entropy without a one-hot matrix."""

from collections.abc import Callable

from keras import ops

from zoo.backend import Tensor


def softmax_nats(logits: Tensor, targets: Tensor) -> Tensor:
    """logits [N, V], targets [N] -> -ln softmax(logits)[target], [N]."""
    targets = targets[:, None]

    @ops.custom_gradient
    def nats(logits: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        peak = ops.max(logits, axis=-1, keepdims=True)
        log_total = peak + ops.log(ops.sum(ops.exp(logits - peak), axis=-1, keepdims=True))

        def backward(upstream: Tensor) -> Tensor:
            is_target = ops.equal(ops.arange(logits.shape[-1], dtype="int32"), targets)
            return (ops.exp(logits - log_total) - ops.cast(is_target, "float32")) * upstream[
                :, None
            ]

        return (log_total - ops.take_along_axis(logits, targets, axis=-1))[:, 0], backward

    return nats(logits)
