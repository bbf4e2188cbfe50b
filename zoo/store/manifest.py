"""Which files in a folder zoo wrote: those in its manifest, and those that it adds later."""

import re
from pathlib import Path

from data_prep.folders import checksum, files_in
from data_prep.manifest import MANIFEST, Kind, Manifest
from zoo.store.migrations import implied_manifest
from zoo.store.signature import is_signed

_ADDED_BY_USE = r"evaluations\.jsonl|(\.sync)?\.lock"
_ADDED_BY_TRAINING = (
    r"(run|mlflow)\.json|(journal|system)\.jsonl|(weights|valid_blocks)\.npz"
    r"|checkpoints/(\d{12}\.npz|damaged)|snapshots/\d+\.npz"
)
_ADDED_LATER = {
    "run": re.compile(f"{_ADDED_BY_USE}|{_ADDED_BY_TRAINING}"),
    "export": re.compile(_ADDED_BY_USE),
}
_HALF_WRITTEN = re.compile(r"\.([^/]+)\.\d+\.partial$")  # as a killed `replacing` leaves it


def manifest_of(folder: Path) -> Manifest | None:
    return Manifest.read(folder) or implied_manifest(folder)


def is_our_folder(kind: Kind, folder: Path) -> bool:
    """Whether we made `folder` as one of this kind, however damaged it is now."""
    manifest = manifest_of(folder)
    return manifest is not None and manifest.kind == kind


def write_run_manifest(folder: Path) -> None:
    """List a new run's files, so that they are deleted with it even if they are damaged.

    Only the script gets a checksum, since it is the one file that a user may edit and want to keep.
    """
    files: dict[str, str | None] = dict.fromkeys(files_in(folder))
    if "recipe.py" in files:
        files["recipe.py"] = checksum(folder / "recipe.py")
    Manifest("run", files).write(folder)


def own_files(folder: Path) -> list[str]:
    """The files that zoo wrote in `folder`, in the order in which to delete them.

    Those by which the folder is known as ours come last.
    """
    if not (manifest := manifest_of(folder)):
        return []
    if manifest.kind == "cache":  # where a change is damage, and not an edit
        # A run that was fetched from MLflow gains files as it is used.
        fetched = (
            run for run in folder.iterdir() if not run.is_symlink() and is_our_folder("run", run)
        )
        names = [f"{run.name}/{name}" for run in fetched for name in own_files(run)]
        names += manifest.present(folder)
    else:
        names = [*_added_later(folder, manifest.kind), *manifest.unchanged(folder)]
    if (folder / MANIFEST).is_file():
        names.append(MANIFEST)
    return sorted(dict.fromkeys(names), key=lambda name: name != "run.json")


def own_reports(folder: Path) -> list[str]:
    """The plots and pages in a run's reports/ that zoo wrote, and nobody has edited.

    Each carries its own checksum, since it may as well be written among the user's files.
    """
    pages = (name for name in files_in(folder) if name.startswith("reports/"))
    return [name for name in pages if is_signed(folder / name)]


def _added_later(folder: Path, kind: Kind) -> list[str]:
    """The files that zoo added to `folder` after it wrote the manifest."""
    if not (pattern := _ADDED_LATER.get(kind)):
        return []
    whole_names = {name: _HALF_WRITTEN.sub(r"\1", name) for name in files_in(folder)}
    names = [name for name, whole in whole_names.items() if pattern.fullmatch(whole)]
    return [*names, *own_reports(folder)]
