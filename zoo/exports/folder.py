"""Writing an export's folder. It appears whole or not at all, and can be used like a run."""

import contextlib
import errno
import os
from collections.abc import Iterator
from pathlib import Path

from data_prep import folders
from data_prep.errors import UserError, listed
from data_prep.manifest import MANIFEST, Manifest
from data_prep.scratch import clear_abandoned, scratch_in
from data_prep.word_list import write_words
from zoo.exports.formats import FORMATS, write_format
from zoo.exports.public_record import public_record_of
from zoo.exports.public_script import public_script
from zoo.exports.public_tokenizer import save_public_tokenizer
from zoo.store.custom_code import is_trusted, trust
from zoo.store.files import digest_of, read_arrays, read_json, write_arrays, write_json
from zoo.store.manifest import manifest_of, own_files
from zoo.store.model_source import ModelSource
from zoo.store.record import write_record

_FACTS = "export.json"


def export(
    source: ModelSource,
    destination: Path,
    format: str = "savedmodel",
    replace: bool = False,
    quantize: bool = False,
    lean: bool = False,
) -> Path:
    destination = destination.expanduser().resolve()
    _files_to_replace(destination, replace)  # so that a refusal comes before the work
    if format not in FORMATS:
        raise UserError(f"no export format {format!r}: choose from {', '.join(FORMATS)}")
    if quantize and not FORMATS[format].quantizes:
        raise UserError(f"a {format} export cannot be quantised: use --format litert")
    source.own_weights("to export")
    beside = destination if destination.exists() else destination.parent
    with _naming_a_full_disk(destination), scratch_in(beside) as scratch:
        draft = scratch / "new"
        draft.mkdir()
        options = ["quantize"] if quantize else []
        write_model(source, draft, format, *options)
        if lean:
            facts = {"lean": True, "weights_digest": digest_of(source.weights)}
            write_json(draft / _FACTS, read_json(draft / _FACTS) | facts)
        else:
            write_arrays(draft / "weights.npz", source.weights, {})
        if source.card.is_custom and source.script:
            _write_script(source, source.script, draft)
        Manifest.of_all_in(draft, "export").write(draft)
        if destination.exists():
            earlier = _files_to_replace(destination, replace, scratch)
            _swap(draft, destination, earlier, aside=scratch / "old")
        else:
            draft.rename(destination)
    return destination


def holds_the_same(source: ModelSource, destination: Path, format: str, quantize: bool) -> bool:
    """Whether exporting again would replace only an export of these weights in this form."""
    stated = read_json(destination / _FACTS)
    wanted = _facts(source, format, quantize)
    if any(stated.get(key) != value for key, value in wanted.items()):
        return False
    weights = destination / "weights.npz"
    if weights.is_file():
        arrays, _ = read_arrays(weights)
        return digest_of(arrays) == digest_of(source.weights)
    return stated.get("weights_digest") == digest_of(source.weights)  # a lean export


def write_model(source: ModelSource, folder: Path, format: str, *options: str) -> None:
    """Write the model in `format`, with its tokenizer, its record and a card."""
    write_format(source, folder, format, *options)
    save_public_tokenizer(source.tokenizer, folder)
    if (words := source.words) is not None:
        write_words(folder, words)
    record = public_record_of(source)
    write_record(folder, record)
    for whole, public in zip(source.card.members, record.members, strict=True):
        if whole.script and public.script and is_trusted(whole.script.encode()):
            trust(public.script.encode())
    write_json(folder / _FACTS, _facts(source, format, "quantize" in options))


def _facts(source: ModelSource, format: str, quantize: bool) -> dict[str, object]:
    tokens = {"boundary_id": source.card.boundary_id, "vocab_size": source.card.vocab_size}
    return {"format": format, "run": source.name, "quantized": quantize, **tokens}


def _write_script(source: ModelSource, whole: bytes, folder: Path) -> None:
    script = public_script(whole, public_record_of(source))
    (folder / "recipe.py").write_bytes(script)
    if is_trusted(whole):  # then so is a part of it
        trust(script)


@contextlib.contextmanager
def _naming_a_full_disk(destination: Path) -> Iterator[None]:
    """Turn any error about a full disk into one that names `destination`.

    A copy blames the file that it reads, and each library has an error of its own for this.
    """
    try:
        yield
    except Exception as error:
        for cause in (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT)):
            if cause in str(error):
                way_out = "free some space, or name a folder on another disk"
                raise UserError(f"{destination}: {cause}: {way_out}") from None
        raise


def _files_to_replace(destination: Path, replace: bool, scratch: Path | None = None) -> list[str]:
    """The files of the earlier export in `destination`. Refuses a place that is not free."""
    if not destination.exists():
        return []
    if destination.is_dir():
        clear_abandoned(destination)
        present = list(destination.iterdir())
        if scratch:  # our own draft and its lock do not count
            present = [path for path in present if path.stem != scratch.name]
        if not present:
            return []
    manifest = manifest_of(destination)
    if not manifest or manifest.kind != "export" or not manifest.files:
        raise UserError(f"{destination} is not an empty folder or an export: name a new one")
    if not replace:
        raise UserError(f"{destination} holds an export: name a new folder, or add --force")
    return own_files(destination)


def _swap(draft: Path, destination: Path, earlier: list[str], aside: Path) -> None:
    """Put the draft's files in place of `earlier`, and touch nothing else in `destination`."""
    paths = sorted(path.relative_to(draft) for path in draft.rglob("*"))
    subfolders = [destination / path for path in paths if (draft / path).is_dir()]
    in_the_way = []
    for path in paths:
        target = destination / path
        if not os.path.lexists(target) or path.as_posix() in earlier:
            continue
        is_shared_folder = target in subfolders and target.is_dir() and not target.is_symlink()
        if not is_shared_folder:
            in_the_way.append(path)
    if in_the_way:
        raise UserError(
            f"the export would replace {listed(in_the_way, 8)} in {destination}, which "
            "you have added or changed: move that away, or name a new folder"
        )
    # In this order, whatever a killed process leaves here is listed in the manifest beside it.
    names = sorted(folders.files_in(draft), key=lambda name: (name != MANIFEST, name == "run.json"))
    moves = [(destination / name, aside / name) for name in earlier]
    moves += [(draft / name, destination / name) for name in names]
    with contextlib.ExitStack() as undo:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            source.rename(target)
            undo.callback(target.rename, source)
        undo.pop_all()
    folders.remove_if_empty((destination / name).parent for name in earlier)
    if "saved_model.pb" in earlier:  # TensorFlow makes this folder, and leaves it empty
        folders.remove_if_empty([destination / "assets"])
    for subfolder in subfolders:
        subfolder.mkdir(exist_ok=True)
