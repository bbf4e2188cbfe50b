"""What a probe trains: a recipe's model made small, at a few learning rates."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from data_prep.errors import UserError
from zoo.experiments.probe.tasks import MemoryTask
from zoo.families.base.settings import NeuralSettings
from zoo.settings import Train, sizing
from zoo.settings.scripts import Script

WIDTH, LAYERS = 64, 2
_TRAIN_KEYS = ("learning_rate", "max_steps", "batch_size", "weight_decay")
_MOST_RATES = 20


@dataclass(frozen=True)
class ProbePlan:
    recipe: str
    task: MemoryTask
    model: NeuralSettings
    trainings: tuple[Train, ...]  # one for each learning rate
    seed: int
    overrides: dict[str, Any]  # the user's
    shrunk: dict[str, Any]  # what we changed in the recipe's model

    @classmethod
    def of(cls, script: Script, overrides: Mapping[str, object], task: MemoryTask) -> "ProbePlan":
        if not isinstance(script.recipe.model, NeuralSettings):
            raise UserError(
                f"{script.name} is not trained by gradients, so it cannot be probed: leave it out"
            )
        given = dict(overrides)
        rates = str(given.pop("train.learning_rate", task.learning_rates)).split(",")
        if len(rates) > _MOST_RATES:
            raise UserError(f"a probe tries at most {_MOST_RATES} learning rates: give fewer")
        stated = script.recipe.flat()
        small = _small_model(stated, task)
        shrunk = {k: v for k, v in small.items() if k not in given and v != stated[k]}
        train = Train(
            max_steps=task.steps, batch_size=task.rows, weight_decay=0.1, schedule="linear"
        )
        recipe = script.recipe.changed({"train": train}).with_overrides(shrunk | given)
        usable = ["seed", *(f"train.{key}" for key in _TRAIN_KEYS)]
        for key in given:
            if not key.startswith("model.") and key not in usable:
                raise UserError(
                    f"a probe has no use for {key}: it takes model.*, {', '.join(usable)}"
                )
        if recipe.train.max_steps is None:
            raise UserError("a probe needs a number for train.max_steps")
        sizes = sizing.sizes_for(recipe.model, task.vocab_size)
        sized = {f"model.{name}": size for name, size in sizes.items()}
        shrunk |= sized
        recipe = recipe.with_overrides(sized)
        trainings = dict.fromkeys(recipe.train.changed({"learning_rate": rate}) for rate in rates)
        assert isinstance(recipe.model, NeuralSettings)
        return cls(
            recipe=script.name,
            task=task,
            model=recipe.model,
            trainings=tuple(trainings),
            seed=recipe.seed,
            overrides=dict(overrides),
            shrunk=shrunk,
        )

    @property
    def label(self) -> str:
        pairs = (
            f"{key.removeprefix('model.')}={value}"
            for key, value in self.overrides.items()
            if key.startswith("model.")
        )
        return " ".join([self.recipe, *pairs])

    def settings(self) -> dict[str, Any]:
        model = {f"model.{k}": v for k, v in self.model.model_dump(mode="json").items()}
        train = {f"train.{key}": getattr(self.trainings[0], key) for key in _TRAIN_KEYS[1:]}
        return {"seed": self.seed, **model, **train}


def _small_model(stated: Mapping[str, Any], task: MemoryTask) -> dict[str, Any]:
    """The overrides that make a model small and unregularised, for those keys that it has."""
    sizes = {"hidden_size": WIDTH, "embedding_size": WIDTH, "layers": LAYERS, "tied": False}
    sizes["context"] = task.tokens_at(task.trained_length)  # so that it sees a whole sequence
    changes = {f"model.{key}": value for key, value in sizes.items()}
    # Every sequence is new, so there is nothing to overfit.
    changes |= {key: 0 for key in stated if re.match("model.*(drop|penalty)", key) and stated[key]}
    return {key: value for key, value in changes.items() if stated.get(key) is not None}
