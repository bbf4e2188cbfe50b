"""The text of each record of a CSV or TSV file, or of a sheet in that form."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from data_prep.errors import UserError
from data_prep.files.decoding import MAX_RECORD_CHARACTERS, Lines, too_large
from data_prep.rules import Rules
from data_prep.tables import headers
from data_prep.tables.columns import (
    LONGEST_NAME,
    NUMBER,
    SAMPLE_ROWS,
    InputRow,
    Selection,
    same_name,
    size_of_text,
)
from data_prep.tables.headers import (
    TITLE_ROWS,
    is_sentence,
    is_usual_name,
    median_words,
    plain_cells,
)

if TYPE_CHECKING:
    from _csv import Reader

Rows = list[tuple[int, list[str]]]  # each with the number of its first line


def table(selection: Selection, lines: Lines, delimiters: str) -> Iterator[InputRow]:
    """With any of `delimiters`, of which the first is the usual one, and under any title."""
    previous_limit, usual_delimiter = csv.field_size_limit(MAX_RECORD_CHARACTERS), delimiters[0]
    try:
        # Spreadsheets quote TSV fields; most programs do not, and leave lone quotes in them.
        quoted = usual_delimiter != "\t" or _is_quoted_tsv(lines, selection.rules)
        if not quoted:
            selection.remarks.append("its double quotes are read as text, and enclose no fields")
        head = list(itertools.islice(lines(), SAMPLE_ROWS))
        delimiter, rows = _find_start(head, selection, delimiters, quoted)
        start = 1 if selection.header is False or not rows else rows[0][0]
        if rows and selection.header is None and selection.rules.judges_headers:
            if with_header := _from_header(selection, rows):
                rows, start = with_header, with_header[0][0]
            else:
                selection.header = False
                delimiter, rows = _find_start(head, selection, delimiters, quoted)
                rows = _without_title(rows)
                start = rows[0][0]
                selection.remarks.append(
                    f"line {start} reads like the others, so it is a record and there is no header"
                )
        if not rows:
            return
        repeats = _repeats_of_header(selection, rows)
        names = _choose(
            selection, [rows[0], *(r for r in rows[1:] if plain_cells(r[1]) != repeats)]
        )
        indices = [names.index(name) for name in selection.columns]
        titles = _titles(names, rows[0][1]) if selection.header is not False else names
        if delimiter != usual_delimiter:
            selection.remarks.append(f"its fields are separated by {delimiter!r}")
        if any(line.strip(f'"{delimiter} \r\n') for line in head[: start - 1]):
            first = "the first record" if selection.header is False else "the header"
            selection.remarks.append(f"line {start} is {first}; what stands above is left out")
        taken: list[str] = []  # the lines since the last record
        body = itertools.islice(lines(), start - 1, None)
        reader = _reader(_noting(body, taken), delimiter, quoted, strict=True)
        header = (
            "" if selection.header is False else "".join(head[start - 1 :][: _lines(rows[0][1])])
        )
        records = _records(selection, reader, start, rows[0][1], max(indices), repeats)
        for row, lines_taken in records:
            text = "\n".join([row[i] for i in indices if i < len(row) and row[i]])
            if selection.whole or selection.beside:
                cells = [*row, *[""] * len(names)]
                fields = dict(zip(titles, cells, strict=False))
                beside = {use: cells[names.index(name)] for use, name in selection.beside.items()}
                source = "".join(taken[-lines_taken:]) if lines_taken else "\n"
                yield InputRow(text, beside, fields, source, header)
            else:
                yield InputRow(text)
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


def _from_header(selection: Selection, rows: Rows) -> Rows | None:
    """The rows from the header on, or None if the first is a record."""
    (line, first), *rest = rows
    body = [row for _, row in rest if plain_cells(row) != plain_cells(first)]
    asked = [name for name in (*selection.wanted, *selection.beside.values()) if not name.isdigit()]
    expected = [name for name in (*selection.preferred, "text") if not name.isdigit()]
    cells = [*first]
    for i, cell in enumerate(first):
        if any(same_name(cell, name) for name in asked):
            return rows
        if any(same_name(cell, name) for name in expected):
            if not any(cell in row[i : i + 1] for row in body):
                return rows
            cells[i] = ""  # among the kinds of a message, "text" is a value: the others must tell
    verdict = headers.first_row_is(cells, body)
    if len(first) == 1 and not is_usual_name(first[0]) and (lower := _name_under_a_title(rows)):
        if not any(is_sentence(row[0]) for _, row in rows[:lower]):
            return rows[lower:]
        raise UserError(
            f"{selection.path}: line {rows[lower][0]} may be a header under a title, or a record: "
            "name it with --column, or add --no-header"
        )
    if verdict is None:
        raise UserError(
            f"{selection.path}: line {line} may be a header or a record, as it reads much like "
            "the others: add --header or --no-header"
        )
    return rows if verdict == "header" else None


def _name_under_a_title(rows: Rows) -> int | None:
    """In a table of one column, the place of a usual name that stands just above sentences."""
    place = next((i for i, (_, row) in enumerate(rows[:4]) if is_usual_name(row[0])), 0)
    return place if median_words([row[0] for _, row in rows[place + 1 :]]) > 3 else None


def _without_title(rows: Rows) -> Rows:
    """Of a table with no header. A title has one field where the records have more."""
    for i, (_, row) in enumerate(rows[:TITLE_ROWS]):
        if len(row) > 1:
            is_table = 2 * sum(len(other) == len(row) for _, other in rows) > len(rows)
            return rows[i:] if is_table else rows
        if is_sentence(row[0]):
            break
    return rows


def _repeats_of_header(selection: Selection, rows: Rows) -> list[str] | None:
    """The cells of the rows to skip. In a list of words, the header's may well be one."""
    (_, first), *rest = rows
    is_word_list = len(first) == 1 and median_words([row[0] for _, row in rest]) <= 1
    if selection.header is False or is_word_list or not selection.rules.judges_headers:
        return None
    return plain_cells(first)


