"""Carrying a run on from its last checkpoint."""

import shutil
from collections.abc import Mapping

from data_prep.errors import UserError
from data_prep.progress import Progress
from zoo.machine.timing import NO_DEADLINE, Deadline
from zoo.settings import Recipe
from zoo.store import run_text
from zoo.store.files import read_arrays
from zoo.store.model_source import ModelSource
from zoo.store.run import RUNS, Run
from zoo.training.fitters.base import Pruner
from zoo.training.job import Job, Options, runs_folder
from zoo.training.neural.checkpoints import rewind_journal

# Only the keys in these three lists may change in a run that has begun.
_LENGTH_KEYS = ["train.epochs", "train.max_steps", "train.token_budget", "train.max_epochs"]
# These change no result. The text itself is checked by its digest.
_HARMLESS_KEYS = [
    *run_text.PATH_KEYS,
    "data.corpus",
    "train.checkpoint_seconds",
    "train.log_every",
    "train.keep_at",
]
_PACE_KEYS = ["train.minutes", "train.accumulate", "train.patience", "train.learning_rate"]


def resume(
    run: Run,
    overrides: Mapping[str, object],
    options: Options,
    progress: Progress,
    pruner: Pruner | None = None,
    deadline: Deadline = NO_DEADLINE,
) -> Run:
    if not run.held_out_path.exists():
        raise UserError(f"{run.held_out_path} is missing: restore it from a copy")
    root = runs_folder()
    if root != RUNS:  # a host that is not the chief works on a copy
        run = Run(shutil.copytree(run.folder, root / run.name, ignore=shutil.ignore_patterns(".*")))
    with run.claimed():
        source = ModelSource.of_run(run)
        record = run.record
        before = source.recipe
        recipe, changes = _apply_overrides(run, before, overrides)
        is_altered = bool(changes.keys() - set(_HARMLESS_KEYS))
        if record.status in ("finished", "pruned") and not is_altered:
            if changes.keys() & set(run_text.PATH_KEYS):  # which is refused if it is another text
                run_text.prepare_again(source, recipe.data, progress)
            longer = ": train.epochs=N would extend it" if record.is_neural else ""
            progress.tell(f"{run.name} has finished{longer}.")
            return run
        if record.status == "diverged" and "train.learning_rate" not in changes:
            raise UserError(
                f"{run.name} diverged, and would again: give it a lower train.learning_rate=X"
            )
        prepared = run_text.prepare_again(source, recipe.data, progress)
        options = options.defaulting_to(record.system.get("backend"))
        job = Job(recipe, prepared, options, pruner, deadline)
        remarks = job.fitter.describe_change(run, before) if is_altered else []
        first_weights = run.folder / "initial_weights.npz"
        job.fitter.build(read_arrays(first_weights)[0] if first_weights.exists() else None)
        if "train.learning_rate" in changes:
            rewind_journal(run)
        run.update(
            status="running",
            problem=None,
            reproduced=None,
            settings=recipe.flat(),
            overrides=record.overrides | {k: v for k, v in changes.items() if k != "data.corpus"},
            target=None if is_altered else record.target,
        )
        for line in [job.heading(run.name), *job.fitter.notices(), *remarks]:
            progress.note(line)
        job.execute(run, progress)
    return run


def _apply_overrides(
    run: Run, before: Recipe, overrides: Mapping[str, object]
) -> tuple[Recipe, dict[str, object]]:
    """Return the new recipe and the keys that differ. Refuses any that may not change."""
    if "train.epochs" in overrides:  # which an earlier train.max_steps would overrule
        overrides = {"train.max_steps": None, **overrides}
    recipe = before.with_overrides(overrides)
    old = before.flat()
    changes = {key: value for key, value in recipe.flat().items() if old[key] != value}
    for key in changes:
        if key not in _LENGTH_KEYS + _HARMLESS_KEYS + _PACE_KEYS:
            raise UserError(
                f"{key} cannot change in a run that has begun (its length and learning rate can): "
                f"start another with `zoo run {run.record.recipe} {key}=...`"
            )
    return recipe, changes
