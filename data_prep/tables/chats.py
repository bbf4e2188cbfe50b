"""The text in the JSON of chats: lists of turns, and messages that are made of parts."""

from collections.abc import Sequence
from typing import Any

MESSAGES = "messages"  # an export's list of them
_SPEAKER_FIELDS = ("role", "from", "speaker", "author")
_TEXT_FIELDS = ("text", "content", "value", "message")


def text_field(messages: Sequence[dict[str, Any]]) -> list[str]:
    """The field in which an export's messages have their words, if it is a usual one."""
    fields = [f for f in _TEXT_FIELDS if any(isinstance(m.get(f), str) for m in messages)]
    return fields[:1]


def text_of(value: object) -> str | None:
    """The words of a list of turns or of a message's parts. None for any other value."""
    if not isinstance(value, list) or not any(isinstance(item, dict) for item in value):
        return None
    if all(isinstance(item, dict) and _field(item, _SPEAKER_FIELDS) for item in value):
        if not any(_field(turn, _TEXT_FIELDS) for turn in value):
            return None
        fields = (
            _field(turn, names) for turn in value for names in (_SPEAKER_FIELDS, _TEXT_FIELDS)
        )
        return "\n".join(filter(None, fields))
    return _joined_parts(value)


def _field(turn: dict[str, Any], names: Sequence[str]) -> str | None:
    values = (turn.get(name) for name in names)
    texts = (v if isinstance(v, str) else _joined_parts(v) for v in values)
    return next(filter(None, texts), None)


def _joined_parts(parts: object) -> str | None:
    """Spans of one sentence, as Telegram has them, or blocks of the type "text" among pictures."""
    if not isinstance(parts, list):
        return None
    if not all(isinstance(p, str) or (isinstance(p, dict) and "type" in p) for p in parts):
        return None
    texts = [part if isinstance(part, str) else part.get("text") for part in parts]
    are_blocks = any(isinstance(part, dict) and part["type"] == "text" for part in parts)
    return ("\n" if are_blocks else "").join(text for text in texts if isinstance(text, str))
