"""The text in the JSON of chats: lists of turns, and messages that are made of parts."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeGuard

from data_prep.rules import Rules

Turn = dict[str, Any]
MESSAGES = "messages"  # the name of the list in which a chat export keeps them
_SPEAKER_FIELDS = ("role", "from", "speaker", "author")
_TEXT_FIELDS = ("text", "content", "value", "message")


def text_field(messages: Sequence[Turn]) -> list[str]:
    """Return the field in which an export's messages have their words, as a list of one.

    The list is empty if none of the usual fields has text.
    """
    fields = [f for f in _TEXT_FIELDS if any(isinstance(m.get(f), str) for m in messages)]
    return fields[:1]


def text_of(value: object, rules: Rules) -> str | None:
    """Return the words of a list of turns or of a message's parts, or None for other values."""
    if not _are_turns(value, rules):
        has_objects = isinstance(value, list) and any(isinstance(item, dict) for item in value)
        return _joined_parts(value, rules) if has_objects else None
    speakers = [_field(turn, _speaker_fields(rules), rules) for turn in value]
    texts = [_field(turn, _text_fields(rules), rules) for turn in value]
    if not any(texts):
        return None
    return "\n".join(line for turn in zip(speakers, texts, strict=True) for line in turn if line)


def columns_of_turns(records: Iterable[dict[str, Any]], rules: Rules) -> dict[str, str]:
    """For each list of turns, map the column with most of its words to the list's name."""
    sizes: dict[str, Counter[str]] = {}
    for record in records:
        for name, turns in _lists_of_turns(record, rules):
            for field in _text_fields(rules):
                size = sum(len(_field(turn, [field], rules) or "") for turn in turns)
                sizes.setdefault(name, Counter())[field] += size
    columns = {}
    for name, size_by_field in sizes.items():
        field, size = size_by_field.most_common(1)[0]
        if size:
            columns[f"{name}.{field}"] = name
    return columns


def with_turns_listed(record: dict[str, Any]) -> dict[str, Any]:
    """Turn a chat that ChatGPT exported, as a tree of messages by id, into a list of turns.

    Each branch, as an edited question makes one, follows the one before.
    """
    nodes = record.get("mapping")
    if not isinstance(nodes, dict) or not nodes:
        return record
    if not all(isinstance(node, dict) and "children" in node for node in nodes.values()):
        return record
    roots = [key for key, node in nodes.items() if str(node.get("parent")) not in nodes]
    pending = [*roots, *nodes][::-1]  # a stack, with the first root on top
    unvisited = dict(nodes)
    turns = []
    while pending:
        if node := unvisited.pop(str(pending.pop()), None):
            if isinstance(node["children"], list):
                pending += node["children"][::-1]
            if turn := _turn_of(node.get("message")):
                turns.append(turn)
    return record | {"mapping": turns}


def _turn_of(message: object) -> Turn | None:
    if not isinstance(message, dict):
        return None
    content = message.get("content")
    if not isinstance(content, dict):
        return None
    parts = content["parts"] if isinstance(content.get("parts"), list) else [content]
    texts = (part.get("text") if isinstance(part, dict) else part for part in parts)
    text = "\n".join(text for text in texts if isinstance(text, str) and text)
    author = message.get("author")
    role = author.get("role") if isinstance(author, dict) else author
    return {"role": role, "content": text} if text else None


def _speaker_fields(rules: Rules) -> tuple[str, ...]:
    return (*_SPEAKER_FIELDS, "sender") if rules.weighs_columns else _SPEAKER_FIELDS


def _text_fields(rules: Rules) -> tuple[str, ...]:
    return (*_TEXT_FIELDS, "parts", "utterance") if rules.weighs_columns else _TEXT_FIELDS


def _are_turns(value: object, rules: Rules) -> TypeGuard[list[Turn]]:
    if not isinstance(value, list) or not value:
        return False
    speakers = _speaker_fields(rules)
    return all(isinstance(item, dict) and _field(item, speakers, rules) for item in value)


def _lists_of_turns(record: dict[str, Any], rules: Rules) -> Iterator[tuple[str, list[Turn]]]:
    pending = list(record.items())
    while pending:
        name, value = pending.pop(0)
        if isinstance(value, dict):
            pending += [(f"{name}.{key}", inner) for key, inner in value.items()]
        elif _are_turns(value, rules):
            yield name, value


def _field(turn: Turn, names: Sequence[str], rules: Rules) -> str | None:
    """Return the text of the first of these fields that has any."""
    for name in names:
        value = turn.get(name)
        text = value if isinstance(value, str) else _joined_parts(value, rules)
        if text:
            return text
    return None


def _joined_parts(parts: object, rules: Rules) -> str | None:
    """Join a message's parts: spans of a sentence, as in Telegram, or blocks among pictures."""
    if not isinstance(parts, list) or not all(isinstance(part, str | dict) for part in parts):
        return None
    objects = [part for part in parts if isinstance(part, dict)]
    if rules.weighs_columns:
        # Gemini's blocks have no type, and OpenAI has "input_text" and "output_text".
        are_parts = all("type" in part for part in objects) or any("text" in p for p in objects)
        kinds = [str(part.get("type", "text")) for part in objects]
        are_blocks = not kinds or any(kind.endswith("text") for kind in kinds)
    else:
        are_parts = all("type" in part for part in objects)
        are_blocks = any(part.get("type") == "text" for part in objects)
    if not are_parts:
        return None
    texts = [part if isinstance(part, str) else part.get("text") for part in parts]
    between = "\n" if are_blocks else ""
    return between.join(text for text in texts if isinstance(text, str))
