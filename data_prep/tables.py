"""The text of each record of a CSV or TSV file."""

import csv
import itertools
import re
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from data_prep.columns import (
    LONGEST_NAME,
    NUMBER,
    SAMPLE_ROWS,
    Row,
    Selection,
    holds_text,
    same_name,
)
from data_prep.decoding import MAX_RECORD_CHARACTERS, Lines, too_large
from data_prep.errors import UserError

if TYPE_CHECKING:
    from _csv import Reader

Rows = list[tuple[int, list[str]]]  # each with the number of its first line
_TITLE_ROWS = 10
_NO_HEADER = "if line {} is a record and not a header, add --no-header"


def table(selection: Selection, lines: Lines, usual_delimiter: str) -> Iterator[Row]:
    """Whatever the file's delimiter is, and whatever title stands above its header."""
    previous_limit = csv.field_size_limit(MAX_RECORD_CHARACTERS)
    try:
        # Spreadsheets quote TSV fields; most programs do not, and leave lone quotes in them.
        quoted = usual_delimiter != "\t" or _is_quoted_tsv(lines, selection.version)
        if not quoted:
            selection.remarks.append("its double quotes are read as text, and enclose no fields")
        head = list(itertools.islice(lines(), SAMPLE_ROWS))
        delimiter, rows = _find_start(head, selection, usual_delimiter, quoted)
        if not rows:
            return
        names = _choose(selection, rows)
        indices = [names.index(name) for name in selection.columns]
        if delimiter != usual_delimiter:
            selection.remarks.append(f"its fields are separated by {delimiter!r}")
        start = 1 if selection.header is False else rows[0][0]
        if any(line.strip() for line in head[: start - 1]):
            selection.remarks.append(f"line {start} is the header; what stands above is left out")
        taken: list[str] = []  # the lines since the last record
        body = itertools.islice(lines(), start - 1, None)
        reader = _reader(_noting(body, taken), delimiter, quoted, strict=True)
        header = (
            "" if selection.header is False else "".join(head[start - 1 :][: _lines(rows[0][1])])
        )
        for row, lines_taken in _records(selection, reader, start, rows[0][1], max(indices)):
            text = "\n".join([row[i] for i in indices if i < len(row) and row[i]])
            if selection.whole or selection.beside:
                fields = dict(zip(names, [*row, *[""] * len(names)], strict=False))
                beside = {use: fields[name] for use, name in selection.beside.items()}
                source = "".join(taken[-lines_taken:]) if lines_taken else "\n"
                yield Row(text, beside, fields, source, header)
            else:
                yield Row(text)
            if lines_taken:
                taken.clear()
    except csv.Error:  # in the first lines, which are parsed leniently: only their size can fail
        raise too_large(selection.path, "near its start") from None
    finally:
        csv.field_size_limit(previous_limit)


def _noting(lines: Iterable[str], taken: list[str]) -> Iterator[str]:
    for line in lines:
        taken.append(line)
        yield line


def _lines(row: list[str]) -> int:
    return 1 + len(re.findall(r"\r\n?|\n", "".join(row)))


def _choose(selection: Selection, rows: Rows) -> list[str]:
    """Has the selection choose the text's columns, and returns the names of all."""
    line, first = rows[0]
    has_header = selection.header is not False
    header = [cell.strip() if has_header else "" for cell in first]
    body = [row for _, row in rows[has_header:]]
    values = [[row[i] for row in body if i < len(row)] for i in range(len(header))]
    is_odd = selection.header is None and _reads_like_a_record(header, values)
    # A column whose name is missing or taken goes by its number.
    names = [
        name if name and name not in header[:i] else str(i + 1) + " " * (str(i + 1) in header)
        for i, name in enumerate(header)
    ]
    samples = {
        name: [] if has_header and name != cell else column
        for name, cell, column in zip(names, header, values, strict=True)
    }
    chosen = selection.choose(samples, hint=_NO_HEADER.format(line) if is_odd else "")
    for name in chosen:
        if header.count(name) > 1 and str(names.index(name) + 1) not in selection.wanted:
            raise UserError(
                f"{selection.path} has several columns named {name!r}: rename all but one, or "
                "give --column a number"
            )
    known = [name for name in (*selection.wanted, "text") if not name.isdigit()]
    if selection.header is None and not any(same_name(c, k) for c in chosen for k in known):
        if _filled(header) == 1 and (lower := _header_under_a_title(rows[1:])):
            selection.remarks.append(
                f"warning: if line {lower} is the header, under a title, name it with --column"
            )
        elif is_odd:
            selection.remarks.append(
                "warning: the first row reads like the others, but is left out as the header; "
                + _NO_HEADER.format(line)
            )
    return names


def _reads_like_a_record(header: list[str], values: list[list[str]]) -> bool:
    pairs = [(cell, column) for cell, column in zip(header, values, strict=True) if cell]
    return any(
        cell in column or (_is_sentence(cell) if holds_text(column) else NUMBER.fullmatch(cell))
        for cell, column in pairs
    ) or all(
        holds_text(column) and 2 * len(cell.split()) > _words(column) for cell, column in pairs
    )


def _header_under_a_title(rows: Rows) -> int | None:
    """In a table of one column, the line of a lone word that stands just above sentences."""
    lone = (line for line, row in rows[:3] if row[0].strip().isidentifier())
    return next(lone, None) if _words([row[0] for _, row in rows]) > 3 else None


def _is_sentence(cell: str) -> bool:
    is_closed = len(cell) > 5 and cell.endswith(tuple(".!?。！？"))
    return is_closed or len(cell) > LONGEST_NAME or len(cell.split()) > 3


