"""The one error that users are meant to see."""


class UserError(Exception):
    """Input that cannot be used. The message is one line: the cause, then the way out."""
