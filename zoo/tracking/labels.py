"""A run's parameters, tags, description and datasets in MLflow."""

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
    """The text, in Markdown, that a run's page shows under Description."""
    paragraphs = record.description.split("\n\n") if record.description else []
    paragraphs += [f"Recipe {record.recipe} on {record.corpus}, {record.system.get('device')}."]
    paragraphs += doubts(record)
    if record.left_out and record.left_out.bytes:
        gone = record.left_out.bytes
        paragraphs += [f"Left out of training: {gone:,} bytes that are copies of held-out text."]
    return "\n\n".join(map(markdown, paragraphs + record.text_choices))[:_LONGEST_NOTE]


def first_tags(record: Record) -> dict[str, str]:
    """The tags that are set only when a run is created, so that the user's own edits stand."""
    values = {
        "mlflow.note.content": description(record),
        "mlflow.source.name": canonical(f"zoo run {record.recipe}"),
        "mlflow.source.type": "LOCAL",
        "zoo.id": record.id,
    }
    for key, fact in record.system.items():
        values[_SYSTEM_TAGS.get(key, f"zoo.{key}")] = canonical(fact)
    return values


def model_tags(record: Record, words: list[str] | None) -> dict[str, str]:
    values = {"mlflow.note.content": model_description(record, words)}
    if found := doubts(record):
        values["zoo.doubts"] = canonical(" ".join(found))
    return values


def model_description(record: Record, words: list[str] | None) -> str:
    return f"{description(record)}\n\n{disclosure(record, words)}"


def params(record: Record) -> dict[str, str]:
    values: dict[str, object] = {"recipe": record.recipe, "model.family": record.family}
    if record.code_digest:
        values["model.code"] = record.code_digest.rpartition(":")[2]
    values["vocabulary"] = record.vocab_size
    values.update(record.settings)
    if record.parameters:
        values["parameters"] = record.parameters
    for layer, count in record.parameters_by_layer.items():
        values[f"parameters.{layer}"] = count
    if values.get("data.corpus") is None:  # other text took its place
        values.pop("data.corpus", None)
    return {key: canonical(value) for key, value in values.items()}


def tags(record: Record, status: str) -> dict[str, str | None]:
    """The tags that follow a run's state. One that does not apply, or no longer does, is None."""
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
        title = f"{record.corpus}/{name}"
        profile = split.model_dump_json()
        dataset = Dataset(title, split.digest[:16], "local", source, profile=profile)
        inputs.append(DatasetInput(dataset, [InputTag("mlflow.data.context", name)]))
    return inputs


def send_tags(client: Client, stored: Any, wanted: Mapping[str, str | None]) -> None:
    """Send the tags that differ from what MLflow has. A value of None deletes the tag."""
    from mlflow.entities import RunTag

    changed = {key: value for key, value in wanted.items() if stored.data.tags.get(key) != value}
    new_tags = [RunTag(key, value) for key, value in changed.items() if value is not None]
    if new_tags:
        client.log_batch(stored.info.run_id, tags=new_tags, synchronous=True)
    for key, value in changed.items():
        if value is None:
            client.delete_tag(stored.info.run_id, key)


def send_parameters(client: Client, stored: Any, params: Mapping[str, str], tell: Tell) -> None:
    """Send a run's new parameters, and those that `zoo resume` has changed.

    MLflow has no call to change one. So a database is edited directly, and a server gets the new
    value under the key KEY.resumed_N.
    """
    from mlflow.entities import Param, RunTag

    known = stored.data.params
    run_id = stored.info.run_id
    new = {key: value for key, value in params.items() if key not in known}
    changed = {
        key: value
        for key, value in params.items()
        if key in known and known[_keys_of_setting(key, known)[-1]] != value
    }
    if changed and address.tracking_uri().startswith(internals.DATABASES):
        internals.overwrite_parameters(run_id, changed)
    else:
        for key, value in changed.items():
            later = f"{key}.resumed_{len(_keys_of_setting(key, known))}"
            new[later] = value
            tell(f"A server cannot change a parameter, so MLflow lists the new {key} as {later}.")
    if new or changed:
        tags = [RunTag(f"zoo.resumed_with.{key}", value) for key, value in changed.items()]
        new_params = [Param(key, value) for key, value in new.items()]
        client.log_batch(run_id, params=new_params, tags=tags, synchronous=True)


def _keys_of_setting(key: str, known: Mapping[str, str]) -> list[str]:
    """The keys that a server holds this setting's values under, oldest first."""
    keys = [key]
    while f"{key}.resumed_{len(keys)}" in known:
        keys.append(f"{key}.resumed_{len(keys)}")
    return keys
