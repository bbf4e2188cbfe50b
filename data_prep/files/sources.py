"""From what a user names (files, folders, archives, globs, standard input) to lists of files."""

import contextlib
import functools
import glob
import itertools
import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from data_prep import cache
from data_prep.errors import UserError, listed
from data_prep.files.archives import is_archive, unpack
from data_prep.files.formats import (
    COMPRESSIONS,
    EXTENSIONS,
    PLAIN_EXTENSIONS,
    RECORD_FORMATS,
    extension,
    is_arrow_or_zstandard,
)
from data_prep.files.pipes import STANDARD_INPUT, Pipe, is_pipe
from data_prep.manifest import Manifest, ManifestFinder
from data_prep.rules import Rules
from data_prep.scratch import scratch_in

_SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["valid", "validation", "val", "dev"], "valid"),
    "test": "test",
}
# In capitals the name may go on, as in LICENSE-MIT; licence-plates.txt is someone's text.
_README_OR_LICENCE = re.compile(r"(?i:read_?me|licen[cs]e|copying)(\.|$)|(README|LICEN[CS]E)[-_]")
_DATASETS_CACHE = re.compile(r"cache-[0-9a-f]{16}.*\.arrow")  # Hugging Face's working copies


class Finder:
    """Finds files, and keeps a sentence for each choice that it makes. `finding` gives one."""

    def __init__(
        self,
        stack: contextlib.ExitStack,
        scratch_parent: Path,
        version: int,
        manifest_of: ManifestFinder,
    ) -> None:
        self.remarks: list[str] = []
        # Given a pipe's name, says whether to leave it open. Its file then has only its start.
        self.leaves_open: Callable[[Path], bool] = lambda _: False
        self.open_pipes: dict[Path, Pipe] = {}  # by that file
        self._new_scratch = lambda: stack.enter_context(scratch_in(scratch_parent))
        self._rules = Rules(version)
        self._manifest_of = manifest_of
        self._copies: dict[Path, Path] = {}  # of pipes and archives, by the user's name for them

    def files(self, names: Sequence[str], purpose: str = "Files") -> list[Path]:
        files = self._all(names)
        if len(files) > 1 or self.shown(files[0]) not in (str(Path(names[0])), "standard input"):
            self.remarks.append(f"{purpose} ({len(files):,}): {listed(files)}")
        return files

    def splits(self, names: Sequence[str]) -> dict[str, list[Path]]:
        """Sort one folder's files into splits if their names say so. Else all are for training."""
        files = self.files(names)
        folder = Path(names[0]).expanduser()
        folder = self._copies.get(folder, folder)
        if len(names) != 1 or not folder.is_dir():
            return {"train": files}
        splits: dict[str, list[Path]] = {}
        for file in files:
            words = re.findall("[a-z]+", str(file.relative_to(folder)).lower())
            if named := [_SPLIT_WORDS[word] for word in words if word in _SPLIT_WORDS]:
                splits.setdefault(named[-1], []).append(file)
        others = sorted(set(files).difference(*splits.values()))
        # A shelf of books may hold "night-train.txt" and "acid-test.txt" by chance.
        if "train" not in splits or len(splits) < 2 or 2 * len(others) > len(files):
            return {"train": files}
        parts = {**splits, "left out": others}
        self.remarks[-1] = "The files' names give the split. " + "; ".join(
            f"{part}: {listed(paths)}" for part, paths in parts.items() if paths
        )
        return splits

    def shown(self, text: object) -> str:
        """Return `text` with the paths of our temporary copies replaced by the user's names."""
        text = str(text)
        for original, copy in self._copies.items():
            text = text.replace(str(copy), str(original))
        return text

    def _all(self, names: Sequence[str]) -> list[Path]:
        found = map(self._find, dict.fromkeys(names))  # a pipe that is named twice is opened once
        return list(dict.fromkeys(itertools.chain.from_iterable(found)))

    def _find(self, name: str) -> list[Path]:
        path = Path(name).expanduser()
        if is_pipe(name):  # it can be read only once
            original = Path("standard input") if name == STANDARD_INPUT else path
            copy = self._copies[original] = self._new_scratch() / original.name
            pipe = Pipe(name)
            with copy.open("wb") as out:
                if self.leaves_open(original):
                    self.open_pipes[copy] = pipe
                    out.write(pipe.opening())
                else:
                    out.writelines(pipe.chunks())
            return [copy]
        if name and (path.is_dir() or is_archive(path)):
            return self._in_folder(self._unpacked(path) if path.is_file() else path)
        if path.is_file():
            return [path]
        if archive := next(filter(is_archive, path.parents), None):
            path = glob.escape(str(self._unpacked(archive))) / path.relative_to(archive)
        matches = map(Path, sorted(glob.glob(str(path), recursive=True)))
        root = Path(*itertools.takewhile(lambda part: not glob.has_magic(part), path.parts))
        files = self._without_ours(root, filter(Path.is_file, matches))
        if not files:
            raise UserError(f"no text at {name!r}: name a file, a folder or a glob that exists")
        # A name that begins with - or ~ could be taken for standard input or a home folder.
        return self._all([str(file.absolute() if str(file)[0] in "-~" else file) for file in files])

    def _unpacked(self, archive: Path) -> Path:
        if archive not in self._copies:
            self._copies[archive] = self._new_scratch() / "unpacked"
            self.remarks += unpack(archive, self._copies[archive], self._rules)
        return self._copies[archive]

    def _in_folder(self, folder: Path) -> list[Path]:
        paths = (path for path in sorted(folder.rglob("*")) if not _is_hidden(path, folder))
        visible = self._without_ours(folder, filter(Path.is_file, paths))
        readmes: set[Path] = set()
        if self._rules.skips_readmes_and_exports:
            readmes = set(filter(_is_readme_or_licence, visible))
        known = [file for file in visible if self._is_read(file) and file not in readmes]
        # Beside other text, a .json file is far more often metadata than more of it.
        files = [file for file in known if extension(file) != ".json"] or known
        others = sorted(set(visible).difference(files, readmes))
        if not files:
            rest = "Name a folder with text in it"
            if visible:
                rest = f"It has {self._how_to_read(folder, others or sorted(readmes))}"
            but = " but its README or licence" if readmes else ""
            raise UserError(
                f"{folder} holds no text file, table, web page or document{but}. {rest}"
            )
        if readmes:
            self.remarks.append(f"Left out, as a README or licence: {listed(sorted(readmes))}")
        if others:
            self.remarks.append(f"Left out of {folder}: {self._how_to_read(folder, others)}")
        return files

    def _is_read(self, file: Path) -> bool:
        """Whether a folder yields a file of this name."""
        if is_arrow_or_zstandard(file) and not self._rules.knows_more_formats:
            return False
        if _DATASETS_CACHE.fullmatch(file.name):
            return False
        return extension(file) in (EXTENSIONS if self._rules.reads_documents else PLAIN_EXTENSIONS)

    def _how_to_read(self, folder: Path, files: list[Path]) -> str:
        types = Counter(map(_ending, files)).most_common()
        pattern = Path(glob.escape(self.shown(folder)), "**", f"*{types[0][0]}")
        counts = listed(f"{count:,} {kind or 'other'}" for kind, count in types)
        return f"{counts} file(s); to read such files, name a glob: {shlex.quote(str(pattern))}"

    def _without_ours(self, root: Path, files: Iterable[Path]) -> list[Path]:
        """Leave out runs, sweeps, exports and MLflow's store, which often lie beside the text."""
        depth = len(root.parts)
        kept, ours = [], []

        @functools.cache
        def owner(folder: Path) -> Path | None:
            """Return the outermost folder of ours below `root` that holds this one, if any."""
            if len(folder.parts) <= depth:
                return None
            return owner(folder.parent) or (folder if self._is_left_out(folder) else None)

        for file in files:
            if found := owner(file.parent):
                ours.append(found)
            elif not file.name.startswith("mlflow.db") or extension(file) in EXTENSIONS:
                kept.append(file)
        if ours:
            self.remarks.append(f"Left out, as written by zoo or MLflow: {listed(ours)}")
        return kept

    def _is_left_out(self, folder: Path) -> bool:
        if manifest := self._manifest_of(folder):
            return manifest.kind != "export" or self._rules.skips_readmes_and_exports
        root = cache.cache_root().resolve()
        is_the_cache = folder.resolve() in (root, root / "trusted")
        return is_the_cache or folder.name in ("mlruns", "mlartifacts")


@contextlib.contextmanager
def finding(
    scratch_parent: Path, version: int, manifest_of: ManifestFinder = Manifest.read
) -> Iterator[Finder]:
    """Yield a `Finder`, whose temporary copies last until the block ends.

    An error that is raised inside names the files as the user would.
    """
    with contextlib.ExitStack() as stack:
        finder = Finder(stack, scratch_parent, version, manifest_of)
        try:
            yield finder
        except UserError as error:
            error.args = (finder.shown(error),)
            raise


def _ending(file: Path) -> str:
    """Return a file's suffix, with the one before it if it is compressed, as in ".txt.gz"."""
    count = 2 if file.suffix in COMPRESSIONS else 1
    return "".join(file.suffixes[-count:])


def _is_hidden(path: Path, folder: Path) -> bool:
    is_office_lock = path.name.startswith("~$") and extension(path) not in PLAIN_EXTENSIONS
    return is_office_lock or any(part.startswith(".") for part in path.relative_to(folder).parts)


def _is_readme_or_licence(file: Path) -> bool:
    is_text = EXTENSIONS.get(extension(file)) not in RECORD_FORMATS
    return is_text and bool(_README_OR_LICENCE.match(file.name))
