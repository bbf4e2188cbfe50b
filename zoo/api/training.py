"""Training one run, carrying it on, and preparing its text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from data_prep.errors import UserError
from zoo.api.auto import find_best
from zoo.api.messages import shown_progress
from zoo.api.model import TrainedModel
from zoo.api.references import AnyPath, AnyRun, open_model, open_run
from zoo.api.requests import (
    AnyRecipe,
    Machine,
    Overrides,
    TrainingContext,
    script_of,
    with_their_keys,
)
from zoo.api.texts import AnyText, text_keys
from zoo.comparison.comparability import DOUBT_MARK
from zoo.experiments.sweep.running import follow_trial
from zoo.settings import Recipe
from zoo.settings.scripts import AUTO
from zoo.store import run_text
from zoo.store.model_source import ModelSource
from zoo.store.run import RUNS, Run, RunObserver
from zoo.training import resume as resuming
from zoo.training.job import require_success
from zoo.training.leakage import text_doubts
from zoo.training.start import NewRun, Request


def recipe(name: AnyPath) -> Recipe:
    """A built-in recipe by name, or the one that a script sets."""
    return script_of(name).recipe


def run(
    recipe: AnyRecipe,
    overrides: Overrides | None = None,
    *,
    text: AnyText | None = None,
    valid: AnyText | None = None,
    test: AnyText | None = None,
    name: str | None = None,
    experiment: str | None = None,
    start_from: AnyRun | None = None,
    backend: str | None = None,
    device: str = "auto",
    devices: int = 1,
    offline: bool = False,
    send_text: bool = False,
    quiet: bool = False,
) -> TrainedModel:
    """Train a recipe, as `zoo run` does. `overrides` holds dotted keys. "auto" gives its winner.

    If the very same run has that `name` already, it is carried to its end and returned.
    """
    changes = {**(overrides or {}), **text_keys(text=text, valid=valid, test=test)}
    machine = Machine(backend, device, devices, offline, quiet, send_text=send_text)
    if isinstance(recipe, str) and recipe == AUTO:
        winner = find_best(changes, machine, name, experiment, start_from).winner
        return TrainedModel(ModelSource.of_run(winner))
    parent = None if start_from is None else open_model(start_from)
    request = Request(script_of(recipe), changes, name, experiment, parent)
    with machine.at_work() as here:
        is_taken = name and (RUNS / name / "run.json").exists()
        ended = _same_run_again(request, here) if is_taken else train(request, here)
    return TrainedModel(ModelSource.of_run(require_success(ended)))


def resume(
    run: AnyRun,
    overrides: Overrides | None = None,
    *,
    backend: str | None = None,
    device: str = "auto",
    devices: int = 1,
    offline: bool = False,
    send_text: bool = False,
    quiet: bool = False,
) -> TrainedModel:
    """Carry a run on, as `zoo resume` does."""
    machine = Machine(backend, device, devices, offline, quiet, send_text=send_text)
    ended = carry_on(run, overrides or {}, machine)
    return TrainedModel(ModelSource.of_run(require_success(ended)))


def train(request: Request, here: TrainingContext) -> Run:
    new = NewRun(request, here.options, run_text.TextLoader(), here.progress)
    for notice in new.notices():
        here.progress.tell(notice)
    return new.train(here.progress)


def carry_on(given: AnyRun, overrides: Overrides, machine: Machine) -> Run:
    stored = open_run(given, "fine-tune it with `zoo run RECIPE --from RUN`")
    with machine.at_work() as here:
        ended = resuming.resume(stored, overrides, here.options, here.progress)
        here.tracker.send_text_if_asked(ended)
        here.tracker.settle()
        follow_trial(ended.record, ended.name, here.tracker)
    return ended


def _same_run_again(request: Request, here: TrainingContext) -> Run:
    earlier = Run(RUNS / str(request.name))
    texts = run_text.TextLoader(earlier.record.reading.version)
    unobserved = replace(here.options, observer=RunObserver())
    again = NewRun(replace(request, name=None), unobserved, texts, here.progress)
    if difference := again.difference_from(earlier):
        raise UserError(
            f"a run named {earlier.name} exists, with another {difference}: choose another name, "
            f"or `zoo rm {earlier.name}`"
        )
    here.progress.tell(
        f"{earlier.name} exists with the same settings and text, so it is not begun anew."
    )
    if earlier.status == "finished":
        here.tracker.send_text_if_asked(earlier)
        return earlier
    return resuming.resume(earlier, {}, here.options, here.progress)


@dataclass(frozen=True)
class PreparedText:
    lines: list[str]  # for people
    facts: dict[str, Any]  # the same, as JSON


def prepare(recipes: Sequence[AnyRecipe], overrides: Overrides) -> Iterator[PreparedText]:
    """Read and tokenize each recipe's text, ahead of its training."""
    texts = run_text.TextLoader()
    for script, changes in with_their_keys(recipes, overrides):
        recipe = Request(script, changes).recipe()
        with shown_progress() as progress:
            text = texts.of(recipe.data, progress)
            recipe = recipe.with_overrides(run_text.tokenizer_changes(recipe, text, progress))
            prepared = run_text.tokenize(recipe, text, None, progress)
        lines = run_text.describe(run_text.corpus_name(recipe.data), prepared)
        lines += [*run_text.choices(text), *(f"  {DOUBT_MARK} {d}" for d in text_doubts(text))]
        facts = {
            "vocab_size": prepared.tokenizer.vocab_size,
            "documents": text.reading.documents,
            "splits": {k: v.model_dump() for k, v in run_text.split_records(prepared).items()},
            "column": text.reading.column,
            "choices": text.choices,
            "left_out_bytes": text.split.left_out_bytes,
            "doubts": text_doubts(text),
        }
        yield PreparedText(lines, facts)
