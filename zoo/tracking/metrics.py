"""Sending a run's journals as metrics. MLflow's tags say how far each has been sent."""

import hashlib
from collections.abc import Iterable
from typing import Any

from zoo.store.journal import JournalEntry, read_journal
from zoo.store.run import Run
from zoo.tracking.connection import Client

SYSTEM_JOURNAL = "system.jsonl"
_DIGEST = "zoo.sent_digest"
_BATCH = 1000


def send_journals(client: Client, run: Run, stored: Any) -> None:
    from mlflow.entities import RunTag

    for path in (run.journal_path, run.evaluations_path, run.folder / SYSTEM_JOURNAL):
        entries, end = read_journal(path, _bytes_sent(stored, path.name))
        if entries:
            send_entries(client, stored, entries)
            tags = [RunTag(f"zoo.sent.{path.name}", str(end))]
            if path == run.journal_path:
                tags.append(RunTag(_DIGEST, _digest(journal_bytes(run)[:end])))
            client.log_batch(stored.info.run_id, tags=tags, synchronous=True)


def send_entries(
    client: Client, stored: Any, entries: Iterable[JournalEntry], **owner: str
) -> None:
    """Send journal entries as metric points. `owner` may name a logged model that they are of.

    Each point has its entry's time, so one that is sent twice is stored once. Its step is the count
    of tokens, so that the curves of different runs line up.
    """
    from mlflow.entities import Metric

    points = [
        Metric(key, value, _milliseconds(entry), entry.tokens, **owner)
        for entry in entries
        for key, value in entry.metrics.items()
    ]
    for start in range(0, len(points), _BATCH):
        client.log_batch(stored.info.run_id, points[start : start + _BATCH], synchronous=True)


def sizes(run: Run) -> JournalEntry:
    """A run's parameters, minutes and megabytes, as one entry at its last step."""
    results = run.results()
    record = results.record
    # The UI orders its charts by name, and these belong below the curves.
    figures = {
        "zoo/parameters": record.parameters,
        "zoo/minutes": record.seconds / 60,
        "zoo/megabytes": results.model_bytes / 1e6,
    }
    ended = results.journal[-1].time if results.journal else record.created
    return JournalEntry(record.steps, record.tokens_seen, ended, figures)


def journal_bytes(run: Run) -> bytes:
    return run.journal_path.read_bytes() if run.journal_path.exists() else b""


def unsent_bytes(run: Run, stored: Any) -> int | None:
    """How far the journal goes beyond what MLflow has, or None if it does not begin with that."""
    journal = journal_bytes(run)
    sent = _bytes_sent(stored, run.journal_path.name)
    if digest := stored.data.tags.get(_DIGEST):
        goes_on = digest == _digest(journal[:sent])
    else:
        goes_on = not sent or (len(journal) >= sent and not run.record.rewinds)
    return len(journal) - sent if goes_on else None


def has_last_point(client: Client, run: Run, stored: Any) -> bool:
    """Whether MLflow already has the journal's last entry, so that the folder has nothing new."""
    entries, _ = read_journal(run.journal_path)
    if not entries:
        return True
    last = entries[-1]
    history = client.get_metric_history(stored.info.run_id, next(iter(last.metrics)))
    return any(point.timestamp == _milliseconds(last) for point in history)


def _bytes_sent(stored: Any, journal: str) -> int:
    return int(stored.data.tags.get(f"zoo.sent.{journal}", 0))


def _digest(journal: bytes) -> str:
    return hashlib.sha256(journal).hexdigest()[:16]


def _milliseconds(entry: JournalEntry) -> int:
    return int(entry.time * 1000)
