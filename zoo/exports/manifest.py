"""Which files in an export's folder are the export's. A user may keep others beside them."""

import re
from pathlib import Path

from data_prep import folders
from data_prep.errors import UserError
from zoo.store.files import read_json, write_json
from zoo.store.model_source import ModelSource
from zoo.store.own_files import added_by_use
from zoo.store.record import read_record

MANIFEST = "export.json"
# Version 0.1 listed no files. These are what it wrote for each format, and the form of its card.
_UNLISTED = {
    "savedmodel": "saved_model.pb fingerprint.pb variables/variables.index "
    "variables/variables.data-00000-of-00001",
    "keras": "model.keras",
    "onnx": "model.onnx",
    "embeddings": "vectors.tsv tokens.tsv embeddings.txt",
}
_UNLISTED_CARD = re.compile(
    rb"# .*\n\nA language model .* holds every setting\.\n\n(\|.*\n)+\n"
    rb"Run this in the export's folder:\n\n```python\n[^`]*```\n"
)


def export_facts(source: ModelSource, format: str, quantize: bool) -> dict[str, object]:
    tokens = {"boundary_id": source.card.boundary_id, "vocab_size": source.card.vocab_size}
    return {"format": format, "run": source.name, "quantized": quantize, **tokens}


def write_manifest(folder: Path) -> None:
    """Record all that is in a new export's folder, with checksums to tell an edit by."""
    files = {name: value for name, value in folders.checksums(folder).items() if name != MANIFEST}
    write_json(folder / MANIFEST, read_json(folder / MANIFEST) | {"files": files})


def exported_files(folder: Path) -> list[str] | None:
    """The files that are still as an export wrote them, or None if `folder` holds no export."""
    try:
        stated = read_json(folder / MANIFEST)
        if "files" in stated:
            listed = dict(stated["files"])
            if "run" not in stated or not {"run.json", "weights.npz"} <= listed.keys():
                return None
            present = (name for name in folders.files_in(folder) if name in listed)
            names = [name for name in present if listed[name] == folders.checksum(folder / name)]
        else:
            usual, files = _unlisted(folder, stated["format"]), folders.files_in(folder)
            names = [name for name in usual if name in files]
    except (KeyError, OSError, TypeError, UserError, ValueError):
        return None
    return [*names, *added_by_use(folder), MANIFEST]


def _unlisted(folder: Path, format: str) -> list[str]:
    record, card = read_record(folder), folder / "README.md"
    names = ["weights.npz", "tokenizer.json", *_UNLISTED[format].split()]
    if record.tokenizer_kind not in ("word", "char", "byte"):
        names.append("tokenizer.model")
    if record.is_custom:
        names.append("recipe.py")
    if card.is_file() and _UNLISTED_CARD.fullmatch(card.read_bytes()):
        names.append(card.name)
    return [*names, "run.json"]
