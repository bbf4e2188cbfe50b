"""Whether a run has to do with a user's own text, or only with texts that are public."""

from zoo.store.record import Record, read_record
from zoo.store.run import all_runs
from zoo.store.run_text import PATH_KEYS
from zoo.store.shipped import shipped_folders


def has_own_text(record: Record) -> bool:
    """Whether any text that the run was trained or scored on is the user's."""
    return is_scored_on_own_text(record) or is_trained_on_own_text(record)


def is_scored_on_own_text(record: Record) -> bool:
    return any(record.settings.get(key) for key in PATH_KEYS)


def is_trained_on_own_text(record: Record) -> bool:
    """Whether the run, the run that it started from or a member learnt from the user's text.

    A text of unknown origin counts as the user's.
    """
    if record.settings.get("data.text"):
        return True
    if record.is_yardstick and record.tokenizer_kind == "word":
        return True  # a file of counted words, which may have been made from any text
    if (record.parent or record.members) and not record.earlier_texts:
        return True
    earlier = {text.digest for text in record.earlier_texts} - {record.digests["train"]}
    return bool(earlier) and not earlier <= _public_digests()


def _public_digests() -> set[str]:
    """The digests of public training texts: of shipped models, and of runs here on a corpus."""
    records = [run.record for run in all_runs() if not run.record.settings.get("data.text")]
    records += map(read_record, shipped_folders().values())
    return {record.digests["train"] for record in records}
