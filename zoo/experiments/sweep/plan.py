"""What a sweep tries: lists of values make a grid, and ranges a search."""

import itertools
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from data_prep import cache
from data_prep.errors import UserError
from zoo.experiments.seeds import seeds_for
from zoo.settings import Recipe, text_rule
from zoo.settings.scripts import find_script
from zoo.store.migrations import first_recipe
from zoo.training.start import Request

_MOST_TRIALS = 10_000
_DEFAULT_SEARCH_TRIALS = 20
_NUMBER = r"(\d+(?:\.\d+)?(?:e[-+]?\d+)?)"
_RANGE = re.compile(rf"{_NUMBER}\.\.{_NUMBER}", re.IGNORECASE)
_VALUE = re.compile(r"\s*([\[(][^\])]*[\])]|[^,]*?)\s*,")  # up to a comma outside brackets


@dataclass(frozen=True)
class SweepPlan:
    request: Request  # with the overrides that every trial shares
    choices: dict[str, list[str]]
    ranges: dict[str, tuple[float, float]]
    search_trials: int | None  # None for a grid
    seeds: int | None = None  # how many --seeds asked for

    @classmethod
    def of(
        cls, request: Request, keys: Mapping[str, object], seeds: int | None, trials: int | None
    ) -> "SweepPlan":
        """Sort the keys into fixed values, lists and ranges, and refuse any bad value.

        A key's value is text from a command line, one value, or a list of values to try.
        """
        fixed = dict(request.overrides)
        choices: dict[str, list[str]] = {}
        ends: dict[str, list[str]] = {}  # of each range
        for key, given in keys.items():
            if isinstance(given, str) and (match := _RANGE.fullmatch(given)):
                ends[key] = list(match.groups())
            elif key == "train.keep_at":  # whose one value is itself a list
                fixed[key] = given
            else:
                values = _values(given)
                if len(values) == 1:
                    fixed[key] = values[0]
                else:
                    choices[key] = list(dict.fromkeys(map(_as_text, values)))
        if seeds:
            if "seed" in choices or ends or trials:
                raise UserError(
                    "--seeds repeats a grid: drop the list of seeds, ranges and --trials"
                )
            given_seed = {"seed": fixed["seed"]} if "seed" in fixed else {}
            first = request.script.recipe.changed(given_seed).seed
            choices["seed"] = [str(first + number) for number in range(seeds)]
        if not choices and not ends:
            raise UserError("there is nothing to vary: give KEY=A,B,C or KEY=LOW..HIGH, or --seeds")
        if not trials:
            trials = _DEFAULT_SEARCH_TRIALS if ends else None
        plan = cls(replace(request, overrides=fixed), choices, {}, trials, seeds)
        size = trials or math.prod(map(len, choices.values()))
        if size > _MOST_TRIALS:
            raise UserError(f"that is {size:,} trials, and the limit is {_MOST_TRIALS:,}")
        corners = replace(plan, choices=choices | ends)
        for key, texts in corners.choices.items():
            # A bad value is refused now, not an hour in.
            recipes = [corners.first_recipe({key: value}) for value in texts]
            if key in ends:
                plan.ranges[key] = _range_of(key, texts, recipes[0])
        if plan.is_piped and any(key.startswith("data.") for key in corners.choices):
            raise UserError(
                "standard input can be read once, and a sweep over data keys reads its text for "
                "each value: save it to a file"
            )
        return plan

    @property
    def is_piped(self) -> bool:
        data = self.shared_recipe().data
        return "-" in (*data.text, *data.valid, *data.test)

    @cached_property
    def size(self) -> int:
        return self.search_trials or len(self.grid())

    @property
    def digest(self) -> str:
        """A digest that is the same for every worker of one sweep, wherever each keeps the text."""
        # Defaults are left out, so that a release with one more setting can carry a sweep on.
        recipe = self.shared_recipe()
        sections = (recipe.data, recipe.tokenizer, recipe.model, recipe.train)
        places = {"text", "valid", "test"}
        shared = [part.model_dump(exclude=places, exclude_defaults=True) for part in sections]
        shared.append({"family": recipe.model.family(), "seed": recipe.seed})
        if recipe.fit_to_text:
            shared.append({"fitted": text_rule.open_keys(recipe)})
        return cache.key_of(shared, self.choices, self.ranges, bool(self.search_trials))

    def as_in_format_1(self) -> "SweepPlan":
        """This plan with its built-in recipe as format 1 had it, so old and new trials compare."""
        script = self.request.script
        recipe = first_recipe(script.name)
        if not recipe or script.source != find_script(script.name).read_bytes():
            return self
        script = replace(script, recipe=recipe, source=None)
        return replace(self, request=replace(self.request, script=script))

    def with_seeds_from_zero(self) -> "SweepPlan":
        """This plan with seeds from 0, as earlier releases had them whatever the recipe's seed."""
        seeds = {"seed": [str(seed) for seed in range(self.seeds)]} if self.seeds else {}
        return replace(self, choices=self.choices | seeds)

    def grid(self) -> list[dict[str, str]]:
        """The settings of every trial of a grid. A search has none in advance."""
        if self.search_trials:
            return []
        choices = dict(self.choices)
        if self.seeds:
            choices["seed"] = choices["seed"][: len(seeds_for(self.shared_recipe(), self.seeds))]
        return [dict(zip(choices, p, strict=True)) for p in itertools.product(*choices.values())]

    def suggest(self, trial: Any) -> None:
        """Have an Optuna trial draw a value for each key that varies."""
        for key, values in self.choices.items():
            trial.suggest_categorical(key, values)
        for key, (low, high) in self.ranges.items():
            draw = trial.suggest_int if isinstance(low, int) else trial.suggest_float
            draw(key, low, high, log=low > 0 and high >= 10 * low)

    def request_for(self, settings: Mapping[str, object]) -> Request:
        return replace(self.request, overrides={**self.request.overrides, **settings})

    def recipe_for(self, settings: Mapping[str, object]) -> Recipe:
        return self.request_for(settings).recipe()

    def accepts(self, settings: Mapping[str, object]) -> bool:
        try:
            return bool(self.recipe_for(settings))
        except UserError:
            return False

    def shared_recipe(self) -> Recipe:
        """The recipe with only the fixed keys, or the first trial's if those are refused alone."""
        return self.recipe_for({}) if self.accepts({}) else self.first_recipe({})

    def extremes(self) -> list[Recipe]:
        """The first trial's recipe, and one for each listed value and each end of a range."""
        space: dict[str, Any] = self.choices | self.ranges
        space.pop("seed", None)
        each = (self.first_recipe({key: value}) for key in space for value in space[key])
        return [self.first_recipe({}), *each]

    def first_recipe(self, settings: Mapping[str, object]) -> Recipe:
        """The recipe with `settings`, and the first values of other varied keys that suit them."""
        space: dict[str, Any] = self.choices | self.ranges
        space |= {key: [value] for key, value in settings.items()}
        points = (dict(zip(space, p, strict=True)) for p in itertools.product(*space.values()))
        first = next(points)
        candidates = itertools.chain([first], itertools.islice(points, _MOST_TRIALS))
        return self.recipe_for(next(filter(self.accepts, candidates), first))


def describe(settings: Mapping[str, Any]) -> str:
    pairs = (
        f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={value}"
        for key, value in settings.items()
    )
    return " ".join(pairs) or "the recipe as given"


def _values(given: object) -> list[object]:
    if isinstance(given, str):
        return list(_VALUE.findall(f"{given},"))
    values = list(given) if isinstance(given, Iterable) else [given]
    if not values:
        raise UserError("a list of values to try is empty: give at least one")
    return values


def _as_text(value: object) -> str:
    """Write a value as a command line would, so that either way of asking finds the same sweep."""
    return f"[{','.join(map(str, value))}]" if isinstance(value, list | tuple) else str(value)


def _range_of(key: str, ends: list[str], example: Recipe) -> tuple[float, float]:
    # A key that a recipe takes but does not list, as an n-gram does model.context, is a count.
    kind = type(example.flat().get(key, 0))
    if kind not in (int, float):
        raise UserError(f"{key} is not a number, and has no range: list its values, as {key}=A,B")
    low, high = sorted(kind(float(end)) for end in ends)
    return low, high
