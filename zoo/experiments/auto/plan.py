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
from zoo.store.model_source import ModelSource
from zoo.training import starting_from
from zoo.training.start import Request

_DEFAULT_MINUTES = 5.0
_MOST_MINUTES = 7 * 24 * 60
_SHARED_KEYS = ("data.", "tokenizer.", "seed")


class _SizeLimit(Settings):
    prefix = "model."

    megabytes: Annotated[float, Field(ge=1)] | None = None  # a SavedModel's graph takes 0.8


@dataclass(frozen=True)
class AutoPlan:
    """The user's request, checked."""

    minutes: float
    megabytes: float | None
    shared: dict[str, object]  # the overrides that every run gets
    name: str | None = None
    experiment: str | None = None
    parent: ModelSource | None = None  # the model that --from names

    @classmethod
    def of(
        cls,
        overrides: Mapping[str, object],
        name: str | None = None,
        experiment: str | None = None,
        parent: ModelSource | None = None,
    ) -> Self:
        shared = _with_parents_settings(parent, overrides) if parent else dict(overrides)
        minutes = Train().changed({"minutes": shared.pop("train.minutes", None)}).minutes
        size = _SizeLimit().changed({"megabytes": shared.pop("model.megabytes", None)})
        for key in shared:
            if not key.startswith(_SHARED_KEYS):
                raise UserError(
                    f"auto chooses its own models and their training, so it has no {key}: give "
                    "train.minutes, model.megabytes, seed, or keys of data. and tokenizer."
                )
        if minutes and minutes > _MOST_MINUTES:
            raise UserError(f"train.minutes cannot be {minutes:g}: auto takes up to a week")
        plan = cls(minutes or _DEFAULT_MINUTES, size.megabytes, shared, name, experiment, parent)
        _ = plan.recipe  # which refuses a bad value
        return plan

    @cached_property
    def recipe(self) -> Recipe:
        """A recipe that holds the text, tokenizer and seed that every run shares."""
        return Request(load_script("lstm"), self.shared).recipe()

    @cached_property
    def inherited(self) -> list[ModelSource]:
        """The parent's networks, which are trained further in place of new ones."""
        return _networks_of(self.parent) if self.parent else []

    @property
    def chooses_tokens(self) -> bool:
        return not self.parent and not any(key.startswith("tokenizer.") for key in self.shared)

    def request(self, recipe: str, overrides: Mapping[str, object]) -> Request:
        changes = {**self.shared, **overrides}
        return Request(load_script(recipe), changes, None, self.experiment, self.parent)

    def flat(self) -> dict[str, object]:
        settings = {key: v for key, v in self.recipe.flat().items() if key.startswith(_SHARED_KEYS)}
        if self.parent:
            settings["parent"] = self.parent.record.id
        return {"train.minutes": self.minutes, "model.megabytes": self.megabytes, **settings}


def _with_parents_settings(
    parent: ModelSource, overrides: Mapping[str, object]
) -> dict[str, object]:
    """The overrides, with the parent's text and size where they give none."""
    parent.own_weights("to start from")
    for key in overrides:
        if key.startswith("tokenizer."):
            raise starting_from.cannot_change(key, parent)
    if parent.card.has_network and not _networks_of(parent):
        raise UserError(f"auto trains no model of your own: name {parent.name}'s script instead")
    own_data = {key: value for key, value in overrides.items() if key.startswith("data.")}
    asked = load_script("lstm").recipe.overridden_by_user(own_data)
    size = {"model.megabytes": parent.record.auto.megabytes} if parent.record.auto else {}
    return size | starting_from.data_keys(parent, asked) | {**overrides}


def _networks_of(parent: ModelSource) -> list[ModelSource]:
    """The parent's networks of built-in families, each of which has a recipe of its name."""
    held = starting_from.models_in(parent)
    return [one for one in held if one.card.is_neural and not one.card.is_custom]
