"""Training one run, resuming it, summing up how it ended, and preparing its text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from data_prep.errors import UserError
from data_prep.progress import Progress
from zoo.api.auto import find_best
from zoo.api.messages import shown_progress
from zoo.api.model import TrainedModel
from zoo.api.opening import AnyPath, AnyRun, open_model, open_run
from zoo.api.requests import (
    AnyRecipe,
    Machine,
    Overrides,
    TrainingContext,
    script_of,
    scripts_with_overrides,
)
from zoo.api.texts import AnyText, text_overrides
from zoo.comparison.comparability import DOUBT_MARK, doubts
from zoo.comparison.summaries import summary
from zoo.experiments.sweep.running import follow_trial
from zoo.reports.embeddings import has_embeddings
from zoo.settings import Recipe, Target
from zoo.settings.scripts import AUTO
from zoo.store import run_text
from zoo.store.model_source import ModelSource
from zoo.store.record import Record
from zoo.store.run import RUNS, Run, RunObserver
from zoo.tracking.tracker import Tracker
from zoo.training import resume as resuming
from zoo.training.devices import Cluster
from zoo.training.job import require_success
from zoo.training.leakage import text_doubts
from zoo.training.start import NewRun, Request


def recipe(name: AnyPath) -> Recipe:
    """Returns a built-in recipe by its name, or the recipe that a script sets."""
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
    changes = {**(overrides or {}), **text_overrides(text=text, valid=valid, test=test)}
    machine = Machine(backend, device, devices, offline=offline, quiet=quiet, send_text=send_text)
    if isinstance(recipe, str) and recipe == AUTO:
        winner = find_best(changes, machine, name, experiment, start_from).winner
        return TrainedModel(ModelSource.of_run(winner))
    parent = None if start_from is None else open_model(start_from)
    request = Request(script_of(recipe), changes, name, experiment, parent)
    with machine.training_context() as context:
        is_taken = name and (RUNS / name / "run.json").exists()
        ended = _same_run_again(request, context) if is_taken else train(request, context)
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
    machine = Machine(backend, device, devices, offline=offline, quiet=quiet, send_text=send_text)
    ended = resume_run(run, overrides or {}, machine)
    return TrainedModel(ModelSource.of_run(require_success(ended)))


def train(request: Request, context: TrainingContext) -> Run:
    new = NewRun(request, context.options, run_text.TextLoader(), context.progress)
    for notice in new.notices():
        context.progress.tell(notice)
    return new.train(context.progress)


def resume_run(given: AnyRun, overrides: Overrides, machine: Machine) -> Run:
    stored = open_run(given, "fine-tune it with `zoo run RECIPE --from RUN`")
    with machine.training_context() as context:
        ended = resuming.resume(stored, overrides, context.options, context.progress)
        context.tracker.send_text_if_asked(ended)
        context.tracker.wait_until_sent()
        follow_trial(ended.record, ended.name, context.tracker)
    return ended


def _same_run_again(request: Request, context: TrainingContext) -> Run:
    """Returns the run that has this name, carried to its end, if it is the very run asked for."""
    earlier = Run(RUNS / str(request.name))
    texts = run_text.TextLoader(earlier.record.reading.version)
    unobserved = replace(context.options, observer=RunObserver())
    again = NewRun(replace(request, name=None), unobserved, texts, context.progress)
    if difference := again.difference_from(earlier):
        raise UserError(
            f"a run named {earlier.name} exists, with another {difference}: choose another name, "
            f"or `zoo rm {earlier.name}`"
        )
    context.progress.tell(
        f"{earlier.name} exists with the same settings and text, so it is not begun anew."
    )
    if earlier.status == "finished":
        context.tracker.send_text_if_asked(earlier)
        return earlier
    return resuming.resume(earlier, {}, context.options, context.progress)


@dataclass(frozen=True)
class Ending:
    """What there is to report of a run that has just ended."""

    name: str
    handle: str
    folder: Path
    record: Record
    summary: dict[str, Any]  # as JSON
    doubts: list[str]  # each with its mark
    target: Target | None
    has_map: bool  # whether `zoo inspect` can map its embeddings
    links: dict[str, str]
    is_ui_running: bool

    @classmethod
    def of(cls, run: Run) -> Self:
        record = run.record
        tracker = Tracker(Progress())
        is_neural = record.is_neural and bool(record.samples)
        has_map = is_neural and has_embeddings(ModelSource.of_run(run))
        return cls(
            name=run.name,
            handle=run.handle,
            folder=run.folder,
            record=record,
            summary=summary(run.results()),
            doubts=[f"{DOUBT_MARK} {doubt}" for doubt in doubts(record)],
            target=Target(**record.target) if record.target else None,
            has_map=has_map,
            links=tracker.links(run, has_map),
            is_ui_running=tracker.is_ui_running,
        )


def is_chief() -> bool:
    """Whether this host reports the run. Of several that train it, only the chief does."""
    return Cluster.from_environment().is_chief


@dataclass(frozen=True)
class PreparedText:
    lines: list[str]  # for people
    facts: dict[str, Any]  # the same, as JSON


def prepare(recipes: Sequence[AnyRecipe], overrides: Overrides) -> Iterator[PreparedText]:
    """Read and tokenize each recipe's text, ahead of its training."""
    texts = run_text.TextLoader()
    for script, changes in scripts_with_overrides(recipes, overrides):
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
