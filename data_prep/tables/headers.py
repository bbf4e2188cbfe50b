"""Whether a table's first row names its columns, or is a record like the others."""

import re
import statistics
from collections import Counter
from collections.abc import Sequence
from typing import Literal

from data_prep.tables.columns import LONGEST_NAME, NUMBER, holds_labels, holds_text

Verdict = Literal["header", "record"]
TITLE_ROWS = 10  # a header is looked for in so many
PADDING = '\ufeff" \t'  # a joined file's header may come with its byte-order mark
_MISSING = {"na", "n/a", "nan", "null", "none", "-", "?", "#n/a", "#ref!", "#value!", "#div/0!"}
_USUAL_NAMES = re.compile(
    r"(abstract|answer|article|author|body|caption|category|city|class|col|column|comment"
    r"|completion|content|context|country|date|description|document|feedback|first|full|headline"
    r"|id|index|input|item|label|last|line|lyric|message|name|note|output|paragraph|passage|phrase"
    r"|post|prompt|query|question|quote|response|review|sentence|source|story|summary|surname"
    r"|target|term|text|time|timestamp|title|token|topic|tweet|user|utterance|value|verse|word)s?"
)
_NAME = re.compile(r"[^\W\d][\w #()/-]*")


def first_row_is(first: Sequence[str], body: Sequence[Sequence[str]]) -> Verdict | None:
    """Compare each cell with the column under it, and return the verdict that they agree on.

    It is None if they disagree or cannot tell.
    """
    cells = [cell.strip() for cell in first]
    columns = [
        [r[i].strip() for r in body if i < len(r) and r[i].strip()] for i in range(len(cells))
    ]
    # pandas leaves its index unnamed, and numbers the columns that have no names.
    if not cells[0] and columns[0][:1] == ["0"]:
        return "header"
    if cells[:2] == ["0", "1"] and holds_text(columns[1]):
        return "header"
    pairs = [(cell, column) for cell, column in zip(cells, columns, strict=True) if cell]
    if any(_begins_the_count(cell, column) for cell, column in pairs[:1]):
        return "record"
    if any(is_usual_name(cell) and column and not holds_text(column) for cell, column in pairs):
        return "header"  # even if the others are whole questions, as in a survey
    votes = {_cell_is(cell, column) for cell, column in pairs} - {None}
    return votes.pop() if len(votes) == 1 else None


def is_usual_name(cell: str) -> bool:
    words = re.findall(r"[^\W\d_][^\W\d_A-Z]*", cell.lower() if cell.isupper() else cell)
    is_name = bool(words and _NAME.fullmatch(cell.strip()))
    return is_name and all(_USUAL_NAMES.fullmatch(word.lower()) for word in words)


def is_sentence(cell: str) -> bool:
    is_closed = len(cell) > 5 and cell.endswith(tuple(".!?。！？"))
    return is_closed or len(cell) > LONGEST_NAME or len(cell.split()) > 3


def median_words(column: Sequence[str]) -> float:
    return statistics.median([len(cell.split()) for cell in column if cell] or [0])


def plain_cells(row: Sequence[str]) -> list[str]:
    """Return a row's cells without padding or case, for comparing it with the header."""
    return [cell.strip(PADDING).casefold() for cell in row]


def _begins_the_count(cell: str, column: list[str]) -> bool:
    return cell in ("0", "1") and column[:2] == [str(int(cell) + step) for step in (1, 2)]


def _cell_is(cell: str, column: list[str]) -> Verdict | None:
    is_number = bool(NUMBER.fullmatch(cell[:100]))
    if cell in column:
        return "record"
    if column and not holds_text(column):
        if is_number:
            return "record"
        return None if cell.casefold() in _MISSING else "header"
    if is_usual_name(cell):
        return "header"
    if column and holds_labels(column) and min(Counter(column).values()) > 1:
        return "header"  # every label comes more than once, and it is none of them
    if is_sentence(cell):
        return "record"
    if not column:
        return None
    if all(re.search(r"\d", text) for text in [cell, *column]) and median_words(column) == 1:
        return "record"  # codes, such as A17
    # Of a row that reads like the others, some other is about as short.
    is_far_shorter = 2 * len(cell) < min(map(len, column)) or (
        2 * len(cell.split()) <= median_words(column)
        and len(cell.split()) < min(len(text.split()) for text in column)
    )
    is_code_name = "_" in cell and cell.isidentifier() and not any("_" in text for text in column)
    if is_code_name or (is_far_shorter and (is_number or _NAME.fullmatch(cell))):
        return "header"
    return None
