"""The parts of a run that privacy may keep from a store, and their notice. Imports no MLflow."""

import shlex
from collections.abc import Sequence

from data_prep.errors import UserError, listed
from data_prep.word_list import WORD_LIST
from zoo.store.record import Record
from zoo.store.run import Run
from zoo.tracking import address

HELD_OUT = "held-out text"
SAMPLES = "samples"
WORDS = "word list"
VOCABULARY = "vocabulary"
MODEL = "model"
PART_OF_FILE = {
    "weights.npz": MODEL,
    "held_out.npz": HELD_OUT,
    "tokenizer.json": VOCABULARY,
    "tokenizer.model": VOCABULARY,
    WORD_LIST: WORDS,
}

KEY = "kept_back"  # lists the parts, in a run's mlflow.json and in the store's copy of run.json
TAG = "zoo.kept_back"
_MOST_RUNS_IN_A_COMMAND = 12


def at_last_sync(run: Run) -> list[str]:
    """The parts, and the names of reports, that the run's last sync kept back."""
    return list(run.mlflow_link.get(KEY, []))


def before_fetching(record: Record) -> list[str]:
    """What had been kept back from the store that this run was fetched from, if it was."""
    return list((record.model_extra or {}).get(KEY, []))


def check_has_model(run: Run) -> None:
    """Refuse a run that was fetched with its scores, but without its weights or tokenizer."""
    for name in ("weights.npz", "tokenizer.json"):
        part = PART_OF_FILE[name]
        if part in before_fetching(run.record) and not (run.folder / name).exists():
            raise UserError(
                f"MLflow has {run.name} without its {part}, from which its text can be read "
                "back: whoever trained it can send that, with `zoo sync RUN --send-text`"
            )


def notice(runs: Sequence[Run]) -> str | None:
    """One line on what the last sync of these runs kept back, if anything."""
    runs = [run for run in runs if at_last_sync(run)]
    if not runs:
        return None
    parts = listed((part for run in runs for part in at_last_sync(run)), 8)
    handles = shlex.join(run.handle for run in runs)
    if len(runs) > _MOST_RUNS_IN_A_COMMAND:
        handles = "RUN..."
    return (
        f"Your text can be read from these, so they are kept back from {address.store_name()}: "
        f"{parts}. To send them: zoo sync {handles} --send-text"
    )
