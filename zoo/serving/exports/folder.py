"""An export's folder, which appears whole or not at all, and can stand wherever a run can."""

import shutil
import subprocess
import sys
import uuid
from pathlib import Path

from data_prep.errors import UserError
from zoo import backend
from zoo.serving.exports.card import card
from zoo.store.files import write_json
from zoo.store.loading import load_predictor, recipe_of
from zoo.store.run import Run

FORMATS = ("savedmodel", "keras", "onnx", "embeddings")


def export(run: Run, destination: Path, format: str = "savedmodel", replace: bool = False) -> Path:
    destination = destination.expanduser().resolve()
    _check(run, destination, format, replace)
    draft = destination.with_name(f".{destination.name}.{uuid.uuid4().hex[:8]}")
    earlier = draft.with_name(f"{draft.name}.earlier")
    draft.mkdir(parents=True)
    try:
        write_model(run, draft, format)
        shutil.copyfile(run.weights_path, draft / "weights.npz")
        if run.record.family.startswith("custom:") and run.script_path.exists():
            shutil.copyfile(run.script_path, draft / "recipe.py")
        if destination == Path.cwd():  # renaming over it would strand the user's shell
            for file in sorted(draft.iterdir(), key=lambda file: file.name == "run.json"):
                file.rename(destination / file.name)
            return destination
        if replace and destination.exists():
            destination.rename(earlier)
        try:
            draft.rename(destination)
        except BaseException:
            if earlier.exists():
                earlier.rename(destination)
            raise
        shutil.rmtree(earlier, ignore_errors=True)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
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
    write_json(folder / "export.json", {"format": format, "run": run.name})
    (folder / "README.md").write_bytes(card(run, format).encode())


def _check(run: Run, destination: Path, format: str, replace: bool) -> None:
    if format not in FORMATS:
        raise UserError(f"no export format {format!r}: choose from {', '.join(FORMATS)}")
    if destination.exists() and (not destination.is_dir() or any(destination.iterdir())):
        if not (destination / "export.json").exists() or destination == Path.cwd():
            raise UserError(f"{destination} is not an empty folder: name a new one")
        if not replace:
            raise UserError(f"{destination} holds an export: name a new folder, or add --force")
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
