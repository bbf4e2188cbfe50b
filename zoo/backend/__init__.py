"""The few things that differ between TensorFlow and JAX. Importing this starts neither."""

from zoo.backend.operations import (
    Tensor,
    compiled,
    dense,
    fused,
    gradient,
    gradient_and_rest,
    is_step_compiled,
    scan,
    seeded,
    uncompiled_step,
    widening_matmul,
)
from zoo.backend.startup import (
    BACKENDS,
    cluster_strategy,
    device_names,
    gpu_name,
    is_installed,
    muted,
    require,
    start,
)
