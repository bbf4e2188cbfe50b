"""A stored run's settings and model, brought back to life."""

import hashlib
import os
from pathlib import Path
from typing import Any

from data_prep.cache import cache_root
from data_prep.errors import UserError
from zoo.contract import Predictor
from zoo.settings import Recipe, Target, scripts
from zoo.settings.code_digest import code_digest, is_edited
from zoo.settings.model import CUSTOM, FAMILIES
from zoo.store.run import Run
from zoo.text_model import TextModel


def trust(script: bytes) -> None:
    """Remember that this user ran `script`, so that runs made by it may run it again."""
    mark = _trust_mark(script)
    mark.parent.mkdir(parents=True, exist_ok=True)
    mark.touch()


def is_trusted(script: bytes) -> bool:
    return _trust_mark(script).exists()


def recipe_of(run: Run, may_be_edited: bool = False) -> Recipe:
    """A user's class must be the code that was trained, unless it `may_be_edited`."""
    record = run.record
    if record.is_custom:
        _define_custom_model(run, may_be_edited)
        if not may_be_edited and _is_edited(run):
            raise UserError(
                f"the code of {record.family.removeprefix(CUSTOM)} has changed since {run.name} "
                "was trained: put the old code back, or fine-tune the new code from its weights"
            )
    recipe = Recipe.from_flat(record.family, record.settings)
    return recipe.changed({"target": record.target and Target(**record.target)})


def load_predictor(run: Run) -> Predictor:
    """The run's best model. Keras is imported only if it is a neural one."""
    arrays, record = run.weights(), run.record
    return recipe_of(run).model.load_predictor(arrays, record.vocab_size, record.boundary_id)


def require_keras_model(run: Run, predictor: Predictor, purpose: str) -> Any:
    if predictor.keras_model is None:
        raise UserError(f"{run.name} ({run.record.family}) is not a neural run, which {purpose}")
    return predictor.keras_model


def load_text_model(run: Run) -> TextModel:
    return TextModel(load_predictor(run), run.tokenizer, run.record.reading)


def _is_edited(run: Run) -> bool:
    return is_edited(run.record.code_digest, code_digest(FAMILIES[run.record.family]))


def _define_custom_model(run: Run, may_be_edited: bool) -> None:
    family, path = run.record.family, run.script_path
    defined, name = FAMILIES.get(family), family.removeprefix(CUSTOM)
    # A class that the caller has defined stands; one from another run's script may differ.
    if defined and not path.exists():
        return
    is_the_callers = defined and not defined.__module__.startswith(scripts.SCRIPT_MODULE)
    if is_the_callers and (may_be_edited or not _is_edited(run)):
        return
    if not path.exists():
        raise UserError(f"{run.name} needs the class {name}: define it before loading the run")
    if not is_trusted(path.read_bytes()) and os.environ.get("ZOO_TRUST_CODE") != "1":
        raise UserError(
            f"{run.name} defines its model in code that you have not run before: read {path}, "
            "and if you trust it, set ZOO_TRUST_CODE=1"
        )
    scripts.execute(path)
    if family not in FAMILIES:
        raise UserError(f"{path} does not define {name}: import it before loading the run")


def _trust_mark(script: bytes) -> Path:
    return cache_root() / "trusted" / hashlib.sha256(script).hexdigest()
