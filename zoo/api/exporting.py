"""Writing a model for use without this package."""

from pathlib import Path

from zoo.api.messages import tell
from zoo.api.opening import AnyPath, path_of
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
    replace_same: bool = False,
) -> Path:
    """Writes the model into a folder, and says what the export discloses of its training text.

    `force` replaces any export there, and `replace_same` only one of these very weights and form.
    """
    destination = Path(path_of(folder, "a folder")).expanduser()
    replace = force
    if replace_same and not force:
        replace = folders.holds_the_same(source, destination, format, quantize)
    written = folders.export(source, destination, str(format), replace, quantize, lean)
    tell(disclosure(source.record, source.words))
    return written
