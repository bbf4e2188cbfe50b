"""Looking after runs and the cache: `zoo sync`, `ui`, `rm` and `cache`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from data_prep import cache
from data_prep.errors import UserError, listed
from zoo.api.messages import Messages, tell
from zoo.api.opening import open_run
from zoo.store import deletion
from zoo.store.run import DamagedRun, Run, claim
from zoo.tracking.tracker import Tracker


def sync(
    references: Sequence[str], register: str | None, send_text: bool
) -> Iterator[tuple[str, str]]:
    """Sends runs to MLflow, and yields each one's name and how it went.

    With no references, it sends all of this folder's runs and probes.
    """
    if register is not None and not references:
        raise UserError("--register needs a run: name one, as in `zoo sync latest --register NAME`")
    runs = [open_run(reference) for reference in references]
    return Tracker(Messages(), send_text=send_text).sync(runs, register)


def serve_ui(port: int, show: Callable[[dict[str, str]], None]) -> None:
    """Serves MLflow's UI until Ctrl-C, unless one is running already.

    `show` is handed the leaderboards' addresses.
    """
    Tracker(Messages()).serve_ui(port, show)


@dataclass(frozen=True)
class Deletion:
    """Runs that are about to be deleted: each has been found, and nobody is training it."""

    runs: dict[Path, Run | None]  # by folder; None for one that is damaged

    @classmethod
    def of(cls, references: Sequence[str]) -> "Deletion":
        runs = dict(map(_find, references))
        for folder in runs:
            with claim(folder):  # which refuses a run that is being trained
                pass
        return cls(runs)

    @property
    def names(self) -> list[str]:
        return [folder.name for folder in self.runs]

    def carry_out(self) -> Iterator[str]:
        """Deletes the runs, here and in MLflow. Yields each name once its run is gone."""
        from zoo.experiments.sweep.running import follow_trial  # late: it imports all of training

        tracker = Tracker(Messages())
        for folder, run in self.runs.items():
            was_tracked = (folder / "mlflow.json").exists()
            if run:
                with run.claimed():
                    tracker.delete(run)
            elif was_tracked:
                tell(f"{folder.name} is damaged, so its MLflow run stays: delete that in the UI.")
            others = deletion.delete_run(folder)
            if run:
                follow_trial(run.record, run.name, Tracker(Messages(), offline=not was_tracked))
            yield folder.name
            if others:
                tell(f"{folder} stays, with what zoo did not write: {listed(others, 8)}.")


def _find(reference: str) -> tuple[Path, Run | None]:
    run: Run | None
    try:
        run = open_run(reference, "zoo deletes only runs")
        folder = run.folder
    except DamagedRun as damaged:
        run, folder = None, damaged.folder
    if folder.is_symlink():
        raise UserError(f"{folder} is a link, not a run: delete it yourself")
    return folder.resolve(), run


def clear_cache() -> None:
    kept = deletion.clear_cache()
    reasons = {"a running command uses them": kept.in_use, "zoo did not write them": kept.foreign}
    for reason, paths in reasons.items():
        if names := [path.relative_to(cache.cache_root()) for path in dict.fromkeys(paths)]:
            tell(f"These stay, since {reason}: {listed(names, 8)}.")


def cache_sizes() -> tuple[Path, dict[str, int]]:
    """Returns where the cache is, and the bytes in each of its parts."""
    return cache.cache_root(), cache.section_sizes()
