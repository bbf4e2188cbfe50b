"""The trained models that come with the package, each in a folder laid out like an export."""

from pathlib import Path

from zoo.settings.base import unknown
from zoo.settings.scripts import recipes_folder

PREFIX = "zoo:"


def shipped_root() -> Path:
    # Beside the recipes, since zoo/ itself is copied into every model that MLflow logs.
    return recipes_folder() / "trained"


def shipped_folders() -> dict[str, Path]:
    return {
        PREFIX + file.parent.name: file.parent for file in sorted(shipped_root().glob("*/run.json"))
    }


def shipped_folder(reference: str) -> Path:
    if reference not in (folders := shipped_folders()):
        raise unknown("model", reference, folders, "`zoo ls` lists them")
    return folders[reference]


def is_shipped(folder: Path) -> bool:
    return folder.parent.name == "trained" and folder.parent.resolve() == shipped_root().resolve()
