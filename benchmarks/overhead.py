"""What surrounds the steps: starting, tracking, the run's own bookkeeping, and listing runs."""

import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click

import zoo
from benchmarks import contenders
from benchmarks.shapes import Shape
from zoo.store.lookup import locate


@click.command()
@click.option("--steps", default=2000, show_default=True)
@click.option("--rounds", default=2, show_default=True)
def main(steps: int, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["ZOO_CACHE_DIR"] = str(Path("cache").absolute())  # with no compiled code yet
        _zoo("run", "bigram")  # makes the database
        first = zoo.run("lstm", {"train.max_steps": 1}, offline=True, quiet=True)
        shape = Shape(first.source.card.vocab_size, first.recipe.model, first.recipe.train)
        bare = contenders.ours(shape, contenders.first_weights(shape), "tensorflow")
        bare(0, 5)

        def bare_step() -> float:
            return statistics.fmean(bare(0, steps // 4)[0])

        print(f"zoo run, nothing compiled: {_run(2, '--json')[0]:.1f} s to the first step's end")
        timings: dict[str, list[tuple[float, ...]]] = {"offline": [], "tracked": []}
        alone = [bare_step()]
        for _ in range(rounds):
            for name, found in timings.items():
                start, step, end = _run(steps, "--offline" if name == "offline" else "--json")
                alone.append(bare_step())
                found.append((start, step, step / statistics.fmean(alone[-2:]), end))
        print(f"bare step: {statistics.median(alone) * 1e3:.1f} ms")
        for name, found in timings.items():
            start, step, ratio, end = map(statistics.median, zip(*found, strict=True))
            print(
                f"zoo run, {name}: {start:.1f} s to the first step's end, {step * 1e3:.1f} ms a "
                f"step ({ratio:.2f} times the bare steps around it), {end:.1f} s after the last"
            )
        model = locate("latest").path
        shutil.rmtree(model / "checkpoints")
        for number in range(500 - len(list(Path("runs").glob("*/run.json")))):
            shutil.copytree(model, f"runs/copy-{number}", ignore=shutil.ignore_patterns("*.npz"))
        began = time.perf_counter()
        _zoo("runs")
        print(f"zoo runs, 500 runs: {time.perf_counter() - began:.2f} s")


def _run(steps: int, flag: str) -> tuple[float, float, float]:
    began = time.time()
    _zoo("run", "lstm", f"train.max_steps={steps}", f"train.validate_every={steps}", flag)
    ended, entries = time.time(), locate("latest").results().journal
    first, *_, last = (entry for entry in entries if "train/loss" in entry.metrics)
    return (
        first.time - began,
        (last.time - first.time) / (last.step - first.step),
        ended - last.time,
    )


def _zoo(*arguments: str) -> None:
    subprocess.run([sys.executable, "-m", "zoo", *arguments], check=True, capture_output=True)


if __name__ == "__main__":
    main()
