"""Training from Python."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from data_prep.errors import UserError
from data_prep.progress import Progress
from zoo.api.model import TrainedModel, run_of
from zoo.api.texts import AnyPath, AnyText, text_keys
from zoo.settings import Recipe
from zoo.settings.scripts import Script, load_script
from zoo.store.run import RUNS, Run
from zoo.store.run_text import TextLoader
from zoo.training import resume as resuming
from zoo.training.job import Options, require_success
from zoo.training.start import NewRun, Request


def recipe(name: AnyPath) -> Recipe:
    """A built-in recipe by name, or the one that a script sets."""
    return load_script(os.fspath(name)).recipe


def run(
    recipe: Recipe | AnyPath,
    overrides: Mapping[str, Any] | None = None,
    *,
    text: AnyText | None = None,
    valid: AnyText | None = None,
    test: AnyText | None = None,
    name: str | None = None,
    experiment: str | None = None,
    start_from: TrainedModel | AnyPath | None = None,
    backend: str | None = None,
    device: str = "auto",
    devices: int = 1,
    offline: bool = False,
    quiet: bool = False,
) -> TrainedModel:
    """Train a recipe, as `zoo run` does. `overrides` holds dotted keys.

    If the very same run has that `name` already, it is carried to its end and returned.
    """
    changes = {**(overrides or {}), **text_keys(text=text, valid=valid, test=test)}
    parent = None if start_from is None else run_of(start_from)
    request = Request(script_of(recipe), changes, name, experiment, parent)
    options = Options(backend, device, offline, devices)
    with shown_progress(quiet) as progress:
        if not name or not (RUNS / name / "run.json").exists():
            new = NewRun(request, options, TextLoader(), progress)
            return TrainedModel(require_success(new.train()))
        earlier = Run(RUNS / name)
        texts = TextLoader(earlier.record.reading.version)
        trial = NewRun(replace(request, name=None), replace(options, offline=True), texts, progress)
        if difference := trial.difference_from(earlier):
            raise UserError(
                f"a run named {name} exists, with another {difference}: choose another name, or "
                f"`zoo rm {name}`"
            )
        progress.tell(f"{name} exists with the same settings and text, so it is not begun anew.")
        if earlier.status != "finished":
            earlier = resuming.resume(earlier, {}, options, progress)
        return TrainedModel(require_success(earlier))


def resume(
    run: TrainedModel | AnyPath,
    overrides: Mapping[str, Any] | None = None,
    *,
    backend: str | None = None,
    device: str = "auto",
    devices: int = 1,
    offline: bool = False,
    quiet: bool = False,
) -> TrainedModel:
    """Carry a run on, as `zoo resume` does."""
    with shown_progress(quiet) as progress:
        options = Options(backend, device, offline, devices)
        ended = resuming.resume(run_of(run, fetch=False), overrides or {}, options, progress)
        return TrainedModel(require_success(ended))


def script_of(recipe: Recipe | AnyPath) -> Script:
    if isinstance(recipe, Recipe):
        return Script(recipe.model.short_name(), recipe)
    if not isinstance(recipe, str | os.PathLike):
        raise UserError(
            f"a recipe is a name, a path or a zoo.Recipe, and this is a {type(recipe).__name__}: "
            "give one at a time"
        )
    return load_script(os.fspath(recipe))


@contextlib.contextmanager
def shown_progress(quiet: bool) -> Iterator[Progress]:
    from zoo.terminal import Terminal  # importing Rich draws from the global random generator

    with Terminal() as terminal:
        yield Progress() if quiet else terminal
