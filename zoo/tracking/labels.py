"""What MLflow is told about a run, other than its curves and files."""

import json
from typing import Any

from zoo.comparison.comparability import doubts, final_score, group_of
from zoo.exports.disclosure import disclosure
from zoo.formatting import escape_controls, markdown
from zoo.store.record import Record

_LONGEST_VALUE = 5000
_LONGEST_NOTE = 4500  # which leaves room for a link
_SYSTEM_TAGS = {
    "user": "mlflow.user",
    "git.commit": "mlflow.source.git.commit",
    "git.branch": "mlflow.source.git.branch",
}


def canonical(value: object) -> str:
    """One spelling for each value: MLflow refuses a parameter that is sent again in another."""
    if isinstance(value, list):
        value = ", ".join(map(str, value))
    text = value if isinstance(value, str) else json.dumps(value)
    return escape_controls(text)[:_LONGEST_VALUE]


def description(record: Record) -> str:
    """In Markdown."""
    paragraphs = record.description.split("\n\n") if record.description else []
    paragraphs += [f"Recipe {record.recipe} on {record.corpus}, {record.system.get('device')}."]
    paragraphs += doubts(record)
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


def model_tags(record: Record) -> dict[str, str]:
    marks = {"zoo.doubts": canonical(" ".join(found))} if (found := doubts(record)) else {}
    return {"mlflow.note.content": model_description(record), **marks}


def model_description(record: Record) -> str:
    return f"{description(record)}\n\n{disclosure(record)}"


def params(record: Record) -> dict[str, str]:
    values = {
        "recipe": record.recipe,
        "model.family": record.family,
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
    # A trial starts with what its sweep varied, which a narrow column then still shows.
    changed = record.trial_settings | record.overrides
    changes = (f"{k}={canonical(v)}" for k, v in changed.items() if k != "data.text")
    values = {
        "status": status,
        "doubts": " ".join(doubts(record)) or None,
        "path": record.system.get("path"),
        "problem": record.problem,
        "overrides": " ".join(changes),
        "corpus_digest": record.splits["train"].digest,
        "tokenizer_digest": record.tokenizer_digest,
        "reproduced": record.reproduced,
        "verdict": record.verdict,
        "target": record.target,
        "started_from": record.parent,
        "trained_elsewhere": record.is_borrowed or None,
    }
    for key, split in (("group", "valid"), ("test_group", "test")):
        is_final = final_score(record, split) is not None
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
