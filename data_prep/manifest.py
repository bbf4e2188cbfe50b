"""The list of our files in a folder that we made. A user may keep others beside them."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal, Self

from data_prep import folders

MANIFEST = ".zoo-manifest.json"

Kind = Literal["run", "export", "sweep", "probe", "cache"]


@dataclass(frozen=True)
class Manifest:
    """The kind of a folder that we made, and the files in it that are ours.

    It is written once, as the folder is made, so no killed process leaves it out of date.
    """

    kind: Kind
    # Each file's checksum, or None for one that is ours whatever it has come to hold.
    files: dict[str, str | None] = field(default_factory=dict)

    @classmethod
    def of_all_in(cls, folder: Path, kind: Kind) -> Self:
        return cls(kind, {**folders.checksums(folder)})

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        """Return a folder's manifest, or None if that is missing or damaged."""
        try:
            stored = json.loads((folder / MANIFEST).read_bytes())
            # An older cache's manifests state no kind, which must not cost a new download.
            kind: Kind = "cache" if stored.keys() <= {"files", "digest"} else stored["kind"]
            return cls(kind, dict(stored["files"]))
        except (AttributeError, KeyError, OSError, TypeError, ValueError):
            return None

    def write(self, folder: Path) -> None:
        (folder / MANIFEST).write_text(json.dumps(asdict(self)))

    def present(self, folder: Path) -> list[str]:
        """Return the listed files that are there, in the manifest's order.

        A file that is reached through a link, or lies outside `folder`, does not count.
        """
        plain = set(folders.files_in(folder))
        return [name for name in self.files if name in plain]

    def unchanged(self, folder: Path) -> list[str]:
        return [
            name
            for name in self.present(folder)
            if self.files[name] is None or self.files[name] == folders.checksum(folder / name)
        ]


# `Manifest.read`, or a function that also knows our folders that have none.
ManifestFinder = Callable[[Path], Manifest | None]
