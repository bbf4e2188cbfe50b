"""The recipes and the trained models that come with the package, for `zoo ls`, `show` and `cp`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from data_prep.errors import UserError
from zoo.comparison.changes import FAMILY, changes_by_step
from zoo.settings import Recipe, Target, sizing, text_rule
from zoo.settings.scripts import AUTO, Script, built_in_paths, find_script, load_scripts, share_keys
from zoo.settings.verdicts import figure_and_verdict, recorded_results
from zoo.store.shipped import PREFIX, shipped_folder, shipped_folders

_USUAL_VOCABULARY = {"word": 10_000, "char": 257, "byte": 257, "bpe": 1024, "unigram": 1024}


@dataclass(frozen=True)
class RecipeListing:
    name: str
    description: str
    recipe: Recipe
    reached: str = ""  # the figure that it reached here, if it has a target
    verdict: str = ""

    @property
    def target(self) -> Target | None:
        return self.recipe.target

    @property
    def is_for_any_text(self) -> bool:
        return not self.target and "corpus" not in self.recipe.data.model_fields_set

    @property
    def vocab_size(self) -> int:
        """The size that the recipe states, or else a usual one for its kind of tokenizer."""
        return self.recipe.tokenizer.vocab_size or _USUAL_VOCABULARY[self.recipe.tokenizer.kind]

    @property
    def parameters_by_layer(self) -> dict[str, int]:
        model = self.recipe.model
        sized = model.changed(sizing.sizes_for(model, self.vocab_size))
        return sized.parameters_by_layer(self.vocab_size)

    @property
    def parameters(self) -> int | None:
        return sum(self.parameters_by_layer.values()) or None

    @property
    def fitted_keys(self) -> list[str]:
        """The settings that the recipe leaves to be fitted to the text."""
        return text_rule.open_keys(self.recipe)


@dataclass(frozen=True)
class AblationListing:
    """A script that sets `recipes`: several steps, each a change to the one before."""

    name: str
    description: str
    seeds: int
    steps: dict[str, RecipeListing]

    @property
    def changes(self) -> list[str]:
        """What each step changes from the one before."""
        recipes = (step.recipe for step in self.steps.values())
        return changes_by_step([{FAMILY: one.model.family(), **one.flat()} for one in recipes])


@dataclass(frozen=True)
class ShippedListing:
    """A trained model that comes with the package, such as zoo:shakespeare."""

    name: str
    description: str
    parameters: int
    metrics: dict[str, float]
    record: dict[str, object]  # all of run.json
    readme: Path


@dataclass(frozen=True)
class AutoListing:
    settings: dict[str, object]
    name: str = AUTO
    description: str = "The best model that train.minutes allow: it chooses and mixes these."


def recipes() -> tuple[list[AblationListing], list[RecipeListing]]:
    """Returns the built-in scripts that set several recipes, and those that set one."""
    results = recorded_results()
    ablations = []
    listings = []
    for name in built_in_paths():
        script, *others = load_scripts(name)
        if others:
            ablations.append(_ablation(name, [script, *others], {}))
            continue
        reached = verdict = ""
        if script.recipe.target:
            reached, verdict = figure_and_verdict(script.recipe.target, results.get(name))
        listings.append(RecipeListing(name, script.description, script.recipe, reached, verdict))
    general = [one for one in listings if one.is_for_any_text]
    benchmarks = [one for one in listings if not one.is_for_any_text]
    return ablations, general + benchmarks


def shipped_models() -> list[ShippedListing]:
    return [*map(_shipped, shipped_folders())]


def listing_of(
    name: str, overrides: dict[str, str]
) -> RecipeListing | AblationListing | ShippedListing | AutoListing:
    if name == AUTO:
        from zoo.experiments.auto.plan import AutoPlan

        return AutoListing(AutoPlan.of(overrides).flat())
    if not name.startswith(PREFIX):
        script, *others = load_scripts(name)
        if others:
            return _ablation(name, [script, *others], overrides)
        return _listing(script, overrides)
    if overrides:
        raise UserError(f"{name} is trained, so its settings cannot change: drop {[*overrides][0]}")
    return _shipped(name)


def copy_recipe(name: str, file: Path) -> Path:
    source = find_script(name)
    if file.is_dir():
        file = file / source.name
    if file.exists() or file.is_symlink():
        raise UserError(f"{file} exists: name a new file")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(source.read_bytes())
    return file


def _listing(script: Script, overrides: Mapping[str, object]) -> RecipeListing:
    recipe = script.recipe.overridden_by_user(overrides)
    return RecipeListing(script.name, script.description, recipe)


def _ablation(name: str, scripts: list[Script], overrides: dict[str, str]) -> AblationListing:
    steps = {str(one.step): _listing(one, own) for one, own in share_keys(scripts, overrides)}
    return AblationListing(name, scripts[0].description, scripts[0].seeds, steps)


def _shipped(name: str) -> ShippedListing:
    folder = shipped_folder(name)
    record = json.loads((folder / "run.json").read_bytes())
    return ShippedListing(
        name=name,
        description=record["description"],
        parameters=record["parameters"],
        metrics=record["metrics"],
        record=record,
        readme=folder / "README.md",
    )
