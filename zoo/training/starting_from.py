"""What a new run takes from the one that `--from` names: its text, tokens, settings and weights.

A network's weights are trained further. Counts and gates are always made anew from the whole text.
"""

from collections.abc import Mapping
from pathlib import Path

from data_prep.errors import UserError
from zoo.settings import Data, Recipe, TokenizerSettings
from zoo.store.model_source import ModelSource

_MEMBERS = "model.members"


def recipe_from(parent: ModelSource, recipe: Recipe, overrides: Mapping[str, object]) -> Recipe:
    """The recipe of a run that starts from `parent`.

    It has the recipe's training and the parent's tokenizer. If the two are of one family, it has
    the parent's model too.
    """
    parent.own_weights("to start from")
    if recipe.model.fitted_by == "nothing":
        raise UserError("a model that was trained elsewhere starts from no run: drop --from")
    base = recipe.changed({"tokenizer": TokenizerSettings.among(parent.card.settings)})
    has_weights = False
    if recipe.model.fitted_by == "gradients":
        for network in source_models(parent, recipe):
            # Of the recipe's own class, since new code may start from old weights.
            model = type(recipe.model).among(network.card.settings)
            base = base.changed({"model": model, "scale_to_minutes": False})
            has_weights = True
    else:
        base = base.with_overrides(_model_keys(parent, recipe))
    asked = recipe.overridden_by_user(overrides)
    result = base.overridden_by_user(data_keys(parent, asked) | {**overrides})
    for key, value in result.flat().items():
        is_fixed = key.startswith("tokenizer.") or (has_weights and _shapes_the_weights(key))
        if is_fixed and value != base.flat()[key]:
            raise cannot_change(key, parent)
    return result


def cannot_change(key: str, parent: ModelSource) -> UserError:
    return UserError(f"{key} comes from {parent.name} and cannot change with --from: drop it")


def models_in(parent: ModelSource) -> list[ModelSource]:
    """The members of a mixture, or else the model itself."""
    return parent.held_models() if parent.card.is_combined else [parent]


def source_models(parent: ModelSource, recipe: Recipe) -> list[ModelSource]:
    """The models whose weights a run of this recipe takes."""
    held = models_in(parent)
    if recipe.model.fitted_by == "combining":
        return held if parent.card.is_combined or parent.card.is_neural else []
    if recipe.model.fitted_by != "gradients" or not parent.card.has_network:
        return []
    alike = [one for one in held if one.card.family == recipe.model.family()]
    if not alike:
        theirs = next(one.card.family for one in held if one.card.is_neural)
        raise UserError(
            f"{parent.name}'s network is {theirs} and this recipe's is {recipe.model.family()}: "
            "use a recipe of its family"
        )
    return alike[:1]


def data_keys(parent: ModelSource, asked: Recipe) -> dict[str, object]:
    """The overrides that give the parent's text, read its way, unless `asked` names another."""
    theirs = Data.among(parent.card.settings)
    stated = asked.stated_keys()
    if asked.data.text or "data.corpus" in stated:
        if not theirs.text or _resolved(asked.data.text) != _resolved(theirs.text):
            return {}
    elif not parent.run and not parent.card.settings.get("data.corpus"):
        raise UserError(f"{parent.name} does not say where its text is: give --text")
    elif "-" in theirs.text:
        raise UserError(f"{parent.name} read standard input: give --text")
    keys = {f"data.{name}": value for name, value in theirs.model_dump(mode="json").items()}
    own = {key for key in stated if asked.flat().get(key) not in (None, [])} - {"data.text"}
    return {key: value for key, value in keys.items() if key not in own}


def _model_keys(parent: ModelSource, recipe: Recipe) -> dict[str, object]:
    """The parent's `model.` settings, for a model that is made anew and not trained further.

    What a deadline lowered in the parent is not handed on.
    """
    keys: dict[str, object] = {}
    if parent.card.family == recipe.model.family():
        of_this_recipe = recipe.stated_keys() - parent.record.overrides.keys()
        left_out = {*parent.record.fitted, *of_this_recipe}
        theirs = parent.card.settings.items()
        keys = {k: v for k, v in theirs if k.startswith("model.") and k not in left_out}
    if recipe.has_key(_MEMBERS):
        keys[_MEMBERS] = [one.name for one in source_models(parent, recipe)]
    return keys


def _shapes_the_weights(key: str) -> bool:
    return key.startswith("model.") and "drop" not in key and "penalty" not in key


def _resolved(paths: tuple[str, ...]) -> list[Path]:
    return [Path(path).expanduser().resolve() for path in paths]
