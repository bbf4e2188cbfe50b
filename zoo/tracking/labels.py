"""What MLflow is told about a run, other than its curves and files."""

import itertools
import json
from collections.abc import Mapping
from typing import Any

from zoo.comparison.comparability import doubts, group_of
from zoo.exports.disclosure import disclosure
from zoo.store.record import LeftOut, Record
from zoo.terminal.formatting import escape_controls, markdown, setting_text
from zoo.tracking import address, internals
from zoo.tracking.connection import Client, Tell

AUTO = "zoo.auto"  # the tag of the runs that an `auto` made
_LONGEST_VALUE = 5000
_LONGEST_NOTE = 4500  # which leaves room for a link
_SYSTEM_TAGS = {
    "user": "mlflow.user",
    "git.commit": "mlflow.source.git.commit",
    "git.branch": "mlflow.source.git.branch",
}


def canonical(value: object) -> str:
    """One spelling for each value: MLflow refuses a parameter that is sent again in another."""
    return escape_controls(setting_text(value))[:_LONGEST_VALUE]


def description(record: Record) -> str:
    """In Markdown."""
    paragraphs = record.description.split("\n\n") if record.description else []
    paragraphs += [f"Recipe {record.recipe} on {record.corpus}, {record.system.get('device')}."]
    paragraphs += doubts(record)
    if gone := record.left_out and record.left_out.bytes:
        paragraphs += [f"Left out of training: {gone:,} bytes that are copies of held-out text."]
    return "\n\n".join(map(markdown, paragraphs + record.text_choices))[:_LONGEST_NOTE]


def first_tags(record: Record) -> dict[str, str]:
    """Set once, so that the user's own edits stand."""
    return {
        "mlflow.note.content": description(record),
        "mlflow.source.name": canonical(f"zoo run {record.recipe}"),
        "mlflow.source.type": "LOCAL",
        "zoo.id": record.id,
        **{_SYSTEM_TAGS.get(k, f"zoo.{k}"): canonical(v) for k, v in record.system.items()},
    }


def model_tags(record: Record, words: list[str] | None) -> dict[str, str]:
    marks = {"zoo.doubts": canonical(" ".join(found))} if (found := doubts(record)) else {}
    return {"mlflow.note.content": model_description(record, words), **marks}


def model_description(record: Record, words: list[str] | None) -> str:
    return f"{description(record)}\n\n{disclosure(record, words)}"


def params(record: Record) -> dict[str, str]:
    values = {
        "recipe": record.recipe,
        "model.family": record.family,
        **({"model.code": record.code_digest.rpartition(":")[2]} if record.code_digest else {}),
        "vocabulary": record.vocab_size,
        **record.settings,
        **({"parameters": record.parameters} if record.parameters else {}),
        **{f"parameters.{layer}": count for layer, count in record.parameters_by_layer.items()},
    }
    if values.get("data.corpus") is None:  # other text took its place
        values.pop("data.corpus", None)
    return {key: canonical(value) for key, value in values.items()}


def tags(record: Record, status: str) -> dict[str, str | None]:
    """None for one that does not apply, though it may have before."""
    left_out = record.left_out or LeftOut()
    values = {
        "status": status,
        "left_out_bytes": left_out.bytes or None,
        "left_out_documents": left_out.documents or None,
        "doubts": " ".join(doubts(record)) or None,
        "path": record.system.get("path"),
        "problem": record.problem,
        "auto": record.auto.name if record.auto else None,
        "corpus_digest": record.splits["train"].digest,
        "tokenizer_digest": record.tokenizer_digest,
        "reproduced": record.reproduced,
        "verdict": record.verdict,
        "target": record.target,
        "started_from": record.parent,
        "trained_elsewhere": record.is_yardstick or None,
    }
    for key, split in (("group", "valid"), ("test_group", "test")):
        is_final = record.final_score(split) is not None
        values[key] = str(group_of(record, split)) if is_final else None
    return {f"zoo.{k}": None if v is None else canonical(v) for k, v in values.items()}


def datasets(record: Record) -> list[Any]:
    from mlflow.entities import Dataset, DatasetInput, InputTag

    source = json.dumps({"uri": canonical(record.settings.get("data.text") or record.corpus)})
    inputs = []
    for name, split in record.splits.items():
        title, profile = f"{record.corpus}/{name}", split.model_dump_json()
        dataset = Dataset(title, split.digest[:16], "local", source, profile=profile)
        inputs.append(DatasetInput(dataset, [InputTag("mlflow.data.context", name)]))
    return inputs


def send_tags(client: Client, stored: Any, wanted: Mapping[str, str | None]) -> None:
    """Only those that differ. None deletes one."""
    from mlflow.entities import RunTag

    news = {key: value for key, value in wanted.items() if stored.data.tags.get(key) != value}
    if new_tags := [RunTag(key, value) for key, value in news.items() if value is not None]:
        client.log_batch(stored.info.run_id, tags=new_tags, synchronous=True)
    for key in [key for key, value in news.items() if value is None]:
        client.delete_tag(stored.info.run_id, key)


def send_parameters(client: Client, stored: Any, params: Mapping[str, str], tell: Tell) -> None:
    """Also those that `zoo resume` changed, though MLflow has no call to change one."""
    from mlflow.entities import Param, RunTag

    known, run_id = stored.data.params, stored.info.run_id
    new = {key: value for key, value in params.items() if key not in known}
    changed = {
        key: value
        for key, value in params.items()
        if key in known and known[_spellings(key, known)[-1]] != value
    }
    if changed and address.tracking_uri().startswith(internals.DATABASES):
        internals.overwrite_parameters(run_id, changed)
    else:
        for key, value in changed.items():
            new[later := f"{key}.resumed_{len(_spellings(key, known))}"] = value
            tell(f"A server cannot change a parameter, so MLflow lists the new {key} as {later}.")
    if new or changed:
        tags = [RunTag(f"zoo.resumed_with.{key}", value) for key, value in changed.items()]
        client.log_batch(run_id, (), [*itertools.starmap(Param, new.items())], tags, True)


def _spellings(key: str, known: Mapping[str, str]) -> list[str]:
    """The keys that a server holds this setting's values under, oldest first."""
    later = (f"{key}.resumed_{number}" for number in itertools.count(1))
    return [key, *itertools.takewhile(known.__contains__, later)]
