"""From what a user names (files, folders, globs, standard input) to lists of files."""

import glob
import re
import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from data_prep.decoding import OPENERS
from data_prep.errors import UserError

FORMATS = {
    **dict.fromkeys([".txt", ".text", ".md", ".rst", ".tokens", ".raw", ""], "text"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    ".csv": "csv",
    ".tsv": "tsv",
    ".parquet": "parquet",
}
_SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["valid", "validation", "val", "dev"], "valid"),
    "test": "test",
}


def extension(path: Path) -> str:
    """The extension under any compression's, in lower case."""
    return (path.with_suffix("") if path.suffix.lower() in OPENERS else path).suffix.lower()


def find_files(names: Sequence[str], scratch: Path, tell: Callable[[str], None]) -> list[Path]:
    """The files behind `names`. What can be read only once is first copied into `scratch`."""
    files: list[Path] = []
    for name in names:
        path = Path(name).expanduser()
        if name == "-" or path.is_fifo():
            copy = scratch / ("standard input" if name == "-" else path.name)
            with copy.open("wb") as out:
                if name == "-":
                    shutil.copyfileobj(sys.stdin.buffer, out)
                else:
                    with path.open("rb") as pipe:
                        shutil.copyfileobj(pipe, out)
            files.append(copy)
        elif name and path.is_dir():
            files += _in_folder(path, tell)
        elif path.is_file():
            files.append(path)
        else:
            matches = [Path(match) for match in sorted(glob.glob(str(path), recursive=True))]
            if not any(match.is_file() for match in matches):
                raise UserError(f"no text at {name!r}: name a file, a folder or a glob that exists")
            files += filter(Path.is_file, matches)
    return list(dict.fromkeys(files))


def as_splits(
    folder: Path, files: list[Path], tell: Callable[[str], None]
) -> dict[str, list[Path]]:
    """The folder's files by split if their names say so, else all as training text."""
    splits: dict[str, list[Path]] = {}
    for file in files:
        words = re.findall("[a-z]+", str(file.relative_to(folder)).lower())
        if named := [_SPLIT_WORDS[word] for word in words if word in _SPLIT_WORDS]:
            splits.setdefault(named[-1], []).append(file)
    others = len(files) - sum(map(len, splits.values()))
    # A shelf of books may hold "night-train.txt" and "acid-test.txt" by chance.
    if "train" not in splits or len(splits) < 2 or 2 * others > len(files):
        return {"train": files}
    if others:
        tell(f"{folder} is taken as a ready split; {others} other file(s) in it are left out.")
    return splits


def _in_folder(folder: Path, tell: Callable[[str], None]) -> list[Path]:
    visible = [
        file
        for file in sorted(folder.rglob("*"))
        if file.is_file() and not any(p.startswith(".") for p in file.relative_to(folder).parts)
    ]
    # In a folder, a .json file is far more often metadata than JSON Lines.
    files = [file for file in visible if extension(file) in FORMATS.keys() - {".json"}]
    if not files:
        raise UserError(
            f"{folder} holds no .txt, .md, .jsonl, .csv, .tsv or .parquet file: "
            f"name other files with a glob, such as '{folder}/**/*.py'"
        )
    if len(files) < len(visible):
        tell(f"Left out {len(visible) - len(files)} file(s) of other types in {folder}.")
    return files
