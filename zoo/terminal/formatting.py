"""Formatting numbers, and escaping users' text for a terminal, a spreadsheet or Markdown."""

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
    """Spell out control characters as \\n or \\x1b, except for those in `keep`."""
    return _UNSEEN.sub(lambda match: match[0] if match[0] in keep else _escaped(match[0]), text)


def _escaped(character: str) -> str:
    return ascii(character)[1:-1]  # without the quotes


def token_label(token: str) -> str:
    """Show a token with its white space made visible, so that ' a' and 'a' can be told apart."""
    label = escape_controls(token).replace(" ", "␣")
    return re.sub(r"\s", lambda match: _escaped(match[0]), label)


def is_formula(text: str) -> bool:
    """Whether a spreadsheet would run this text as a formula."""
    return bool(_FORMULA.match(text)) and not _NUMBER.fullmatch(text)


def spreadsheet_cell(text: str) -> str:
    """Make text safe for a cell. A leading apostrophe keeps it from being run as a formula."""
    cell = escape_controls(text.replace("\r\n", "\n"), keep="\n\t")
    return f"'{cell}" if is_formula(text) else cell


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
    if seconds < 6000:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"


def perplexity_text(value: float) -> str:
    return f"{value:,.2f}" if value < 1e7 else f"{value:.2e}"


def score_line(figures: Mapping[str, float], prefix: str = "") -> str:
    line = f"perplexity {perplexity_text(figures[f'{prefix}perplexity'])}, "
    if f"{prefix}bpb" in figures:
        return f"{line}{figures[f'{prefix}bpb']:.4f} bits per byte"
    lossy = figures[f"{prefix}bpb_lossy"]
    rate = figures[f"{prefix}unknown_rate"]
    cause = f"{rate:.2%} of the tokens are unknown" if rate else "the text is folded"
    return f"{line}{lossy:.4f} bits per byte (lossy: {cause})"


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, such as "1 core" or "2 cores"."""
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"
