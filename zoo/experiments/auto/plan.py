"""What the user asks of `auto`: a text, so many minutes, and perhaps a size."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Self

from pydantic import Field

from data_prep.errors import UserError
from zoo.settings import Recipe, Train
from zoo.settings.base import Settings
from zoo.settings.scripts import load_script
from zoo.training.start import Request

_DEFAULT_MINUTES = 5.0
_MOST_MINUTES = 7 * 24 * 60
_SHARED = ("data.", "tokenizer.", "seed")


class _Size(Settings):
    prefix = "model."

    megabytes: Annotated[float, Field(ge=1)] | None = None  # a SavedModel's graph takes 0.8


@dataclass(frozen=True)
class AutoPlan:
    minutes: float
    megabytes: float | None
    shared: dict[str, object]  # the overrides that every run gets
    name: str | None = None
    experiment: str | None = None

    @classmethod
    def of(
        cls, overrides: Mapping[str, object], name: str | None = None, experiment: str | None = None
    ) -> Self:
        shared = dict(overrides)
        minutes = Train().changed({"minutes": shared.pop("train.minutes", None)}).minutes
        size = _Size().changed({"megabytes": shared.pop("model.megabytes", None)})
        for key in (key for key in shared if not key.startswith(_SHARED)):
            raise UserError(
                f"auto chooses its own models and their training, so it has no {key}: give "
                "train.minutes, model.megabytes, seed, or keys of data. and tokenizer."
            )
        if minutes and minutes > _MOST_MINUTES:
            raise UserError(f"train.minutes cannot be {minutes:g}: auto takes up to a week")
        plan = cls(minutes or _DEFAULT_MINUTES, size.megabytes, shared, name, experiment)
        _ = plan.recipe  # which refuses a bad value
        return plan

    @cached_property
    def recipe(self) -> Recipe:
        """One that has the text, the tokenizer and the seed."""
        return self.request("lstm", {}).recipe()

    def request(self, recipe: str, overrides: Mapping[str, object]) -> Request:
        return Request(load_script(recipe), {**self.shared, **overrides}, None, self.experiment)

    def flat(self) -> dict[str, object]:
        settings = {key: v for key, v in self.recipe.flat().items() if key.startswith(_SHARED)}
        return {"train.minutes": self.minutes, "model.megabytes": self.megabytes, **settings}
