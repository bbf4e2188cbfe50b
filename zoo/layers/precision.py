"""Matrix products in bfloat16 on request. Weights, state, gates and the loss stay in float32."""

import contextlib
import contextvars
from collections.abc import Iterator
from typing import Any

from keras import ops

from zoo.backend import Tensor, widening_matmul

_current = contextvars.ContextVar("precision", default="float32")


@contextlib.contextmanager
def products_in(dtype: str) -> Iterator[None]:
    token = _current.set(dtype)
    try:
        yield
    finally:
        _current.reset(token)


def current() -> str:
    return _current.get()


def product(a: Tensor, b: Tensor, dtype: str | None = None) -> Tensor:
    """The matrix product a b, in `dtype` or else in the precision that `products_in` chose."""
    dtype = dtype or current()
    if len(a.shape) == 3 and len(b.shape) == 2:  # as one matrix of rows, it is a plain product
        rows = product(ops.reshape(a, (-1, a.shape[-1])), b, dtype)
        return ops.reshape(rows, (*ops.shape(a)[:2], b.shape[-1]))
    if dtype == "float32":
        return ops.matmul(a, b)

    @ops.custom_gradient
    def with_own_gradient(a: Tensor, b: Tensor) -> tuple[Tensor, Any]:
        a, b = ops.cast(a, dtype), ops.cast(b, dtype)

        def backward(upstream: Tensor) -> tuple[Tensor, Tensor]:
            upstream = ops.cast(upstream, dtype)
            d_a = widening_matmul(upstream, ops.swapaxes(b, -1, -2))
            return d_a, widening_matmul(ops.swapaxes(a, -1, -2), upstream)

        return widening_matmul(a, b), backward

    return with_own_gradient(a, b)