def _titles(names: list[str], header: list[str]) -> list[str]:
    """The columns' names for output, where the first that has none is left without."""
    unnamed = next((i for i, cell in enumerate(header) if not cell.strip()), None)
    return ["" if i == unnamed else name for i, name in enumerate(names)]


def _choose(selection: Selection, rows: Rows) -> list[str]:
    """Has the selection choose the text's columns, and returns the names of all."""
    first = rows[0][1]
    has_header = selection.header is not False
    header = [cell.strip() if has_header else "" for cell in first]
    body = [row for _, row in rows[has_header:]]
    values = [[row[i] for row in body if i < len(row)] for i in range(len(header))]
    # A column whose name is missing or taken goes by its number.
    names = [
        name if name and name not in header[:i] else str(i + 1) + " " * (str(i + 1) in header)
        for i, name in enumerate(header)
    ]
    samples = {
        name: [] if has_header and name != cell else column
        for name, cell, column in zip(names, header, values, strict=True)
    }
    sizes = dict(zip(names, map(size_of_text, values), strict=True))
    for name in selection.choose(samples, sizes):
        if header.count(name) > 1 and str(names.index(name) + 1) not in selection.wanted:
            raise UserError(
                f"{selection.path} has several columns named {name!r}: rename all but one, or "
                "give --column a number"
            )
    return names


