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
Rank = tuple[int, int]  # of a delimiter: one of the grades below, and a count that breaks ties

_NAMES_THE_COLUMN = 2
_TABLE = 1
_NO_TABLE = 0
_TABLE_BY_CHANCE = -1


def table(selection: Selection, lines: Lines, delimiters: str) -> Iterator[InputRow]:
    """Yield a table's records, finding its delimiter and its header under any title.

    The delimiter is one of `delimiters`, of which the first is the usual one.
    """
    usual_delimiter = delimiters[0]
    previous_limit = csv.field_size_limit(MAX_RECORD_CHARACTERS)
    try:
        # Spreadsheets quote TSV fields; most programs do not, and leave lone quotes in them.
        quoted = usual_delimiter != "\t" or _is_quoted_tsv(lines, selection.rules)
        if not quoted:
            selection.remarks.append("its double quotes are read as text, and enclose no fields")
        head = list(itertools.islice(lines(), SAMPLE_ROWS))
        delimiter, rows = _find_start(head, selection, delimiters, quoted)
        start = 1 if selection.header is False or not rows else rows[0][0]
        if rows and selection.header is None and selection.rules.detects_headers:
            if with_header := _from_header(selection, rows):
                rows = with_header
                start = rows[0][0]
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
        has_header = selection.header is not False
        _, first_row = rows[0]
        sample = [row for _, row in rows[1:] if plain_cells(row) != repeats]
        names = _choose_columns(selection, [first_row, *sample])
        indices = [names.index(name) for name in selection.columns]
        titles = _titles(names, first_row) if has_header else names
        if delimiter != usual_delimiter:
            selection.remarks.append(f"its fields are separated by {delimiter!r}")
        if any(line.strip(f'"{delimiter} \r\n') for line in head[: start - 1]):
            first = "the header" if has_header else "the first record"
            selection.remarks.append(f"line {start} is {first}; what stands above is left out")
        taken: list[str] = []  # the lines since the last record
        body = itertools.islice(lines(), start - 1, None)
        reader = _reader(_recorded(body, taken), delimiter, quoted, strict=True)
        header = "".join(head[start - 1 :][: _line_count(first_row)]) if has_header else ""
        records = _records(selection, reader, start, first_row, max(indices), repeats)
        for row, lines_taken in records:
            text = "\n".join([row[i] for i in indices if i < len(row) and row[i]])
            if selection.keeps_source or selection.beside:
                cells = row + [""] * len(names)  # a row may be short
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


def _recorded(lines: Iterable[str], taken: list[str]) -> Iterator[str]:
    """Yield the lines, and append each to `taken` as it goes."""
    for line in lines:
        taken.append(line)
        yield line


def _line_count(row: list[str]) -> int:
    return 1 + len(re.findall(r"\r\n?|\n", "".join(row)))


def _from_header(selection: Selection, rows: Rows) -> Rows | None:
    """Return the rows from the header on, or None if the first row is a record."""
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
    may_be_a_title = len(first) == 1 and not is_usual_name(first[0])
    lower = _name_under_a_title(rows) if may_be_a_title else None
    if lower:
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
    """Drop the title of a table with no header. A title has one field, and records have more."""
    for i, (_, row) in enumerate(rows[:TITLE_ROWS]):
        if len(row) > 1:
            is_table = 2 * sum(len(other) == len(row) for _, other in rows) > len(rows)
            return rows[i:] if is_table else rows
        if is_sentence(row[0]):
            break
    return rows


def _repeats_of_header(selection: Selection, rows: Rows) -> list[str] | None:
    """Return the cells by which a repeated header is known, or None if no row is skipped.

    In a list of words none is, since the header's word may well be in the list.
    """
    (_, first), *rest = rows
    is_word_list = len(first) == 1 and median_words([row[0] for _, row in rest]) <= 1
    if selection.header is False or is_word_list or not selection.rules.detects_headers:
        return None
    return plain_cells(first)


def _titles(names: list[str], header: list[str]) -> list[str]:
    """Return the columns' names for output. The first column that has no name gets ""."""
    unnamed = next((i for i, cell in enumerate(header) if not cell.strip()), None)
    return ["" if i == unnamed else name for i, name in enumerate(names)]


def _choose_columns(selection: Selection, rows: list[list[str]]) -> list[str]:
    """Have the selection choose the text's columns, and return the names of all the columns."""
    has_header = selection.header is not False
    header = [cell.strip() if has_header else "" for cell in rows[0]]
    body = rows[1:] if has_header else rows
    values = [[row[i] for row in body if i < len(row)] for i in range(len(header))]
    names = [_column_name(header, i) for i in range(len(header))]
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


def _column_name(header: list[str], index: int) -> str:
    """Return a column's name. One whose name is missing or taken goes by its number."""
    name = header[index]
    if name and name not in header[:index]:
        return name
    number = str(index + 1)
    # Another column may have that number for its name.
    return f"{number} " if number in header else number


