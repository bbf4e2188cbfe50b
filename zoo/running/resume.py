"""Carrying a run on from its last checkpoint."""

import shutil
from collections.abc import Mapping
from dataclasses import replace

from data_prep.errors import UserError
from data_prep.progress import Progress
from zoo.running import text as texts
from zoo.running.job import Job, Judge, Options, runs_folder
from zoo.settings import Recipe
from zoo.store.loading import recipe_of
from zoo.store.run import RUNS, Run
from zoo.training.checkpoints import Checkpoints, rewind_journal
from zoo.training.schedule import Schedule

_LENGTH = (
    "train.epochs",
    "train.max_steps",
    "train.token_budget",
    "train.max_epochs",
    "train.minutes",
)
# The text itself is checked by its digest.
_PLACES = ("data.text", "data.valid", "data.test", "data.corpus")
_HARMLESS = (*_PLACES, "train.checkpoint_seconds", "train.log_every")
_CHANGEABLE = ("train.accumulate", *_LENGTH, *_HARMLESS, "train.patience", "train.learning_rate")


def resume(
    run: Run,
    overrides: Mapping[str, object],
    options: Options,
    progress: Progress,
    judge: Judge | None = None,
) -> Run:
    if run.is_export or not (run.folder / "held_out.npz").exists():
        raise UserError(f"{run.name} is an export: fine-tune it with `zoo run RECIPE --from RUN`")
    if (root := runs_folder()) != RUNS:
        run = Run(shutil.copytree(run.folder, root / run.name, ignore=shutil.ignore_patterns(".*")))
    with run.claimed():
        record, before = run.record, recipe_of(run)
        recipe, changes = _changed(run, before, overrides)
        is_altered = bool(changes.keys() - set(_HARMLESS))
        if record.status in ("finished", "pruned") and not is_altered:
            longer = "" if record.family == "ngram" else ": train.epochs=N would extend it"
            progress.tell(f"{run.name} has finished{longer}.")
            return run
        if record.status == "diverged" and "train.learning_rate" not in changes:
            raise UserError(
                f"{run.name} diverged, and would again: give it a lower train.learning_rate=X"
            )
        prepared = texts.prepare_again(run, recipe.data, progress)
        job = Job(recipe, prepared, options.defaulting_to(record.system.get("backend")), judge)
        remarks = _on_the_schedule(run, job, before) if is_altered else []
        first_weights = run.folder / "initial_weights.npz"
        model = job.build(first_weights if first_weights.exists() else None)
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
        for line in [job.heading(run.name), *remarks]:
            progress.tell(line)
        job.carry_out(run, model, progress)
    return run


def _changed(
    run: Run, before: Recipe, overrides: Mapping[str, object]
) -> tuple[Recipe, dict[str, object]]:
    if "train.epochs" in overrides:  # which an earlier train.max_steps would overrule
        overrides = {"train.max_steps": None, **overrides}
    recipe, old = before.with_overrides(overrides), before.flat()
    changes = {key: value for key, value in recipe.flat().items() if old[key] != value}
    for key in changes:
        if key not in _CHANGEABLE:
            raise UserError(
                f"{key} cannot change in a run that has begun (its length and learning rate can): "
                f"start another with `zoo run {run.record.recipe} {key}=...`"
            )
    return recipe, changes


def _on_the_schedule(run: Run, job: Job, before: Recipe) -> list[str]:
    assert job.batches
    old, new = Schedule.of(replace(job.batches, train=before.train)), Schedule.of(job.batches)
    step = Checkpoints(run.folder).newest_step
    if run.record.steps and not step:
        raise UserError(
            f"{run.name} has no checkpoint to go on from: start from its weights with "
            f"`zoo run {run.record.recipe} --from {run.handle}`"
        )
    if new.total_steps <= step:
        raise UserError(
            f"{run.name} has taken {step:,} steps ({step / new.steps_per_epoch:.3g} epochs) "
            "already: give a train.epochs or train.max_steps beyond that"
        )
    if new.train.minutes:
        if new.train.minutes * 60 <= run.record.seconds:
            raise UserError(
                f"{run.name} has used its time: give a train.minutes beyond what it took"
            )
        return [
            f"The run now has {new.train.minutes:g} minutes in all, and its schedule fits that."
        ]
    remark = f"The run is now {new.total_steps:,} steps long (it was {old.total_steps:,})."
    if new.train.schedule != "cosine":
        return [f"{remark} The {new.train.schedule} schedule goes on as it was."]
    was, now = (s.learning_rate(min(step, s.total_steps - 1), 0) for s in (old, new))
    return [
        f"{remark} The cosine schedule is fitted to that, so the learning rate goes from "
        f"{was:.2g} to {now:.2g} and then falls to 0 again."
    ]
