"""Turning a user's recipes, overrides and options into what training takes."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from data_prep.errors import UserError
from data_prep.progress import Progress
from zoo.api.messages import shown_progress
from zoo.api.opening import AnyPath
from zoo.experiments.workers.pool_plan import workers_asked
from zoo.settings import Recipe
from zoo.settings.scripts import Script, load_script, load_scripts, share_keys
from zoo.tracking.tracker import Tracker
from zoo.training.devices import Cluster, Hardware
from zoo.training.job import Options

AnyRecipe = Recipe | AnyPath
Overrides = Mapping[str, object]  # by dotted key


class TrainingContext(NamedTuple):
    """What every training of one command shares."""

    options: Options
    tracker: Tracker
    progress: Progress


@dataclass(frozen=True)
class Machine:
    """The options that say where and how to train, as opposed to what: the recipe says that."""

    backend: str | None = None
    device: str = "auto"
    devices: int = 1
    offline: bool = False
    quiet: bool = False
    workers: int | None = None
    send_text: bool = False  # the user's word that MLflow may have their text, wherever it is

    @contextlib.contextmanager
    def training_context(self) -> Iterator[TrainingContext]:
        """Opens the progress bar and the tracker, and keeps them for the length of a command."""
        with shown_progress(self.quiet) as progress:
            tracker = Tracker(progress, self.offline, self.send_text)
            if not Cluster.from_environment().is_chief:
                tracker = Tracker(progress, offline=True)
            hardware = Hardware(self.backend, self.device, self.devices, self.workers)
            workers_asked(hardware)  # a bad number is refused before anything is made
            with tracker.for_a_command():
                yield TrainingContext(Options(hardware, tracker), tracker, progress)


def script_of(recipe: AnyRecipe) -> Script:
    if isinstance(recipe, Recipe):
        return Script(recipe.model.short_name(), recipe)
    return load_script(_name_of(recipe))


def scripts_of(recipe: AnyRecipe) -> list[Script]:
    """Returns the recipe's script or, if it sets `recipes`, one for each of those."""
    return [script_of(recipe)] if isinstance(recipe, Recipe) else load_scripts(_name_of(recipe))


def _name_of(recipe: AnyPath) -> str:
    if not isinstance(recipe, str | os.PathLike):
        raise UserError(
            f"a recipe is a name, a path or a zoo.Recipe, and this is a {type(recipe).__name__}: "
            "give one, or several to zoo.race"
        )
    return os.fspath(recipe)


def scripts_with_overrides(
    recipes: Sequence[AnyRecipe], overrides: Overrides
) -> list[tuple[Script, dict[str, object]]]:
    """Returns the script of each recipe, with those of the overrides that are meant for it."""
    if not recipes:
        raise UserError("name a recipe, as in `zoo run lstm`: `zoo ls` lists them")
    return share_keys([script for one in recipes for script in scripts_of(one)], overrides)
