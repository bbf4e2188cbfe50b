"""How each kind of weight starts, for each choice of `model.init`."""

from dataclasses import dataclass
from typing import Any, Literal

from keras import initializers

Role = Literal["embedding", "kernel", "recurrent", "bias"]
_STOCK = {"embedding": "uniform", "kernel": "glorot_uniform", "recurrent": "orthogonal"}


@dataclass(frozen=True)
class Initializers:
    """Call it with a weight's role to get that weight's Keras initializer."""

    scheme: str
    scale: float

    def __call__(self, role: Role, width: int | None = None) -> Any:
        """If the weight belongs to a recurrent layer, `width` is that layer's."""
        if self.scheme == "by_width" and (width or role == "embedding"):
            limit = width**-0.5 if width else self.scale
            return initializers.RandomUniform(-limit, limit)
        if self.scheme == "uniform":
            return initializers.RandomUniform(-self.scale, self.scale)
        if role == "bias":
            return "zeros"
        if self.scheme == "keras":
            return _STOCK[role]
        if role == "embedding":
            return initializers.RandomNormal(stddev=0.01)
        return initializers.VarianceScaling(mode="fan_in", distribution="untruncated_normal")
