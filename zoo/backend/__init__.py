"""The few things that differ between TensorFlow and JAX. Importing this starts neither."""

from zoo.backend.native_logs import muted
from zoo.backend.operations import (
    Tensor,
    compiled,
    dense,
    fused,
    gradient,
    gradient_with_aux,
    is_step_compiled,
    on_xla,
    scan,
    seeded,
    uncompiled_step,
    widening_matmul,
)
from zoo.backend.startup import (
    BACKENDS,
    cluster_strategy,
    default_name,
    device_names,
    gpu_name,
    is_installed,
    start,
)
from zoo.backend.stepping import compiled_steps
