"""A recipe: all the settings of a run, and the figure it should reach."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import Field, InstanceOf

from data_prep.errors import UserError
from zoo.settings.base import Count, Positive, Settings, Share, unknown
from zoo.settings.data import Data, TokenizerSettings
from zoo.settings.model import FAMILIES, ModelSettings
from zoo.settings.train import Train

_SCALABLE = ("model.hidden_size", "model.embedding_size", "train.learning_rate")
_SIZES = {*_SCALABLE[:2], "model.layers", "model.heads", "model.parameters"}


class Target(Settings):
    """A figure to land on, within a relative `tolerance`.

    With `or_better`, the recipe is not the figure's own, and anywhere below will do.
    """

    prefix = "target."

    metric: str
    value: Positive
    tolerance: Share = 0.02
    or_better: bool = False
    source: str
    published: bool = True  # False for a goal of our own

    def is_met_by(self, value: float) -> bool:
        gap = value / self.value - 1
        return gap <= self.tolerance and (self.or_better or gap >= -self.tolerance)

    def verdict(self, value: float) -> str:
        """Only a published recipe that lands on its figure is "reproduced"."""
        gap = value / self.value - 1
        is_met = self.is_met_by(value)
        distance = f"{abs(gap):.1%} {'better' if gap < 0 else 'worse'} than"
        if self.published and not self.or_better:
            return "reproduced" if is_met else f"not reproduced: {distance} published"
        if self.published:
            return f"{distance} published, with settings of our own"
        return "goal met" if is_met and gap <= 0 else f"{distance} our goal"

    def __str__(self) -> str:
        tolerance = f"{self.tolerance * 100:g}%"
        if not self.or_better:
            return f"{self.metric} {self.value:g} ± {tolerance}"
        limit = f"{self.metric} ≤ {self.value:g}"
        return f"{limit} + {tolerance}" if self.tolerance else limit


class Recipe(Settings):
    model: InstanceOf[ModelSettings]
    data: Data = Data()
    tokenizer: TokenizerSettings = TokenizerSettings()
    train: Train = Train()
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    target: Target | None = None
    fit_to_text: bool = False  # lets text_rule.py choose some settings, where none is stated
    # If words would leave a larger share of the validation text unknown, BPE takes their place.
    max_unknown: Share | None = None
    bytes_for_each_token: Count = 600  # of the text, in a vocabulary that the rule sizes
    # With train.minutes, that rule also scales these, unless they are overridden. True is all.
    scale_to_minutes: bool | tuple[str, ...] = False

    @property
    def scalable_keys(self) -> tuple[str, ...]:
        keys = self.scale_to_minutes
        if isinstance(keys, tuple):
            return keys
        return _SCALABLE if keys else ()

    def with_overrides(self, overrides: Mapping[str, object]) -> Self:
        """A copy with dotted keys changed, such as {"train.epochs": 3}."""
        sections: dict[str, dict[str, object]] = {}
        changes: dict[str, object] = {}
        for key, value in overrides.items():
            if not self.has_key(key):
                raise unknown("key", key, self.flat(), "`zoo show RECIPE` lists them all")
            section, _, name = key.rpartition(".")
            if section:
                sections.setdefault(section, {})[name] = value
            else:
                changes[name] = value
        for section, values in sections.items():
            changes[section] = getattr(self, section).changed(values)
        if self.scalable_keys:
            fixed = _SCALABLE if overrides.keys() & _SIZES else overrides
            changes["scale_to_minutes"] = tuple(k for k in self.scalable_keys if k not in fixed)
        return self.changed(changes)

    def overridden_by_user(self, overrides: Mapping[str, object]) -> Self:
        """`with_overrides`, but a swapped text or tokenizer takes its own settings with it."""
        dropped: dict[str, object] = {}
        if "data.text" in overrides or "data.corpus" in overrides:
            dropped |= {"data.text": (), "data.valid": (), "data.test": ()}
        if overrides.get("tokenizer.kind", self.tokenizer.kind) != self.tokenizer.kind:
            dropped |= {"tokenizer.vocab_size": None, "tokenizer.file": None}
            dropped |= {"tokenizer.fold_case": False, "tokenizer.split_punctuation": False}
        result = self.with_overrides(
            {k: v for k, v in dropped.items() if self.has_key(k)} | {**overrides}
        )
        if self.max_unknown is not None and "tokenizer.kind" in overrides:
            return result.changed({"max_unknown": None})
        return result

    def has_key(self, key: str) -> bool:
        return key in self.flat() or key in self.model.key_aliases

    def stated_keys(self) -> set[str]:
        """The keys that were given a value, even if it is the default."""
        sections = (self.data, self.tokenizer, self.model, self.train)
        return {part.prefix + name for part in sections for name in part.model_fields_set}

    def flat(self) -> dict[str, Any]:
        """Every setting that applies, by dotted key, as JSON values."""
        tokenizer = [] if self.model.fitted_by == "nothing" else [self.tokenizer]
        train = [self.train] if self.model.fitted_by == "gradients" else []
        sections = [self.data, *tokenizer, self.model, *train]
        values = {
            section.prefix + name: value
            for section in sections
            for name, value in section.model_dump(mode="json").items()
        }
        if self.data.text:
            values["data.corpus"] = None
        return {"seed": self.seed, **values}

    @classmethod
    def from_flat(cls, family: str | type[ModelSettings], values: Mapping[str, Any]) -> Self:
        if isinstance(family, str) and family not in FAMILIES:
            raise UserError(f"this version has no model family {family!r}: upgrade keras-lm-zoo")

        return cls(
            model=(FAMILIES[family] if isinstance(family, str) else family).among(values),
            data=Data.among(values),
            tokenizer=TokenizerSettings.among(values),
            train=Train.among(values),
            seed=values["seed"],
        )
