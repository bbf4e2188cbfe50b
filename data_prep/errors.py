"""The one error that users are meant to see, and how a message lists things."""

from collections.abc import Iterable


class UserError(Exception):
    """Input that cannot be used. The message is one line: the cause, then the way out."""


def listed(things: Iterable[object], most: int = 5) -> str:
    names = list(dict.fromkeys(map(str, things)))
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
