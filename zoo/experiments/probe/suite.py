"""Probing several models on one task. Each result is saved as soon as it is known."""

import uuid
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from data_prep.progress import Progress
from zoo import backend
from zoo.experiments.probe.plan import ProbePlan
from zoo.experiments.probe.tasks import MemoryTask
from zoo.experiments.scheduler import Task, schedule
from zoo.experiments.workers.pool_plan import PoolPlan
from zoo.reports.plots import Panel, draw
from zoo.settings import Recipe, TokenizerSettings
from zoo.store import probe_folder
from zoo.store.files import write_output
from zoo.training.devices import Hardware
from zoo.training.failures import check_memory, out_of_memory


def probe(plans: Sequence[ProbePlan], hardware: Hardware, progress: Progress) -> Path:
    """Probe each model, and return the folder that holds the results and their plot."""
    task = plans[0].task
    backend.start(hardware.backend)
    tokenizer = TokenizerSettings(vocab_size=task.vocab_size)
    recipes = []
    for plan in plans:  # so that no model fails after the others' minutes
        train = plan.trainings[0].changed({"window": task.tokens_at(task.trained_length)})
        check_memory(plan.model, train, task.vocab_size, bool(backend.gpu_name()))
        plan.model.build_model(task.vocab_size, task.boundary_id, plan.seed)
        recipes.append(Recipe(model=plan.model, train=train, tokenizer=tokenizer))
    pool_plan = PoolPlan.for_runs(recipes, len(plans), 0, hardware)
    labels = [plan.label for plan in plans]
    folder = None
    results = []
    tasks = (Task(plan.label, partial(_probe_one, plan), _outcome) for plan in plans)
    for result in schedule(tasks, len(plans), pool_plan, progress, "The results so far are saved."):
        results.append(result)
        results.sort(key=lambda one: labels.index(one["label"]))
        folder = folder or probe_folder.new_folder(task.name)
        probe_folder.write_results(folder, results)
        write_output(folder / probe_folder.PLOT, plot(task, results))
    assert folder
    return folder


def _probe_one(plan: ProbePlan, progress: Progress) -> dict[str, Any]:
    backend.start()
    from zoo.experiments.probe.answer_training import run_probe  # it imports Keras

    progress.tell(_announcement(plan))
    try:
        return {"id": uuid.uuid4().hex, **run_probe(plan, progress)}
    except Exception as error:
        raise out_of_memory(error) or error from None


def plot(task: MemoryTask, results: Sequence[dict[str, Any]]) -> bytes:
    curves = {
        result["label"]: (task.lengths, [100 * share for share in result["accuracy"].values()])
        for result in results
    }
    panel = Panel(
        f"length in {task.unit}",
        f"% right on {task.name}",
        curves,
        log_x=True,
        legend_below=True,
        x_marks={"longest in training": task.trained_length},
        y_marks={"chance": 100 * task.chance},
        y_range=(-3, 103),
        title=task.question,
    )
    return draw([panel])


def _announcement(plan: ProbePlan) -> str:
    task, train = plan.task, plan.trainings[0]
    rates = ", ".join(f"{each.learning_rate:g}" for each in plan.trainings)
    shrunk = " ".join(f"{key}={value}".lower() for key, value in plan.shrunk.items())
    line = (
        f"Probing {plan.label} on {task.name} of up to {task.trained_length} {task.unit}: "
        f"{train.max_steps:,} steps at each learning rate of {rates}"
    )
    if shrunk:
        line += f"; for this it has {shrunk}"
    return line


def _outcome(result: dict[str, Any]) -> str:
    tries = []
    for tried in result["tried"]:
        accuracy = "diverged" if tried["diverged"] else f"{tried['validation']:.1%}"
        tries.append(f"{accuracy} at {tried['learning_rate']:g}")
    return f"{result['label']}: validation accuracy {', '.join(tries)}"
