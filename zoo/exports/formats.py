"""The export formats. Each has a module whose `write(source, folder)` returns an `CardExample`."""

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
    """The model in `format`, and a card. `options` are the switches of its `write` to turn on."""
    from data_prep import cache
    from zoo import backend
    from zoo.exports.card import card

    module, needs, _ = FORMATS[format]
    if needs == "tensorflow" and "keras" in sys.modules and backend.default_name() != needs:
        _ = source.recipe  # a refusal is better raised here than read from another process
        with cache.scratch() as copy:  # Keras cannot change its backend, so another process does it
            source.save(copy)
            command = [sys.executable, "-P", "-m", __name__, str(copy), source.name, str(folder)]
            done = subprocess.run([*command, format, *options], capture_output=True, text=True)
        if done.returncode:
            cause = done.stderr.strip().rpartition("\n")[2].rpartition("UserError: ")[2]
            raise UserError(f"TensorFlow could not export {source.name}: {cause}")
        return
    if needs:
        backend.start("tensorflow" if needs == "tensorflow" else None)
    example = importlib.import_module(module).write(source, folder, **dict.fromkeys(options, True))
    (folder / "README.md").write_bytes(card(source, example).encode())


if __name__ == "__main__":
    from zoo.store import model_source

    copy, name, destination, *form = sys.argv[1:]
    write_format(
        model_source.ModelSource.of_folder(Path(copy), name, name), Path(destination), *form
    )
