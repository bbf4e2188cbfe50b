"""The part of a run's record that may be passed on. What is not named here stays behind."""

import re
from dataclasses import replace
from typing import Any

from zoo.exports.public_script import public_script
from zoo.store.migrations import may_have_a_record_as_header
from zoo.store.model_source import ModelSource
from zoo.store.record import Member, Record, SplitRecord
from zoo.store.shipped import is_shipped

# In place of a user's paths, and of the text's name, which may be that of their home folder.
OWN_TEXT = "own-text"
_FIELDS = {
    *("format", "id", "created", "status", "recipe", "family", "parent", "code_digest"),
    *("tokenizer_kind", "tokenizer_digest", "vocab_size", "boundary_id"),
    *("parameters", "parameters_by_layer", "steps", "tokens_seen", "seconds"),
    *("metrics", "reproduced", "left_out", "doubts"),
    *("text_key", "earlier_texts"),  # digests, by which fine-tuning tells what it has seen
}
_SYSTEM = re.compile(r"backend|device|path|precision|replicas|training_loss|version\..+")
# The settings that may be passed on even though their values are text.
_PUBLIC_TEXT_SETTINGS = re.compile(
    r"(model|train)\..+|tokenizer\.kind"
    r"|data\.(corpus|documents|marker|format|column|encoding|repeats)"
)
_PATHS = ("data.text", "data.valid", "data.test")
_PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.]{0,39}")


def public_record(record: Record, text_name: str = OWN_TEXT) -> Record:
    """A record with only what it takes to open, score, fine-tune and compare the model.

    `text_name` takes the place of the user's paths. Give it only for a text that is public.
    """
    corpus = record.settings.get("data.corpus") or text_name
    splits = {
        split: SplitRecord(**facts.model_dump(include=set(SplitRecord.model_fields)))
        for split, facts in record.splits.items()
    }
    settings = _public_settings(record.settings, text_name)
    if record.members:
        settings["model.members"] = [member.name for member in record.members]
    target = record.target
    if target:
        target = target | {"source": ""}
    return Record(
        **record.model_dump(include=_FIELDS),
        settings=settings,
        members=[_public_member(member) for member in record.members],
        target=target,
        corpus=corpus,
        experiment=corpus,
        reading=replace(record.reading, column=_public_column(record)),
        splits=splits,
        system={key: fact for key, fact in record.system.items() if _SYSTEM.fullmatch(key)},
    )


def public_record_of(source: ModelSource) -> Record:
    record = source.record
    return public_record(record, record.corpus if is_shipped(source.path) else OWN_TEXT)


def _public_member(member: Member) -> Member:
    named = member.model_dump(include=set(Member.model_fields))
    public = Member.model_validate(
        named | {"settings": _public_settings(member.settings, OWN_TEXT)}
    )
    if member.script:
        public.script = public_script(member.script.encode(), public).decode()
    return public


def _public_settings(settings: dict[str, Any], text_name: str) -> dict[str, Any]:
    kept = {}
    for key, value in settings.items():
        if not value or isinstance(value, int | float) or _PUBLIC_TEXT_SETTINGS.fullmatch(key):
            kept[key] = value
        elif key in _PATHS:
            kept[key] = [text_name]
        elif key == "tokenizer.file":
            kept[key] = "tokenizer.model"
    return kept


def _public_column(record: Record) -> str | tuple[str, ...] | None:
    """The name of the text's column if it is safe to pass on, or else what the user typed.

    A name that was read from a table may be its first record, taken for a header. Without the
    name, a table like that one has the same column chosen for it again.
    """
    reading = record.reading
    is_doubted = may_have_a_record_as_header(reading, record.text_choices)
    if not is_doubted and all(map(_PLAIN_NAME.fullmatch, reading.columns)):
        return reading.column
    typed = record.settings.get("data.column")
    return tuple(typed) if isinstance(typed, list) else typed