def _words(column: list[str]) -> float:
    return statistics.median([len(cell.split()) for cell in column if cell] or [0])


def _records(
    selection: Selection, reader: "Reader", start: int, first: list[str], last_needed: int
) -> Iterator[tuple[list[str], int]]:
    """The rows under the header, which must fit it, each with its number of lines unless empty."""
    has_header, width = selection.header is not False, len(first)
    filled = max(i for i, cell in enumerate(first, 1) if cell.strip()) if has_header else width
    is_old, oddities = selection.version == 1, set()
    number, short, empty = start, 0, 0  # `empty` rows wait to see whether any record follows

    def remark_once(oddity: str) -> None:
        if oddity not in oddities:
            oddities.add(oddity)
            selection.remarks.append(f"warning: line {number} {oddity}")

    try:
        if has_header:
            next(reader)
            number = start + reader.line_num
        for row in reader:
            is_misfit, is_empty = any(map(str.strip, row[width:])), not any(map(str.strip, row))
            if len(row) < filled and not (is_old or is_empty):
                # Some programs drop empty cells from a row's end. But a row with no text, or one
                # that the row before would complete, is half of a record that a line break split.
                is_misfit = len(row) <= max(last_needed, 1) or short + len(row) - 1 == filled
                short = len(row)
                remark_once("has too few fields; the missing ones are taken as empty")
            else:
                short = 0
            if is_misfit:
                raise csv.Error(f"{len(row)} field(s) where the first row has {width}")
            if has_header and row == first and width > 1:
                remark_once("repeats the header, and is read as a record")
            if is_old or not is_empty or (width == 1 and row == [""]):
                yield from itertools.repeat(([], 0), empty)
                yield row, start + reader.line_num - number
                empty = 0
            elif width == 1 or len(row) > 1:  # among several columns, a blank line is no record
                empty += 1
            number = start + reader.line_num
        if empty and width > 1:
            selection.remarks.append(f"{empty:,} empty row(s) at the end are left out")
    except csv.Error as error:
        if "field limit" in str(error):
            raise too_large(selection.path, f"line {number}") from None
        raise UserError(
            f"{selection.path}, line {number}: malformed record ({error}); a field that holds a "
            "line break, a quote or the separator must be in double quotes"
        ) from None


def _find_start(
    head: list[str], selection: Selection, usual_delimiter: str, quoted: bool
) -> tuple[str, Rows]:
    """The likeliest delimiter, and the filled rows from the header on."""
    is_old = selection.version == 1
    name = next((name for name in selection.wanted if is_old or not name.isdigit()), "text")
    candidates = []
    for delimiter in dict.fromkeys([usual_delimiter, ",", ";", "\t"]):
        reader = _reader(head, delimiter, quoted, strict=False)
        every, number = [], 1
        for row in reader:
            every.append((number, row))
            number = reader.line_num + 1
        rows = [(line, row) for line, row in every if _filled(row)]
        if selection.header is False:
            rows = rows or [(line, row) for line, row in every if row]
        if not rows:
            return delimiter, []
        width, count = Counter(len(row) for _, row in rows).most_common(1)[0]
        named = [i for i, (_, row) in enumerate(rows) if any(same_name(c, name) for c in row)]
        is_table = width > 1 and 2 * count > len(rows)
        if selection.header is False:
            # Another delimiter than the usual one may be no more than the sentences' punctuation.
            is_sure = count == len(rows) and (count > 2 or bool(set(selection.wanted) - {"1"}))
            is_table &= delimiter == usual_delimiter or (usual_delimiter == "," and is_sure)
            candidates.append(((1, count) if is_table else (0, 0), delimiter, rows))
        # Lower down, the name may be a value, as in a column of message types.
        elif named and (named[0] == 0 or (named[0] < _TITLE_ROWS and _is_header(rows, named))):
            candidates.append(((2, len(rows[named[0]][1])), delimiter, rows[named[0] :]))
        elif is_table:
            # A title fills a row's first cell alone; a header may leave that one empty.
            full = (
                i
                for i, (_, row) in enumerate(rows[:_TITLE_ROWS])
                if len(row) == width and _filled(row) + (not is_old and not row[0].strip()) > 1
            )
            first = next(full, 0)
            # Under a header of one column, the sentences may all hold a semicolon.
            is_unusual = first and delimiter != usual_delimiter and not is_old
            is_chance = is_unusual and any(map(_is_sentence, rows[first][1]))
            candidates.append(((-1 if is_chance else 1, count), delimiter, rows[first:]))
        else:
            candidates.append(((0, 0), delimiter, rows))
    _, delimiter, rows = max(candidates, key=lambda candidate: candidate[0])
    return delimiter, rows


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _is_header(rows: Rows, named: list[int]) -> bool:
    cells = rows[named[0]][1]
    return len(named) == 1 and all(len(c) < LONGEST_NAME and not NUMBER.fullmatch(c) for c in cells)


def _reader(lines: Iterable[str], delimiter: str, quoted: bool, strict: bool) -> "Reader":
    how: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    return csv.reader(lines, delimiter=delimiter, quoting=how, strict=strict, skipinitialspace=True)


def _is_quoted_tsv(lines: Lines, version: int) -> bool:
    def is_even(quoted: bool) -> bool:
        return len({len(row) for row in _reader(lines(), "\t", quoted, strict=True) if row}) == 1

    try:
        rows = _reader(lines(), "\t", quoted=True, strict=True)
        # A field with both a tab and a line break may be two lone quotes and the rows between.
        if any("\t" in cell and "\n" in cell for row in rows for cell in row):
            return version > 1 and is_even(quoted=True) and not is_even(quoted=False)
    except csv.Error:
        return False
    return True
