"""How each kind of weight starts, for each choice of `model.init`."""

from typing import Any, Literal

from keras import initializers

from zoo.settings.models import Embedded

Role = Literal["embedding", "kernel", "recurrent", "bias"]


def initializer(settings: Embedded, role: Role, width: int | None = None) -> Any:
    """`width` is that of the recurrent layer that the weight belongs to, if any."""
    if settings.init == "by_width" and (width or role == "embedding"):
        limit = width**-0.5 if width else settings.init_scale
        return initializers.RandomUniform(-limit, limit)
    if settings.init == "uniform":
        return initializers.RandomUniform(-settings.init_scale, settings.init_scale)
    if role == "bias":
        return "zeros"
    if settings.init == "keras":
        return {"embedding": "uniform", "kernel": "glorot_uniform", "recurrent": "orthogonal"}[role]
    if role == "embedding":
        return initializers.RandomNormal(stddev=0.01)
    return initializers.VarianceScaling(mode="fan_in", distribution="untruncated_normal")
