"""The export formats. Each has a module whose `write(source, folder)` returns a `CardExample`."""

import importlib
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from data_prep.errors import UserError

if TYPE_CHECKING:
    from zoo.store.model_source import ModelSource


class Format(NamedTuple):
    module: str
    needs: Literal["keras", "tensorflow"] | None = None  # Keras on either backend, or on this one
    quantizes: bool = False  # whether its `write` takes `quantize`


FORMATS = {
    "savedmodel": Format("zoo.exports.saved_model", "tensorflow"),
    "keras": Format("zoo.exports.keras_file", "keras"),
    "onnx": Format("zoo.exports.onnx_file", "tensorflow"),
    "litert": Format("zoo.exports.litert", "tensorflow", quantizes=True),
    "web": Format("zoo.exports.web.folder", "tensorflow"),
    "arpa": Format("zoo.exports.arpa_file"),
    "embeddings": Format("zoo.exports.embedding_tables"),
}


def write_format(source: "ModelSource", folder: Path, format: str, *options: str) -> None:
    """Write the model in `format`, and a card. `options` name the switches of its `write`."""
    from zoo import backend
    from zoo.exports.card import card

    module, needs, _ = FORMATS[format]
    if needs == "tensorflow" and "keras" in sys.modules and backend.default_name() != needs:
        _write_in_another_process(source, folder, format, options)
        return
    if needs:
        backend.start("tensorflow" if needs == "tensorflow" else None)
    switches = dict.fromkeys(options, True)
    example = importlib.import_module(module).write(source, folder, **switches)
    (folder / "README.md").write_bytes(card(source, example).encode())


def _write_in_another_process(
    source: "ModelSource", folder: Path, format: str, options: tuple[str, ...]
) -> None:
    """Export with TensorFlow when Keras is loaded on another backend, which it cannot change."""
    from data_prep import cache

    _ = source.recipe  # a refusal is better raised here than read from another process
    with cache.scratch() as copy:
        source.save(copy)
        command = [sys.executable, "-P", "-m", __name__, str(copy), source.name, str(folder)]
        done = subprocess.run([*command, format, *options], capture_output=True, text=True)
    if done.returncode:
        last_line = done.stderr.strip().rpartition("\n")[2]
        cause = last_line.rpartition("UserError: ")[2]
        raise UserError(f"TensorFlow could not export {source.name}: {cause}")


if __name__ == "__main__":
    from zoo.store import model_source

    copy, name, destination, format, *options = sys.argv[1:]
    source = model_source.ModelSource.of_folder(Path(copy), name, name)
    write_format(source, Path(destination), format, *options)
