"""The copies of a held-out text in another text: whole documents, whole lines and passages."""

from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from data_prep.files.cleaning import END_BYTE
from data_prep.segments import file_chunks
from data_prep.splitting.earlier import spans
from data_prep.splitting.earlier.matches import FORMULA_COUNT, MARGIN, HeldLetters
from data_prep.splitting.earlier.passages import copied_passages
from data_prep.splitting.letters import Units, units

_LINE_ENDS = b"\n" + END_BYTE
# Letters, from which a line is a copy: where each line is an item, and in any other text.
_SHORTEST_ITEM, _SHORTEST_LINE = 12, 48
_MOST_FORMULAS = 0.25  # of the lines; beyond that, they are the text and not its formulas


@dataclass(frozen=True)
class Copies:
    spans: np.ndarray  # of bytes in the text that was searched
    held_share: float  # about how much of the held-out text has a copy there


def find_copies(text: Path, held: Path) -> Copies:
    documents, lines = _all_units(held, END_BYTE), _all_units(held, _LINE_ENDS)
    # With one document a line, or one stream, there is only one kind of unit to look at.
    kinds = [marks for marks in (END_BYTE, _LINE_ENDS) if _has(text, marks[:1])]
    is_telling = _are_telling(lines) if _has(held, b"\n") else np.zeros(len(lines.keys), bool)
    keys = np.union1d(documents.keys, lines.keys[is_telling])
    is_seen, found = np.zeros(len(keys), bool), []
    for marks in kinds if len(keys) else ():
        for some in units(text, marks):
            entries = np.searchsorted(keys, some.keys) % len(keys)
            is_copy = keys[entries] == some.keys
            is_seen[entries[is_copy]] = True
            ends = some.ends - (marks == _LINE_ENDS)  # `widened` decides on a line's end
            found.append(np.stack([some.starts, ends])[:, is_copy & (ends > some.starts)])
    letters, held_spans = HeldLetters(held), [spans.united([])]
    for ours, theirs in copied_passages(text, letters):
        found.append(ours)
        held_spans = [spans.united([*held_spans, theirs])]
    for some in (documents, lines):
        # An end mark is a letter too, and each unit's letters follow those of the one before.
        ends = (
            MARGIN + np.cumsum(some.letters) + np.searchsorted(documents.ends, some.starts, "right")
        )
        is_copied = np.isin(some.keys, keys[is_seen])
        held_spans.append(np.stack([ends - some.letters, ends])[:, is_copied])
    copied = spans.united(found)
    for marks in (_LINE_ENDS, END_BYTE):
        copied = spans.widened(copied, text, marks)
    count = len(letters.codes) - len(letters.document_ends)
    return Copies(copied, min(spans.total(spans.united(held_spans)) / max(count, 1), 1))


def _are_telling(lines: Units) -> np.ndarray:
    """Return a mask of the lines whose second appearance would be a copy.

    Code, verse and prose repeat their short lines by nature, and code its indented ones.
    """
    is_plain = (lines.letters > 0) & ~lines.is_indented
    _, kind, counts = np.unique(lines.keys, return_inverse=True, return_counts=True)
    is_formula = counts[kind] >= FORMULA_COUNT
    if is_plain.mean() < 0.95:
        return is_plain & ~is_formula & (lines.letters >= _SHORTEST_LINE)
    return (lines.letters >= _SHORTEST_ITEM) & (~is_formula | (is_formula.mean() > _MOST_FORMULAS))


def _all_units(path: Path, marks: bytes) -> Units:
    parts = list(units(path, marks))
    return Units(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(Units)))


def _has(path: Path, mark: bytes) -> bool:
    return any(mark in chunk for chunk in file_chunks(path))
