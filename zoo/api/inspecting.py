"""Looking inside a model: its report, its map of embeddings, and tokens' neighbours."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from zoo.api.messages import Messages, tell
from zoo.evaluation.input_files import InputFiles
from zoo.reports.embeddings import Embeddings, has_embeddings
from zoo.reports.explorer import explorer_page
from zoo.reports.inspection import report, text_name
from zoo.store.files import check_output, write_output
from zoo.store.model_source import ModelSource
from zoo.store.run import REPORTS
from zoo.store.shipped import is_shipped
from zoo.tracking.tracker import Tracker


@dataclass(frozen=True)
class Inspected:
    """Where the pages of `zoo inspect` were written."""

    report: Path
    explorer: Path | None
    link: str | None  # to the report in MLflow


def inspect(
    source: ModelSource, files: InputFiles, output: Path | None, offline: bool, send_text: bool
) -> Inspected:
    """Writes the report. With no `output`, the pages go into the model's folder, and to MLflow."""
    tracker = Tracker(Messages(), offline, send_text)
    if is_shipped(source.path):  # the package's own folder is not ours to write in
        folder = Path(REPORTS, source.path.name).absolute()
    else:
        folder = source.path / REPORTS
    suffix = "" if source.step is None else f"-step-{source.step}"
    path = output or folder / f"{_report_name(files)}{suffix}.html"
    check_output(path)
    write_output(path, report(source, files, tell).encode())
    explorer = None
    if not (files.names or output) and has_embeddings(source):
        explorer = path.with_name(f"explorer{suffix}.html")
        write_output(explorer, explorer_page(Embeddings.of(source), source.name).encode())
    link = None
    if source.run and not output:
        link = tracker.send(source.run, quote(path.name))
    return Inspected(path, explorer, link)


def _report_name(files: InputFiles) -> str:
    """Names a report after its text, so that it leaves the one on the validation text alone."""
    name = re.sub(r"\W+", "-", text_name(files))[-50:].strip("-") or "text"
    return f"inspect-{name}" if files.names else "inspect"


@dataclass(frozen=True)
class Neighbourhood:
    word: str
    tokens: list[str]
    nearest: list[tuple[str, float]]  # with their cosines
    cosines: dict[str, float]  # with the other words that were asked about


def neighbourhoods(source: ModelSource, words: Sequence[str], count: int) -> list[Neighbourhood]:
    embeddings = Embeddings.of(source)
    ids = {word: embeddings.ids_of(word) for word in words}
    cosines: dict[str, dict[str, float]] = {word: {} for word in ids}
    for a, b in itertools.permutations(ids, 2):
        cosines[a][b] = float(embeddings.direction(ids[a]) @ embeddings.direction(ids[b]))
    return [
        Neighbourhood(
            word,
            [embeddings.labels[i] for i in own],
            embeddings.neighbors(own, count),
            cosines[word],
        )
        for word, own in ids.items()
    ]


def can_be_mapped(source: ModelSource) -> bool:
    """Whether `zoo inspect` can map the model's embeddings without being given a text."""
    return source.has_held_out_text or is_shipped(source.path)
