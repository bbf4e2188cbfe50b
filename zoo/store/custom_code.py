"""Finding a user's own model class again, and running their script for it only if it is trusted."""

import hashlib
import os
from pathlib import Path

from data_prep.cache import cache_root
from data_prep.errors import UserError
from zoo.settings import ModelSettings, scripts
from zoo.settings.code_digest import code_digest, is_edited
from zoo.settings.model import CUSTOM, FAMILIES
from zoo.store.record import Card


def trust(script: bytes) -> None:
    """Remember that this user ran `script`, so that runs made by it may run it again."""
    mark = _trust_mark(script)
    mark.parent.mkdir(parents=True, exist_ok=True)
    mark.touch()


def is_trusted(script: bytes) -> bool:
    return _trust_mark(script).exists()


def class_of(
    name: str, card: Card, earlier: type[ModelSettings] | None, script: bytes | None, path: Path
) -> type[ModelSettings]:
    """The user's class that the run `name` was trained with.

    A class that is already defined is used if its code is unchanged. Otherwise the run's script,
    from `path`, is run to define it. `earlier` is the class that had this name when the run was
    opened.
    """
    class_name = card.family.removeprefix(CUSTOM)
    defined = [kind for kind in (earlier, FAMILIES.get(card.family)) if kind]
    # A class that the caller has defined stands; one from another run's script may differ.
    candidates = defined
    if script:
        candidates = [kind for kind in defined if not scripts.is_from_a_script(kind)]
    if script and all(is_edited(card.code_digest, code_digest(kind)) for kind in candidates):
        if not is_trusted(script) and os.environ.get("ZOO_TRUST_CODE") != "1":
            raise UserError(
                f"{name} defines its model in code that you have not run before: read {path}, "
                "and if you trust it, set ZOO_TRUST_CODE=1"
            )
        scripts.execute(script, path)
        if card.family not in FAMILIES:
            raise UserError(
                f"{path} does not define {class_name}: import it before loading the run"
            )
        candidates = [FAMILIES[card.family]]
    if not candidates:
        raise UserError(f"{name} needs the class {class_name}: define it before loading the run")
    for kind in candidates:
        if not is_edited(card.code_digest, code_digest(kind)):
            return kind
    raise UserError(
        f"the code of {class_name} has changed since {name} was trained: put the old code back, or "
        "fine-tune the new code from its weights"
    )


def _trust_mark(script: bytes) -> Path:
    return cache_root() / "trusted" / hashlib.sha256(script).hexdigest()
