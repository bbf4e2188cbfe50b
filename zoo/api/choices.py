"""The names that a command line may hold. This is quick to import, so that help is instant."""

from typing import get_args

from data_prep.files.formats import Format
from zoo.exports.formats import FORMATS
from zoo.settings.scripts import AUTO, built_in_paths, looks_like_a_recipe

__all__ = ["AUTO", "EXPORT_FORMATS", "TEXT_FORMATS", "built_in_paths", "looks_like_a_recipe"]

TEXT_FORMATS = get_args(Format)
EXPORT_FORMATS = tuple(FORMATS)
