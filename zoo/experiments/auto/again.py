"""The commands that train the winner of an `auto` again, without the rest of it."""

import math
import shlex
from collections.abc import Sequence

from zoo.store.model_source import ModelSource
from zoo.store.run import Run
from zoo.terminal.formatting import setting_text
from zoo.training.neural.schedule import FEWEST_CHECKS

# A command gives the steps that the run took in place of these.
_LENGTH_KEYS = ("train.minutes", "train.epochs", "train.token_budget", "train.max_epochs")


def commands(winner: Run, runs: Sequence[Run], parent: ModelSource | None) -> list[str]:
    """A command for each of the winner's members, and then one for the winner itself."""
    by_id = {run.record.id: run for run in runs}
    members = [by_id[one.id] for one in winner.record.members if one.id in by_id]
    names = {"model.members": [_new_name(run) for run in members]} if members else {}
    from_parent = ["--from", parent.handle] if parent else []
    for_members = [_command(run, {}, from_parent) for run in members]
    return [*for_members, _command(winner, names, from_parent)]


def _command(run: Run, changes: dict[str, list[str]], from_parent: list[str]) -> str:
    record = run.record
    given = record.overrides | record.fitted
    settings = {key: value for key, value in given.items() if key not in _LENGTH_KEYS}
    if record.is_neural:
        steps_between_checks = math.ceil(record.steps / FEWEST_CHECKS)
        settings |= {"train.max_steps": record.steps, "train.validate_every": steps_between_checks}
    settings.pop("model.parameters", None)  # for which the widths are given
    if from_parent and record.is_combined and not changes:
        if record.members:  # they are those that the parent holds
            settings.pop("model.members", None)
        else:
            settings["model.members"] = []
    if changes and not from_parent:  # a mixture takes these from its members
        settings = {k: v for k, v in settings.items() if not k.startswith(("data.", "tokenizer."))}
    if "data.text" in settings:
        settings.pop("data.corpus", None)
    words = ["zoo", "run", record.recipe, *from_parent]
    for key, value in (settings | changes).items():
        if key in ("data.text", "data.valid", "data.test", "data.column") and value:
            values = value if isinstance(value, list) else [value]
            words += [f"--{key.removeprefix('data.')}={one}" for one in values]
        else:
            words.append(f"{key}={setting_text(value, ',')}")
    return shlex.join([*words, "--name", _new_name(run)])


def _new_name(run: Run) -> str:
    return f"again-{run.name}"
