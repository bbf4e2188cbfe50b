"""The results of a training: its scores and curves, as they are ranked and plotted."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from zoo.store import migrations
from zoo.store.files import DamagedFile, read_arrays, read_json
from zoo.store.journal import JournalEntry, read_journal
from zoo.store.record import ENDED, Record
from zoo.store.sizes import model_bytes


@dataclass(frozen=True, eq=False)
class Results:
    """The record and the journal of a run, an export or a shipped model, read once."""

    name: str
    handle: str  # what to type for it in the working folder
    record: Record
    status: str
    journal: list[JournalEntry]
    valid_blocks: np.ndarray | None  # the nats of each stretch of the validation text
    code_digest: str | None  # of a user's own class
    mlflow_id: str | None
    can_resume: bool
    model_bytes: int  # on disk; 0 if the model is not in its folder

    @classmethod
    def read(cls, folder: Path, name: str, handle: str, record: Record, status: str) -> Self:
        try:
            blocks = read_arrays(folder / "valid_blocks.npz")[0]["nats"]
        except DamagedFile:
            blocks = None
        code = record.code_digest
        if record.is_custom and not code:
            code = migrations.stand_in_code_digest(folder / "recipe.py", record.id)
        journal, _ = read_journal(folder / "journal.jsonl")
        return cls(
            name=name,
            handle=handle,
            record=record,
            status=status,
            journal=journal,
            valid_blocks=blocks,
            code_digest=code,
            mlflow_id=read_json(folder / "mlflow.json").get("run_id"),
            can_resume=(folder / "held_out.npz").exists(),
            model_bytes=0 if record.is_yardstick else model_bytes(folder),
        )

    @property
    def metrics(self) -> dict[str, float]:
        """The final figures or, until there are any, the latest in the journal."""
        if self.record.status in ENDED:
            return self.record.metrics
        return {key: value for entry in self.journal for key, value in entry.metrics.items()}

    @property
    def passes(self) -> float:
        """How many times the run read its training text."""
        record = self.record
        return self.metrics.get("train/epoch", record.tokens_seen / record.splits["train"].tokens)

    def curve(self, key: str) -> tuple[list[int], list[float]]:
        """The tokens seen, and the metric's value, each time that it was logged."""
        entries = [entry for entry in self.journal if key in entry.metrics]
        return [entry.tokens for entry in entries], [entry.metrics[key] for entry in entries]

    def training_perplexities(self) -> tuple[list[int], list[float]]:
        """The tokens seen at each check, and the perplexity of the steps since the check before."""
        checks, _ = self.curve("valid/latest_perplexity")
        logged_at, losses = self.curve("train/loss")
        if not checks or not losses:
            return [], []
        # Each logged loss is the mean since the one before, and a check may fall between two.
        edges = np.array([0, *logged_at])
        summed_nats = np.concatenate([[0], np.cumsum(np.diff(edges) * losses)])
        ends = np.minimum([0, *checks], edges[-1])
        means = np.diff(np.interp(ends, edges, summed_nats)) / np.maximum(np.diff(ends), 1)
        return checks, [math.exp(mean) for mean in means]
