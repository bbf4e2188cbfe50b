"""Showing things: users' text stays text in a terminal, a spreadsheet or Markdown."""

import json
import re
from collections.abc import Mapping

LOSSY_NOTE = "A score with * leaves out the spelling of unknown words, or their case."
# Controls, line separators, the marks that reorder or hide text, and lone surrogates.
_UNSEEN = re.compile(
    "[\x00-\x1f\x7f-\x9f\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069\ufeff\ud800-\udfff]"
)
_FORMULA = re.compile(r"\s*[=+@-].*\w", re.DOTALL)
_NUMBER = re.compile(r"\s*[-+](\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?%?\s*")


def escape_controls(text: str, keep: str = "") -> str:
    """Control characters, but for those in `keep`, spelled out as \\n or \\x1b."""
    return _UNSEEN.sub(lambda m: m[0] if m[0] in keep else ascii(m[0])[1:-1], text)


def token_label(token: str) -> str:
    """One token with no white space in it, so that ' a' and 'a' can be told apart."""
    return re.sub(
        r"\s", lambda m: "␣" if m[0] == " " else ascii(m[0])[1:-1], escape_controls(token)
    )


def is_formula(text: str) -> bool:
    """Whether a spreadsheet would run it."""
    return bool(_FORMULA.match(text)) and not _NUMBER.fullmatch(text)


def spreadsheet_cell(text: str) -> str:
    """An apostrophe keeps a cell from being run as a formula."""
    return "'" * is_formula(text) + escape_controls(text.replace("\r\n", "\n"), keep="\n\t")


def markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", escape_controls(text))


def setting_text(value: object, between: str = ", ") -> str:
    if isinstance(value, list):
        return between.join(map(str, value))
    return value if isinstance(value, str) else json.dumps(value)


def duration(seconds: float) -> str:
    if seconds < 9.95:
        return f"{seconds:.1f} s"
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"


def perplexity_text(value: float) -> str:
    return f"{value:,.2f}" if value < 1e7 else f"{value:.2e}"


def score_line(figures: Mapping[str, float], prefix: str = "") -> str:
    line = f"perplexity {perplexity_text(figures[f'{prefix}perplexity'])}, "
    if f"{prefix}bpb" in figures:
        return f"{line}{figures[f'{prefix}bpb']:.4f} bits per byte"
    lossy, rate = figures[f"{prefix}bpb_lossy"], figures[f"{prefix}unknown_rate"]
    cause = f"{rate:.2%} of the tokens are unknown" if rate else "the text is folded"
    return f"{line}{lossy:.4f} bits per byte (lossy: {cause})"


def counted(number: int, noun: str) -> str:
    """Such as "1 core" or "2 cores"."""
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"
