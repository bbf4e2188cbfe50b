"""What is kept back from a store outside the working folder, until the user says to send it.

One question decides each case: can the user's own text be read back from it?
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from data_prep import cache
from zoo.exports.disclosure import holds_its_text, lists_every_word
from zoo.exports.public_record import public_record
from zoo.reports.comparison_page import has_only_public_samples
from zoo.store import own_text
from zoo.store.manifest import own_reports
from zoo.store.record import Record
from zoo.store.run import RACE_PAGE, REPORTS, Run
from zoo.tracking import address
from zoo.tracking.kept_back import HELD_OUT, MODEL, PART_OF_FILE, SAMPLES, VOCABULARY, WORDS

# A run's mlflow.json has this key once the user has agreed to send its text. It lists the digests
# of the reports that the run had then, and holds for one MLflow run in one store.
CONSENT = "text_allowed"
RACE_REPORT = f"{REPORTS}/{RACE_PAGE}"  # which can go without its samples
_SETTINGS_AND_FIGURES = {
    "run.json",
    "recipe.py",
    "valid_blocks.npz",
    "journal.jsonl",
    "evaluations.jsonl",
    "system.jsonl",
}
_PLOTS = (".png", ".svg", ".pdf")


@dataclass(frozen=True)
class Sharing:
    """What a store may have of one run, and what is kept back from it."""

    may_have_text: bool  # the store is here, or the user has agreed
    kept_parts: frozenset[str]
    kept_reports: list[str]  # by their paths in the run's folder
    sent_reports: list[str]  # one that is written meanwhile is in neither list

    def keeps(self, name: str) -> bool:
        """Whether a file is kept back. An unknown file is, whenever any part of the run is."""
        if name in PART_OF_FILE:
            return PART_OF_FILE[name] in self.kept_parts
        return bool(self.kept_parts) and name not in _SETTINGS_AND_FIGURES

    @property
    def keeps_logged_model(self) -> bool:
        return MODEL in self.kept_parts or VOCABULARY in self.kept_parts

    def kept_in_words(self, run: Run) -> list[str]:
        """What the user is told was kept back: only the parts that this run has."""
        present = [part for name, part in PART_OF_FILE.items() if (run.folder / name).exists()]
        if run.record.samples:
            present.append(SAMPLES)
        words = [part for part in present if part in self.kept_parts]
        words += [SAMPLES if name == RACE_REPORT else Path(name).name for name in self.kept_reports]
        return list(dict.fromkeys(words))


def sharing_of(run: Run, stored: Any, experiment: Any) -> Sharing:
    reports = own_reports(run.folder)
    consent = run.mlflow_link.get(CONSENT)
    if _stays_here(stored, experiment):
        return Sharing(
            may_have_text=True, kept_parts=frozenset(), kept_reports=[], sent_reports=reports
        )
    parts = _quoting_parts(run.record) if consent is None else frozenset()
    kept = [
        name
        for name in reports
        if _may_quote(run, name, parts)
        and cache.file_digest(run.folder / name) not in (consent or [])
    ]
    sent = [name for name in reports if name not in kept]
    return Sharing(
        may_have_text=consent is not None, kept_parts=parts, kept_reports=kept, sent_reports=sent
    )


def _stays_here(stored: Any, experiment: Any) -> bool:
    """Whether all that is sent of a run stays in the working folder."""
    places = (stored.info.artifact_uri, experiment.artifact_location)  # the second is for models
    return address.is_database_here() and all(map(address.are_files_here, places))


def consent_for(run: Run) -> list[str]:
    """What to keep under CONSENT, when the user says to send all that the run now holds."""
    return [cache.file_digest(run.folder / name) for name in own_reports(run.folder)]


def without_quotations(record: Record) -> Record:
    """The record without the fields that may quote a user's text.

    Besides the samples, the remarks on reading name columns, and what was taken for a header may be
    a record.
    """
    if not own_text.has_own_text(record):
        return record
    reading = replace(record.reading, column=public_record(record).reading.column)
    return record.model_copy(update={"samples": [], "text_choices": [], "reading": reading})


def _quoting_parts(record: Record) -> frozenset[str]:
    """The parts of a run from which the user's text could be read.

    Samples begin with validation text, and any model may quote what it was trained on.
    """
    parts = set()
    if own_text.is_scored_on_own_text(record):
        parts |= {HELD_OUT, SAMPLES}
    if own_text.is_trained_on_own_text(record):
        parts |= {WORDS, SAMPLES}
        if holds_its_text(record):
            parts.add(MODEL)
        if lists_every_word(record):
            parts.add(VOCABULARY)
    return frozenset(parts)


def _may_quote(run: Run, name: str, parts: frozenset[str]) -> bool:
    """Whether a report may show the user's text, given the `parts` that are kept back.

    A report may be of any text, even in the folder of a run on a public corpus.
    """
    if Path(name).suffix.lower() in _PLOTS:
        return False
    endings = ["", *(f"-step-{file.stem}" for file in run.folder.glob("snapshots/*.npz"))]
    if name in [f"{REPORTS}/explorer{ending}.html" for ending in endings]:
        return VOCABULARY in parts
    if name in [f"{REPORTS}/inspect{ending}.html" for ending in endings]:  # of its validation text
        return bool(parts)
    return not has_only_public_samples((run.folder / name).read_bytes())
