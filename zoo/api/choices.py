"""The formats and recipe names that the command line's parser must know.

Every command imports this, even for --help, so it stays apart from the rest and imports little.
"""

from typing import get_args

from data_prep.files.formats import Format
from zoo.exports.formats import FORMATS
from zoo.settings.scripts import AUTO, built_in_paths, looks_like_a_recipe

__all__ = ["AUTO", "EXPORT_FORMATS", "TEXT_FORMATS", "built_in_paths", "looks_like_a_recipe"]

TEXT_FORMATS = get_args(Format)
EXPORT_FORMATS = tuple(FORMATS)
