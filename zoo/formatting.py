"""Showing things: users' text stays text in a terminal, a spreadsheet or Markdown."""

import re

# Controls, line separators, the marks that reorder or hide text, and lone surrogates.
_UNSEEN = re.compile(
    "[\x00-\x1f\x7f-\x9f\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069\ufeff\ud800-\udfff]"
)


def escape_controls(text: str, keep: str = "") -> str:
    """Control characters, but for those in `keep`, spelled out as \\n or \\x1b."""
    return _UNSEEN.sub(lambda m: m[0] if m[0] in keep else ascii(m[0])[1:-1], text)


def token_label(token: str) -> str:
    """One token with no white space in it, so that ' a' and 'a' can be told apart."""
    return re.sub(
        r"\s", lambda m: "␣" if m[0] == " " else ascii(m[0])[1:-1], escape_controls(token)
    )


def spreadsheet_cell(text: str) -> str:
    """An apostrophe keeps a cell from being run as a formula."""
    text = escape_controls(text)
    return "'" + text if len(text) > 1 and text.lstrip().startswith(tuple("=+-@")) else text


def markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", escape_controls(text))


def duration(seconds: float) -> str:
    if seconds < 9.95:
        return f"{seconds:.1f} s"
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"
