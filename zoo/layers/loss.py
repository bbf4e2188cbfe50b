"""Cross-entropy without a one-hot matrix."""

import math
from collections.abc import Callable
from typing import Any

from keras import ops

from zoo.backend import Tensor, fused, scan
from zoo.layers import precision
from zoo.layers.precision import product

LOGITS_AT_ONCE = 1 << 25


def softmax_nats(logits: Tensor, targets: Tensor) -> Tensor:
    """logits [N, V], targets [N] -> -ln softmax(logits)[target], [N]."""
    targets = targets[:, None]

    @ops.custom_gradient
    def nats(logits: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        peak = ops.max(logits, axis=-1, keepdims=True)
        log_total = peak + ops.log(ops.sum(ops.exp(logits - peak), axis=-1, keepdims=True))

        def backward(upstream: Tensor) -> Tensor:
            is_target = ops.equal(ops.arange(logits.shape[-1], dtype="int32"), targets)
            p = ops.exp(logits - log_total)
            return (p - ops.cast(is_target, "float32")) * upstream[:, None]

        return (log_total - ops.take_along_axis(logits, targets, axis=-1))[:, 0], backward

    return nats(logits)


def mean_softmax_loss(
    features: Tensor, kernel: Tensor, bias: Tensor, targets: Tensor, by_rows: bool
) -> Tensor:
    """The output layer and its mean loss in one, a bounded block of logits at a time.

    features [N, H], targets [N]; `kernel` is [H, V] or, `by_rows`, an embedding table [V, H].
    The gradients are taken while a block is at hand, so no logits are kept for the backward pass.
    """
    count = features.shape[0]
    vocab_size = bias.shape[0]
    dtype = precision.current()
    # The fewest blocks of equal size that keep each within the limit.
    fewest = math.ceil(count * vocab_size / LOGITS_AT_ONCE)
    blocks = next(n for n in range(min(fewest, count), count + 1) if count % n == 0)

    def mean_and_gradients(features: Tensor, kernel: Tensor, bias: Tensor) -> tuple[Tensor, ...]:
        matrix = ops.cast(ops.transpose(kernel) if by_rows else kernel, dtype)  # [H, V]

        def one_block(x: Tensor, wanted: Tensor) -> tuple[list[Tensor], Tensor]:
            """Its share of the mean and of the weights' gradients, and then x's gradient."""
            logits = product(x, matrix, dtype) + bias
            peak = ops.max(logits, axis=-1, keepdims=True)
            odds = ops.exp(logits - peak)
            total = ops.sum(odds, axis=-1, keepdims=True)
            nats = peak + ops.log(total) - ops.take_along_axis(logits, wanted[:, None], axis=-1)
            is_target = ops.equal(ops.arange(vocab_size, dtype="int32"), wanted[:, None])
            # (softmax - one-hot) / N
            d_logits = odds * (1 / (total * count)) - ops.where(is_target, 1 / count, 0.0)
            if by_rows:
                d_kernel = product(ops.transpose(d_logits), x, dtype)
            else:
                d_kernel = product(ops.transpose(x), d_logits, dtype)
            sums = [ops.sum(nats) / count, d_kernel, ops.sum(d_logits, axis=0)]
            return sums, product(d_logits, ops.transpose(matrix), dtype)

        def add_block(sums: list[Tensor], block: Any) -> tuple[list[Tensor], Tensor]:
            more, d_x = one_block(*block)
            return [a + b for a, b in zip(sums, more, strict=True)], d_x

        if blocks == 1:
            (mean, *d_weights), d_x = one_block(features, targets)
        else:
            zeros = [ops.zeros(()), ops.zeros_like(kernel), ops.zeros_like(bias)]
            cut = [ops.reshape(x, (blocks, -1, *x.shape[1:])) for x in (features, targets)]
            (mean, *d_weights), d_x = scan(add_block, zeros, cut)
        return mean, ops.reshape(d_x, features.shape), *d_weights

    return _with_own_gradients(mean_and_gradients, features, kernel, bias)


def sampled_softmax_loss(
    features: Tensor, rows: Tensor, biases: Tensor, ids: Tensor, log_weights: Tensor
) -> Tensor:
    """The mean loss, with the softmax's sum estimated from C candidates that all N rows share.

    features [N, H]; `rows` [N + C, H], `biases` and `ids` are the N targets', then the candidates'.
    """
    count = features.shape[0]
    dtype = precision.current()

    def mean_and_gradients(x: Tensor, rows: Tensor, biases: Tensor) -> tuple[Tensor, ...]:
        # The logits of each row's target, [N, 1], and of the candidates, [N, C].
        target = ops.sum(x * rows[:count], axis=-1, keepdims=True) + biases[:count, None]
        others = product(x, ops.transpose(rows[count:]), dtype) + biases[count:]
        # A row's target is counted exactly, so it must not be counted again as a candidate.
        others = ops.where(ops.equal(ids[:count, None], ids[count:]), -1e9, others + log_weights)
        peak = ops.maximum(target, ops.max(others, axis=-1, keepdims=True))
        target_odds = ops.exp(target - peak)
        other_odds = ops.exp(others - peak)
        total = target_odds + ops.sum(other_odds, axis=-1, keepdims=True)

        d_target = (target_odds / total - 1) / count
        d_others = other_odds * (1 / (total * count))
        d_x = d_target * rows[:count] + product(d_others, rows[count:], dtype)
        d_rows = [d_target * x, product(ops.transpose(d_others), x, dtype)]
        d_biases = [d_target[:, 0], ops.sum(d_others, axis=0)]
        mean = ops.mean(peak + ops.log(total) - target)
        return mean, d_x, ops.concatenate(d_rows), ops.concatenate(d_biases)

    return _with_own_gradients(mean_and_gradients, features, rows, biases)


def _with_own_gradients(function: Callable[..., Any], *arguments: Tensor) -> Tensor:
    """Call a `function` that returns a scalar and then its gradient at each argument.

    The result is the scalar, and differentiating it gives those gradients.
    """

    @ops.custom_gradient
    def value(*arguments: Tensor) -> tuple[Tensor, Callable[..., Any]]:
        scalar, *gradients = fused(function, *arguments)
        return scalar, lambda upstream: tuple(upstream * gradient for gradient in gradients)

    return value(*arguments)
