"""What a sweep tries: lists of values make a grid, and ranges a search."""

import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from data_prep import cache
from data_prep.errors import UserError
from zoo.running.start import Request

_MOST_TRIALS = 10_000
_NUMBER = r"(\d+(?:\.\d+)?(?:e[-+]?\d+)?)"
_RANGE = re.compile(rf"{_NUMBER}\.\.{_NUMBER}", re.IGNORECASE)


@dataclass(frozen=True)
class Plan:
    request: Request  # with the overrides that every trial shares
    choices: dict[str, list[str]]
    ranges: dict[str, tuple[float, float]]
    search_trials: int | None

    @classmethod
    def parse(
        cls, request: Request, keys: Mapping[str, str], seeds: int | None, trials: int | None
    ) -> "Plan":
        fixed, choices, ranges = dict(request.overrides), {}, {}
        for key, text in keys.items():
            if match := _RANGE.fullmatch(text):
                ends = (replace(request, overrides={key: end}).recipe() for end in match.groups())
                low, high = sorted(recipe.flat().get(key, 0) for recipe in ends)
                ranges[key] = low, high
            elif "," in text:
                choices[key] = list(dict.fromkeys(value.strip() for value in text.split(",")))
            else:
                fixed[key] = text
        if seeds:
            if "seed" in keys or ranges or trials:
                raise UserError("--seeds repeats a grid: drop the seed key, ranges and --trials")
            choices["seed"] = [str(seed) for seed in range(seeds)]
        if not choices and not ranges:
            raise UserError("there is nothing to vary: give KEY=A,B,C or KEY=LOW..HIGH, or --seeds")
        plan = cls(
            replace(request, overrides=fixed), choices, ranges, trials or (20 if ranges else None)
        )
        for key, values in choices.items():  # a bad value is refused now, not an hour in
            for value in values:
                plan.request_for({key: value}).recipe()
        if plan.size > _MOST_TRIALS:
            raise UserError(f"that is {plan.size:,} trials, and the limit is {_MOST_TRIALS:,}")
        return plan

    @property
    def size(self) -> int:
        size = 1
        for values in self.choices.values():
            size *= len(values)
        return self.search_trials or size

    @property
    def digest(self) -> str:
        """The same for every worker of one sweep, wherever each keeps the text."""
        # Defaults are left out, so that a release with one more setting can carry a sweep on.
        recipe = self.request.recipe()
        sections = (recipe.data, recipe.tokenizer, recipe.model, recipe.train)
        places = {"text", "valid", "test"}
        shared = [part.model_dump(exclude=places, exclude_defaults=True) for part in sections]
        shared.append({"family": recipe.model.family(), "seed": recipe.seed})
        return cache.key_of(shared, self.choices, self.ranges, bool(self.search_trials))

    def grid(self) -> list[dict[str, str]]:
        if self.search_trials:
            return []
        points = itertools.product(*self.choices.values())
        return [dict(zip(self.choices, point, strict=True)) for point in points]

    def suggest(self, trial: Any) -> None:
        for key, values in self.choices.items():
            trial.suggest_categorical(key, values)
        for key, (low, high) in self.ranges.items():
            draw = trial.suggest_int if isinstance(low, int) else trial.suggest_float
            draw(key, low, high, log=low > 0 and high >= 10 * low)

    def request_for(self, settings: Mapping[str, object]) -> Request:
        return replace(self.request, overrides={**self.request.overrides, **settings})
