"""A run's metrics, one JSON line for each moment, appended as they happen."""

import json
import math
import time
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from zoo.store.files import replacing


@dataclass(frozen=True)
class JournalEntry:
    """The metrics that were logged at one step, with the tokens seen by then."""

    step: int
    tokens: int
    time: float
    metrics: dict[str, float]


def read_journal(path: Path, offset: int = 0) -> tuple[list[JournalEntry], int]:
    """Return the entries of the whole lines from byte `offset` on, and the offset after them."""
    if not path.exists():
        return [], 0
    with path.open("rb") as file:
        file.seek(offset)
        whole, newline, _ = file.read().rpartition(b"\n")
    entries = []
    for line in whole.splitlines():
        try:
            entries.append(JournalEntry(**json.loads(line)))
        except (TypeError, ValueError):
            continue  # torn by a power cut; the other lines still stand
    return entries, offset + len(whole) + len(newline)


def write_journal(path: Path, entries: Iterable[JournalEntry]) -> None:
    with replacing(path) as file:
        file.writelines(f"{json.dumps(asdict(entry))}\n".encode() for entry in entries)


class Journal:
    """Appends to a journal. A step that a resumed run repeats is not logged a second time."""

    def __init__(self, path: Path) -> None:
        self._path = path
        entries, end = read_journal(path)
        self._last_step = {key: entry.step for entry in entries for key in entry.metrics}
        with path.open("ab") as file:
            file.truncate(end)  # half a line, if the writer was killed

    def log(self, step: int, tokens: int, metrics: Mapping[str, float]) -> None:
        new = {
            key: float(value)
            for key, value in metrics.items()
            if step > self._last_step.get(key, -1) and math.isfinite(value)
        }
        if new:
            entry = JournalEntry(step, tokens, time.time(), new)
            with self._path.open("a") as file:
                file.write(json.dumps(asdict(entry)) + "\n")
            self._last_step.update(dict.fromkeys(new, step))
