"""What there is to say of a run that has just ended."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from data_prep.progress import Progress
from zoo.comparison.comparability import DOUBT_MARK, doubts
from zoo.comparison.summaries import summary
from zoo.reports.embeddings import has_embeddings
from zoo.settings import Target
from zoo.store.model_source import ModelSource
from zoo.store.record import Record
from zoo.store.run import Run
from zoo.tracking.tracker import Tracker
from zoo.training.devices import Cluster
from zoo.training.job import require_success

__all__ = ["Ending", "is_chief", "require_success"]


@dataclass(frozen=True)
class Ending:
    name: str
    handle: str
    folder: Path
    record: Record
    summary: dict[str, Any]  # as JSON
    doubts: list[str]  # each with its mark
    target: Target | None
    has_map: bool  # of its embeddings
    links: dict[str, str]
    is_ui_running: bool

    @classmethod
    def of(cls, run: Run) -> Self:
        record, tracker = run.record, Tracker(Progress())
        is_neural = record.is_neural and bool(record.samples)
        has_map = is_neural and has_embeddings(ModelSource.of_run(run))
        return cls(
            run.name,
            run.handle,
            run.folder,
            record,
            summary(run.results()),
            [f"{DOUBT_MARK} {doubt}" for doubt in doubts(record)],
            Target(**record.target) if record.target else None,
            has_map,
            tracker.links(run, has_map),
            tracker.is_ui_running,
        )


def is_chief() -> bool:
    """Of several hosts that train one run, only the chief reports it."""
    return Cluster.from_environment().is_chief