def _records(
    selection: Selection,
    reader: "Reader",
    start: int,
    first: list[str],
    last_needed: int,
    repeats: list[str] | None,
) -> Iterator[tuple[list[str], int]]:
    """Yield the rows under the header, which must fit it.

    Each comes with the number of lines that it takes in the file, or with 0 if it is empty.
    """
    has_header = selection.header is not False
    width = len(first)
    filled = max(i for i, cell in enumerate(first, 1) if cell.strip()) if has_header else width
    is_lenient = not selection.rules.checks_table_shape
    oddities: set[str] = set()
    number = start  # the line on which the next row begins
    short = 0  # how many fields the row before had, if they were too few
    empty = 0  # empty rows, which wait to see whether any record follows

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
                    number = start + reader.line_num
                    short = 0
                    continue
                if sorted(plain_cells(row)) == sorted(repeats):
                    raise UserError(
                        f"{selection.path}, line {number}: the header again, with its columns in "
                        "another order; give the files that were joined one by one"
                    )
            is_misfit = any(map(str.strip, row[width:]))
            is_empty = not any(map(str.strip, row))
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
    """Return the likeliest delimiter, and the filled rows from the header on."""
    candidates = []
    for delimiter in delimiters:
        every = _numbered_rows(_reader(head, delimiter, quoted, strict=False))
        rows = [(line, row) for line, row in every if _filled(row)]
        if not rows and selection.header is False:
            rows = [(line, row) for line, row in every if row]
        if not rows:
            return delimiter, []
        rank, first = _rank_delimiter(rows, selection, delimiter, usual_delimiter=delimiters[0])
        candidates.append((rank, delimiter, rows[first:]))
    _, delimiter, rows = max(candidates, key=lambda candidate: candidate[0])
    return delimiter, rows


def _numbered_rows(reader: "Reader") -> Rows:
    rows = []
    line = 1
    for row in reader:
        rows.append((line, row))
        line = reader.line_num + 1
    return rows


def _rank_delimiter(
    rows: Rows, selection: Selection, delimiter: str, usual_delimiter: str
) -> tuple[Rank, int]:
    """Return the rank of the delimiter that gave these rows, and the index of the first row.

    That is the table's own first row, under any title.
    """
    width, count = Counter(len(row) for _, row in rows).most_common(1)[0]
    is_table = width > 1 and 2 * count > len(rows)
    is_usual = delimiter == usual_delimiter
    if selection.header is False:
        # Another delimiter than the usual one may be no more than the sentences' punctuation.
        is_sure = count == len(rows) and (count > 2 or bool(set(selection.wanted) - {"1"}))
        if is_table and (is_usual or (usual_delimiter == "," and is_sure)):
            return (_TABLE, count), 0
        return (_NO_TABLE, 0), 0

    is_lenient = not selection.rules.checks_table_shape
    name = next((name for name in selection.wanted if is_lenient or not name.isdigit()), "text")
    named = [i for i, (_, row) in enumerate(rows) if any(same_name(cell, name) for cell in row)]
    # Lower down, the name may be a value, as in a column of message types.
    if named and (named[0] == 0 or _is_under_a_title(rows, named, selection.rules)):
        _, header = rows[named[0]]
        return (_NAMES_THE_COLUMN, len(header)), named[0]
    if not is_table:
        return (_NO_TABLE, 0), 0

    first = _first_full_row(rows, width, is_lenient)
    # Under a header of one column, the sentences may all hold a semicolon.
    if first > 0 and not is_usual and not is_lenient and any(map(is_sentence, rows[first][1])):
        return (_TABLE_BY_CHANCE, count), first
    return (_TABLE, count), first


def _first_full_row(rows: Rows, width: int, is_lenient: bool) -> int:
    """Return the index of the first row that is no title, or 0 if none is near the top."""
    for i, (_, row) in enumerate(rows[:TITLE_ROWS]):
        if len(row) != width:
            continue
        # A title fills a row's first cell alone; a header may leave that one empty.
        needed = 2 if is_lenient or row[0].strip() else 1
        if _filled(row) >= needed:
            return i
    return 0


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _is_under_a_title(rows: Rows, named: list[int], rules: Rules) -> bool:
    """Whether the first of the rows that hold the column's name is a header."""
    line, cells = rows[named[0]]
    above = [row for _, row in rows[: named[0]]]
    if named[0] >= TITLE_ROWS or any(len(c) >= LONGEST_NAME or NUMBER.fullmatch(c) for c in cells):
        return False
    if not rules.detects_headers:
        return len(named) == 1
    if any(plain_cells(rows[i][1]) != plain_cells(cells) for i in named):
        return False
    below = [row for _, row in rows[named[0] + 1 :]]
    if len(cells) > 1:
        full = [row for row in above if _filled(row) >= max(_filled(cells), 2)]
        return not any(headers.first_row_is(row, below) == "record" for row in full)
    # A list of words may hold that very word.
    words = median_words([row[0] for row in below])
    is_set_apart = line > named[0] + 1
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
