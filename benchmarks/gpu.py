"""All that we need from someone who has a GPU, in about ten minutes and one file.

On each installed backend, every family takes a few steps on the GPU and on the CPU. One run is then
resumed and exported, and the training benchmark is run. A check that fails is reported, and the
others go on.
"""

import json
import multiprocessing
import os
import tempfile
import traceback
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

import zoo
from benchmarks import training
from zoo import backend
from zoo.machine import system
from zoo.settings.scripts import built_in_recipes
from zoo.store.lookup import locate

_STEPS = 12
_LOSS_TOLERANCE = 0.01  # a GPU trains in TF32
_SCORE_TOLERANCE = 1e-4  # and scores in float32
_SETTINGS = {"train.max_steps": _STEPS, "train.log_every": 1, "train.valid_tokens": 2000}
_TOY_SETTINGS = {"train.batch_size": 4, "tokenizer.kind": "byte", "data.valid_fraction": 0.002}


@click.command()
@click.argument("recipes", nargs=-1)
@click.option("--output", type=click.Path(path_type=Path), default="gpu-report.json")
@click.option("--backend", "chosen", type=click.Choice(backend.BACKENDS), help="[default: each]")
@click.option("--toy", is_flag=True, help="At toy size, and with the CPU standing in for a GPU.")
def main(recipes: tuple[str, ...], output: Path, chosen: str | None, toy: bool) -> None:
    """Check RECIPES: by default, one for each neural family."""
    if output.exists():
        raise click.ClickException(f"{output} exists: move it away, or give another --output")
    reports = []
    for name in [chosen] if chosen else filter(backend.is_installed, backend.BACKENDS):
        with tempfile.TemporaryDirectory() as folder:
            reports.append(_report(name, list(recipes) or _general_recipes(), folder, toy))
        output.write_text(json.dumps(reports, indent=1) + "\n")
    failures = sum(not check["passed"] for report in reports for check in report["checks"].values())
    print(f"Wrote {output}. Checks that failed: {failures}.")
    raise SystemExit(bool(failures))


def _report(name: str, recipes: list[str], folder: str, toy: bool) -> dict[str, Any]:
    checks: dict[str, dict[str, Any]] = {}

    def check(title: str, work: Callable[[], Any]) -> Any:
        try:
            checks[title] = {"passed": True, "result": work()}
        except Exception as error:
            cause = "".join(traceback.format_exception_only(error)).strip()
            checks[title] = {"passed": False, "result": cause[-1000:]}
        print(f"{name}, {title}: {json.dumps(checks[title])[:300]}", flush=True)
        return checks[title]["result"]

    settings = _SETTINGS | (_TOY_SETTINGS if toy else {})
    with _process(folder) as gpu, _process(folder) as cpu:

        def compare(recipe: str) -> dict[str, float]:
            places = {"gpu": gpu, "cpu": cpu}
            runs = [p.submit(_train, recipe, settings, f"{recipe}-{k}") for k, p in places.items()]
            (losses, bpb), (cpu_losses, _) = (run.result() for run in runs)
            rescored = cpu.submit(_score, f"{recipe}-gpu").result()
            return {
                "loss": _gap(losses, cpu_losses, _LOSS_TOLERANCE),
                "score": _gap(bpb, rescored, _SCORE_TOLERANCE),
            }

        cpu.submit(_start, name, "cpu")
        facts = check("start", gpu.submit(_start, name, "auto" if toy else "gpu").result)
        if not checks["start"]["passed"]:
            return {"system": {"backend": name}, "checks": checks}
        del checks["start"]
        for recipe in recipes:
            check(recipe, partial(compare, recipe))
        check("resume", lambda: gpu.submit(_resume, recipes[-1], settings).result())
        check("export", lambda: gpu.submit(_export, f"{recipes[-1]}-gpu").result())
    against = ["pytorch"] if backend.is_installed("torch") and not toy else []
    for shape in ["toy"] if toy else ["small", "medium", "char", "gru", "mlp", "large"]:
        check(f"speed of {shape}", partial(_speed, shape, name, against, 0.1 if toy else 1))
    return {"system": facts, "checks": checks}


def _general_recipes() -> list[str]:
    recipes = {script.name: script.recipe.model for script in built_in_recipes()}
    neural = (name for name, model in recipes.items() if isinstance(model, zoo.NeuralSettings))
    return sorted((n for n in neural if n == recipes[n].family()), key=lambda name: name == "lstm")


def _process(folder: str) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), os.chdir, (folder,))


def _start(name: str, device: str) -> dict[str, str]:
    facts = system.describe(backend.start(name, device), backend.gpu_name())
    return {k: v for k, v in facts.items() if k.startswith(("device", "backend", "version"))}


def _train(recipe: str, settings: dict[str, Any], name: str) -> tuple[list[float], float]:
    model = zoo.run(recipe, settings, name=name, offline=True, quiet=True)
    return _losses(name), model.metrics["valid/bpb"]


def _losses(name: str) -> list[float]:
    return locate(name).results().curve("train/loss")[1]


def _score(name: str) -> float:
    return zoo.load(name).evaluate().bpb


def _resume(recipe: str, settings: dict[str, Any]) -> dict[str, float]:
    steady = settings | {"train.schedule": "constant"}
    whole, _ = _train(recipe, steady, "whole")
    _train(recipe, steady | {"train.max_steps": _STEPS // 2}, "halves")
    zoo.resume("halves", {"train.max_steps": _STEPS}, offline=True, quiet=True)
    return {"loss": _gap(_losses("halves"), whole, _LOSS_TOLERANCE)}


def _export(name: str) -> dict[str, float]:
    import keras

    run = zoo.load(name)
    ids = np.array([run.encode("The class is an object.")], np.int32)
    if backend.start() == "tensorflow":
        import tensorflow as tf

        with tf.device("CPU"):  # where a graph that holds cuDNN's operations would fail
            saved = tf.saved_model.load(str(run.export("export")))
            logits = saved.logits(ids)
    else:
        logits = keras.saving.load_model(run.export("export", "keras") / "model.keras")(ids)
    expected, _ = run.model(ids, run.model.initial_state(1))
    return {"probability": _gap(*(keras.ops.softmax(x) for x in (logits, expected)), 0.01)}


def _speed(shape: str, name: str, against: list[str], seconds: float) -> dict[str, Any]:
    results = training.race(training.SHAPES[shape], [name, *against], name, 3, seconds)
    return {
        contender: {"ms": 1e3 * float(np.median(result["turns"])), "peak_mb": result["peak"]}
        for contender, result in results.items()
    }


def _gap(found: Any, expected: Any, tolerance: float) -> float:
    """The largest relative difference, which must be within `tolerance`."""
    gap = float(np.max(np.abs(np.asarray(found) / np.asarray(expected) - 1)))
    if not gap <= tolerance:
        raise ValueError(f"they differ by {gap:.2g}, where {tolerance:g} is allowed")
    return gap


if __name__ == "__main__":
    main()