def _records(
    selection: Selection,
    reader: "Reader",
    start: int,
    first: list[str],
    last_needed: int,
    repeats: list[str] | None,
) -> Iterator[tuple[list[str], int]]:
    """The rows under the header, which must fit it, each with its number of lines unless empty."""
    has_header, width = selection.header is not False, len(first)
    filled = max(i for i, cell in enumerate(first, 1) if cell.strip()) if has_header else width
    is_lenient, oddities = not selection.rules.checks_table_shape, set()
    number, short, empty = start, 0, 0  # `empty` rows wait to see whether any record follows

    def remark_once(oddity: str) -> None:
        if oddity not in oddities:
            oddities.add(oddity)
            selection.remarks.append(f"line {number} {oddity}")

    try:
        if has_header:
            next(reader)
            number = start + reader.line_num
        for row in reader:
            # The first cell alone clears nearly every row, and at little cost.
            if repeats and row and row[0].strip(headers.PADDING).casefold() in repeats:
                if plain_cells(row) == repeats:
                    remark_once("repeats the header: every such line is skipped")
                    number, short = start + reader.line_num, 0
                    continue
                if sorted(plain_cells(row)) == sorted(repeats):
                    raise UserError(
                        f"{selection.path}, line {number}: the header again, with its columns in "
                        "another order; give the files that were joined one by one"
                    )
            is_misfit, is_empty = any(map(str.strip, row[width:])), not any(map(str.strip, row))
            if len(row) < filled and not (is_lenient or is_empty):
                # Some programs drop empty cells from a row's end. But a row with no text, or one
                # that the row before would complete, is half of a record that a line break split.
                is_misfit = len(row) <= max(last_needed, 1) or short + len(row) - 1 == filled
                short = len(row)
                remark_once("has too few fields; the missing ones are taken as empty")
            else:
                short = 0
            if is_misfit:
                raise csv.Error(f"{len(row)} field(s) where the first row has {width}")
            if is_lenient or not is_empty or (width == 1 and row == [""]):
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
    head: list[str], selection: Selection, delimiters: str, quoted: bool
) -> tuple[str, Rows]:
    """The likeliest delimiter, and the filled rows from the header on."""
    is_lenient, usual_delimiter = not selection.rules.checks_table_shape, delimiters[0]
    name = next((name for name in selection.wanted if is_lenient or not name.isdigit()), "text")
    candidates = []
    for delimiter in delimiters:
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
        elif named and (named[0] == 0 or _is_under_a_title(rows, named, selection.rules)):
            candidates.append(((2, len(rows[named[0]][1])), delimiter, rows[named[0] :]))
        elif is_table:
            # A title fills a row's first cell alone; a header may leave that one empty.
            full = (
                i
                for i, (_, row) in enumerate(rows[:TITLE_ROWS])
                if len(row) == width and _filled(row) + (not is_lenient and not row[0].strip()) > 1
            )
            first = next(full, 0)
            # Under a header of one column, the sentences may all hold a semicolon.
            is_unusual = first and delimiter != usual_delimiter and not is_lenient
            is_chance = is_unusual and any(map(is_sentence, rows[first][1]))
            candidates.append(((-1 if is_chance else 1, count), delimiter, rows[first:]))
        else:
            candidates.append(((0, 0), delimiter, rows))
    _, delimiter, rows = max(candidates, key=lambda candidate: candidate[0])
    return delimiter, rows


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _is_under_a_title(rows: Rows, named: list[int], rules: Rules) -> bool:
    """Whether the first of the rows that hold the column's name is a header."""
    (line, cells), above = rows[named[0]], [row for _, row in rows[: named[0]]]
    if named[0] >= TITLE_ROWS or any(len(c) >= LONGEST_NAME or NUMBER.fullmatch(c) for c in cells):
        return False
    if not rules.judges_headers:
        return len(named) == 1
    if any(plain_cells(rows[i][1]) != plain_cells(cells) for i in named):
        return False
    below = [row for _, row in rows[named[0] + 1 :]]
    if len(cells) > 1:
        full = [row for row in above if _filled(row) >= max(_filled(cells), 2)]
        return not any(headers.first_row_is(row, below) == "record" for row in full)
    # A list of words may hold that very word.
    words, is_set_apart = median_words([row[0] for row in below]), line > named[0] + 1
    return is_set_apart or words > 3 or all(len(row[0].split()) > words for row in above)


def _reader(lines: Iterable[str], delimiter: str, quoted: bool, strict: bool) -> "Reader":
    how: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    return csv.reader(lines, delimiter=delimiter, quoting=how, strict=strict, skipinitialspace=True)


def _is_quoted_tsv(lines: Lines, rules: Rules) -> bool:
    def is_even(quoted: bool) -> bool:
        return len({len(row) for row in _reader(lines(), "\t", quoted, strict=True) if row}) == 1

    try:
        rows = _reader(lines(), "\t", quoted=True, strict=True)
        # A field with both a tab and a line break may be two lone quotes and the rows between.
        if any("\t" in cell and "\n" in cell for row in rows for cell in row):
            return rules.checks_table_shape and is_even(quoted=True) and not is_even(quoted=False)
    except csv.Error:
        return False
    return True
