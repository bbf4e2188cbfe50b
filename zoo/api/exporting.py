"""Writing a model for use without this package."""

from pathlib import Path

from zoo.api.messages import tell
from zoo.api.references import AnyPath, path_of
from zoo.exports import folder as folders
from zoo.exports.disclosure import disclosure
from zoo.store.model_source import ModelSource


def export(
    source: ModelSource,
    folder: AnyPath,
    format: str,
    force: bool,
    quantize: bool,
    lean: bool = False,
    again: bool = False,
) -> Path:
    """`force` replaces any export in the folder, and `again` one of these very weights and form."""
    destination = Path(path_of(folder, "a folder")).expanduser()
    replace = force or (again and folders.holds_the_same(source, destination, format, quantize))
    written = folders.export(source, destination, str(format), replace, quantize, lean)
    tell(disclosure(source.record, source.words))
    return written
