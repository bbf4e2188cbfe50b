"""The text in the JSON of chats: lists of turns, and messages that are made of parts."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeGuard

from data_prep.rules import Rules

Turn = dict[str, Any]
MESSAGES = "messages"  # an export's list of them
_SPEAKER_FIELDS = ("role", "from", "speaker", "author")
_TEXT_FIELDS = ("text", "content", "value", "message")


def text_field(messages: Sequence[Turn]) -> list[str]:
    """The field in which an export's messages have their words, if it is a usual one."""
    fields = [f for f in _TEXT_FIELDS if any(isinstance(m.get(f), str) for m in messages)]
    return fields[:1]


def text_of(value: object, rules: Rules) -> str | None:
    """The words of a list of turns or of a message's parts. None for any other value."""
    if not _are_turns(value, rules):
        has_objects = isinstance(value, list) and any(isinstance(item, dict) for item in value)
        return _joined_parts(value, rules) if has_objects else None
    speakers = [_field(turn, _speaker_fields(rules), rules) for turn in value]
    texts = [_field(turn, _text_fields(rules), rules) for turn in value]
    if not any(texts):
        return None
    return "\n".join(line for turn in zip(speakers, texts, strict=True) for line in turn if line)


def columns_of_turns(records: Iterable[dict[str, Any]], rules: Rules) -> dict[str, str]:
    """For each list of turns, the column that has most of their words, and the list's name."""
    sizes: dict[str, Counter[str]] = {}
    for record in records:
        for name, turns in _lists_of_turns(record, rules):
            for field in _text_fields(rules):
                size = sum(len(_field(turn, [field], rules) or "") for turn in turns)
                sizes.setdefault(name, Counter())[field] += size
    return {f"{name}.{max(own, key=own.__getitem__)}": name for name, own in sizes.items() if +own}


def with_turns_listed(record: dict[str, Any]) -> dict[str, Any]:
    """ChatGPT exports a chat as a tree of messages by their ids. This makes a list of turns of it.

    Each branch, as an edited question makes one, follows the one before.
    """
    nodes = record.get("mapping")
    if not isinstance(nodes, dict) or not nodes:
        return record
    if not all(isinstance(node, dict) and "children" in node for node in nodes.values()):
        return record
    roots = [key for key, node in nodes.items() if str(node.get("parent")) not in nodes]
    pending, waiting, turns = [*roots, *nodes][::-1], dict(nodes), []
    while pending:
        if node := waiting.pop(str(pending.pop()), None):
            pending += node["children"][::-1] if isinstance(node["children"], list) else []
            if turn := _turn_of(node.get("message")):
                turns.append(turn)
    return record | {"mapping": turns}


def _turn_of(message: object) -> Turn | None:
    if not isinstance(message, dict) or not isinstance(content := message.get("content"), dict):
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
    values = (turn.get(name) for name in names)
    texts = (v if isinstance(v, str) else _joined_parts(v, rules) for v in values)
    return next(filter(None, texts), None)


def _joined_parts(parts: object, rules: Rules) -> str | None:
    """Spans of one sentence, as Telegram has them, or blocks of text among pictures."""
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
    return ("\n" if are_blocks else "").join(text for text in texts if isinstance(text, str))
