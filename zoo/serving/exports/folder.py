"""An export's folder, which appears whole or not at all, and can stand wherever a run can."""

import contextlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

from data_prep import folders
from data_prep.errors import UserError
from data_prep.scratch import clear_abandoned, scratch_in
from zoo import backend
from zoo.serving.exports.card import card
from zoo.serving.exports.contents import LIST, exported_files, write_list
from zoo.store.files import write_json
from zoo.store.loading import load_predictor, recipe_of
from zoo.store.run import Run

FORMATS = ("savedmodel", "keras", "onnx", "embeddings")


def export(run: Run, destination: Path, format: str = "savedmodel", replace: bool = False) -> Path:
    destination = destination.expanduser().resolve()
    _replaceable(destination, replace)
    _check(run, format)
    with scratch_in(destination if destination.exists() else destination.parent) as scratch:
        draft = scratch / "new"
        draft.mkdir()
        write_model(run, draft, format)
        shutil.copyfile(run.weights_path, draft / "weights.npz")
        if run.record.family.startswith("custom:") and run.script_path.exists():
            shutil.copyfile(run.script_path, draft / "recipe.py")
        write_list(draft, run, format)
        if destination.exists():
            _swap(draft, destination, _replaceable(destination, replace, scratch), scratch / "old")
        else:
            draft.rename(destination)
    return destination


def write_model(run: Run, folder: Path, format: str) -> None:
    """The model in `format`, with its tokenizer, its record and a card."""
    if format == "savedmodel":
        _write_saved_model(run, folder)
    elif format == "keras":
        backend.start()
        from zoo.serving.exports.stock_keras import stock_model

        stock_model(run).save(folder / "model.keras")
    elif format == "onnx":
        from zoo.serving.exports.onnx_graph import onnx_model

        (folder / "model.onnx").write_bytes(onnx_model(run).SerializeToString())
    else:
        from zoo.insight.embeddings import Embeddings

        Embeddings.of(run).write_tables(folder, word2vec=True)
    run.tokenizer.save(folder)
    # The samples quote the validation text, which an export must not pass on.
    write_json(folder / "run.json", run.record.model_dump(mode="json") | {"samples": []})
    write_json(folder / LIST, {"format": format, "run": run.name})
    (folder / "README.md").write_bytes(card(run, format).encode())


def _replaceable(destination: Path, replace: bool, scratch: Path | None = None) -> list[str]:
    """The files of the earlier export in `destination`, if it may be written to at all."""
    if not destination.exists():
        return []
    if destination.is_dir():
        clear_abandoned(destination)
        if all(scratch and path.stem == scratch.name for path in destination.iterdir()):
            return []
    earlier = exported_files(destination)
    if earlier is None:
        raise UserError(f"{destination} is not an empty folder or an export: name a new one")
    if not replace:
        raise UserError(f"{destination} holds an export: name a new folder, or add --force")
    return earlier


def _swap(draft: Path, destination: Path, earlier: list[str], aside: Path) -> None:
    """Put the draft's files in place of `earlier`, and touch nothing else in `destination`."""
    paths = sorted(path.relative_to(draft) for path in draft.rglob("*"))
    subfolders = [destination / path for path in paths if (draft / path).is_dir()]
    in_the_way = [
        path
        for path in paths
        if os.path.lexists(taken := destination / path)
        and path.as_posix() not in earlier
        and not (taken in subfolders and taken.is_dir() and not taken.is_symlink())
    ]
    if in_the_way:
        raise UserError(
            f"the export would replace {folders.in_brief(in_the_way)} in {destination}, which "
            "you have added or changed: move that away, or name a new folder"
        )
    # In this order, whatever a killed process leaves here is listed in the export.json beside it.
    names = sorted(folders.files_in(draft), key=lambda name: (name != LIST, name == "run.json"))
    moves = [(destination / name, aside / name) for name in earlier]
    moves += [(draft / name, destination / name) for name in names]
    with contextlib.ExitStack() as undo:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            undo.callback(source.rename(target).rename, source)
        undo.pop_all()
    folders.remove_if_empty((destination / name).parent for name in earlier)
    if "saved_model.pb" in earlier:
        folders.remove_if_empty(
            [destination / "assets"]
        )  # TensorFlow makes it, and leaves it empty
    for subfolder in subfolders:
        subfolder.mkdir(exist_ok=True)


def _check(run: Run, format: str) -> None:
    if format not in FORMATS:
        raise UserError(f"no export format {format!r}: choose from {', '.join(FORMATS)}")
    run.weights(only="bias")  # says why, if there are none
    family = run.record.family
    if format in ("keras", "onnx") and (family == "ngram" or family.startswith("custom:")):
        raise UserError(
            f"{format} export is for the built-in neural families, and {run.name}'s is {family}: "
            "use --format savedmodel"
        )
    needed = {"savedmodel": "tensorflow", "onnx": "onnx"}.get(format)
    if needed and not backend.is_installed(needed):
        raise UserError(f"{format} export needs {needed}: run `pip install {needed}`")


def _write_saved_model(run: Run, folder: Path) -> None:
    keras = sys.modules.get("keras")
    if keras is None or keras.backend.backend() == "tensorflow":
        backend.start("tensorflow")
        from zoo.serving.exports.saved_model import save

        save(load_predictor(run), run, folder)
        return
    recipe_of(run)  # a refusal is better raised here than read from another process
    # Keras cannot change its backend, and only TensorFlow writes a SavedModel.
    command = [sys.executable, "-P", "-m", __name__, str(run.folder), str(folder)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        raise UserError(f"TensorFlow could not export {run.name}: {cause}")


if __name__ == "__main__":
    _write_saved_model(Run(Path(sys.argv[1])), Path(sys.argv[2]))
