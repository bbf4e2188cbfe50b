"""Whole training steps, beside stock Keras and PyTorch.

Each contender has a process of its own, the same first weights and the same batches. They take
turns, so that a machine's slow minute falls on all alike.
"""

import contextlib
import multiprocessing
import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from typing import Any

import click
import numpy as np

from benchmarks import contenders
from benchmarks.shapes import SHAPES, Shape
from zoo import backend
from zoo.cli.output import print_table
from zoo.comparison.table import Table
from zoo.machine.system import cpu_name

_WARM_UP_STEPS = 6
_LOSS_TOLERANCE = 0.02
_steps: contenders.Steps


@click.command()
@click.argument("shapes", nargs=-1, type=click.Choice(list(SHAPES)))
@click.option("--against", default="keras,pytorch", show_default=True, help="Also: jax.")
@click.option(
    "--backend", "backend_name", type=click.Choice(backend.BACKENDS), default="tensorflow"
)
@click.option("--rounds", default=5, show_default=True)
@click.option("--seconds", default=1.5, show_default=True, help="Of each turn.")
@click.option("--set", "changes", multiple=True, metavar="KEY=VALUE", help="A training setting.")
def main(shapes: tuple[str, ...], against: str, backend_name: str, **given: Any) -> None:
    """Time SHAPES: by default all that suit a CPU. `wikitext` is for memory, `large` for a GPU."""
    names = [backend_name, *filter(None, against.split(","))]
    with _process() as process:
        device, rate = process.submit(_matrix_rate, backend_name).result()
    print(f"{device}: {rate / 1e9:.0f} GFLOP/s in a float32 matrix product")
    rows = []
    ratios: dict[str, list[float]] = {name: [] for name in names[1:]}
    for title in shapes or ["small", "medium", "char", "gru", "mlp"]:
        train = SHAPES[title].train.changed(dict(change.split("=") for change in given["changes"]))
        shape = replace(SHAPES[title], train=train)
        results = race(shape, names, backend_name, given["rounds"], given["seconds"])
        for name, result in results.items():
            turns = np.divide(result["turns"], results[backend_name]["turns"])
            step, ratio = statistics.median(result["turns"]), float(np.median(turns))
            ratios.get(name, []).append(ratio)
            rows.append(
                [title, f"zoo on {name}" if name in backend.BACKENDS else name, f"{step * 1e3:.1f}"]
                + [f"{ratio:.2f}", f"{shape.flops() / step / rate:.0%}", f"{result['first']:.1f} s"]
                + [f"{result['peak']:,.0f} MB", f"{result['loss']:.4f}"]
            )
    header = ["shape", "contender", "ms a step", "against zoo", "of that rate", "first step"]
    print_table(Table([*header, "peak", "loss"], rows))
    for name, values in ratios.items():
        print(
            f"{name} takes {statistics.geometric_mean(values):.2f} times as long (geometric mean)"
        )


def race(
    shape: Shape, names: list[str], backend_name: str, rounds: int, seconds: float
) -> dict[str, Any]:
    with _process() as process:
        process.submit(backend.start, backend_name).result()
        weights = process.submit(contenders.first_weights, shape).result()
    with contextlib.ExitStack() as stack:
        processes = {name: stack.enter_context(_process()) for name in names}
        results = {n: p.submit(_enter, n, shape, weights).result() for n, p in processes.items()}
        for name, result in results.items():
            if not abs(result["loss"] / results[backend_name]["loss"] - 1) <= _LOSS_TOLERANCE:
                raise click.ClickException(f"{name} does not train the same model as zoo")
        for turn in range(rounds):
            for name, process in processes.items():
                count = max(round(seconds / results[name]["pace"]), 3) + 1
                times = process.submit(_take, _WARM_UP_STEPS + turn * count, count).result()
                results[name]["turns"].append(statistics.fmean(times[1:]))  # the first starts `fit`
        for name, process in processes.items():
            results[name]["peak"] = process.submit(_peak_megabytes, name).result()
    return results


def _process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def _enter(name: str, shape: Shape, weights: list[np.ndarray]) -> dict[str, Any]:
    global _steps
    if name in backend.BACKENDS:
        _steps = contenders.ours(shape, weights, name)
    else:
        _steps = {"keras": contenders.stock_keras, "pytorch": contenders.pytorch}[name](
            shape, weights
        )
    times, loss = _steps(0, _WARM_UP_STEPS)
    return {"first": times[0], "pace": statistics.fmean(times[2:]), "loss": loss, "turns": []}


def _take(start: int, count: int) -> list[float]:
    return _steps(start, start + count)[0]


def _peak_megabytes(name: str) -> float:
    """On the GPU if there is one, else of the whole process."""
    if name == "pytorch":
        import torch

        if torch.cuda.is_available():
            return torch.cuda.max_memory_allocated() / 1e6
    elif backend.gpu_name() and name == "jax":
        import jax

        return jax.devices()[0].memory_stats()["peak_bytes_in_use"] / 1e6
    elif backend.gpu_name():
        import tensorflow as tf

        return tf.config.experimental.get_memory_info("GPU:0")["peak"] / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def _matrix_rate(backend_name: str) -> tuple[str, float]:
    """The better of NumPy's and the backend's, at their best."""
    backend.start(backend_name)
    from keras import ops

    size = 8192 if backend.gpu_name() else 2048
    matrix = np.ones((size, size), np.float32)
    on_device, times = ops.array(matrix), []
    for _ in range(5):
        products = [lambda: ops.matmul(on_device, on_device), lambda: matrix @ matrix]
        for product in products[: 1 if backend.gpu_name() else 2]:
            began = time.perf_counter()
            float(product()[0, 0])
            times.append(time.perf_counter() - began)
    return backend.gpu_name() or cpu_name(), 2 * size**3 / min(times)


if __name__ == "__main__":
    main()
