"""Telling the folder that an MLflow run mirrors from a copy of it, which has the same ids."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from data_prep.errors import UserError
from zoo.store.run import Run, all_runs
from zoo.tracking import address
from zoo.tracking.labels import canonical

_PATH = "zoo.folder"
_INODE = "zoo.folder_inode"


@dataclass(frozen=True)
class RunLocation:
    """Identifies a run's folder. A copy has another inode, and a renamed one keeps its own."""

    id: str
    path: str
    inode: str

    @classmethod
    def of(cls, run: Run) -> "RunLocation":
        folder = run.folder.resolve()
        # The store in the working folder is moved and copied along with its runs.
        if not address.chosen_uri() and folder.is_relative_to(os.getcwd()):
            folder = folder.relative_to(os.getcwd())
        return cls(run.record.id, folder.as_posix(), str(folder.stat().st_ino))

    def tags(self) -> dict[str, str]:
        return {_PATH: canonical(self.path), _INODE: self.inode}

    def is_named_by(self, stored: Any) -> bool:
        """Whether the tags of the MLflow run name this very folder."""
        return bool(stored.data.tags.get(_INODE) == self.inode)

    def original(self, stored: Any) -> Run | None:
        """The folder that `stored` mirrors, if it is not this one and can be seen from here."""
        if self.is_named_by(stored):
            return None
        runs = all_runs()
        if path := stored.data.tags.get(_PATH):
            runs = [run for run in runs if RunLocation.of(run).is_named_by(stored)]
            with contextlib.suppress(UserError):
                runs.append(Run(Path(path)))
        elif Path(self.path).name == stored.info.run_name:  # all that an untagged run can tell
            return None
        else:
            runs = [run for run in runs if run.mlflow_link.get("run_id") == stored.info.run_id]
        twins = (run for run in runs if run.record.id == self.id)
        return next((run for run in twins if RunLocation.of(run).path != self.path), None)

    def may_be_elsewhere(self, stored: Any) -> bool:
        """Whether the original could be on another machine that shares the store."""
        is_tagged = _INODE in stored.data.tags
        return bool(address.chosen_uri()) and is_tagged and not self.is_named_by(stored)
