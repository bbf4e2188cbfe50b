"""One sheet of a workbook, as the lines of a CSV file."""

import contextlib
import csv
import datetime
import io
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from data_prep.errors import UserError, listed
from data_prep.files.documents.packages import package
from data_prep.files.documents.readers import parsing
from data_prep.tables.columns import NUMBER, SAMPLE_ROWS, Selection, same_name
from data_prep.tables.headers import TITLE_ROWS


def sheet_lines(selection: Selection) -> list[str]:
    with parsing(selection.path, "xlsx"):
        book = _opened(selection)
        with contextlib.closing(book):
            visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            starts = {s.title: list(itertools.islice(_rows(s), SAMPLE_ROWS)) for s in visible}
            name = _choose_sheet(starts, selection)
            rows = list(_rows(book[name]))
    others = [repr(other) for other, start in starts.items() if other != name and any(start)]
    but = f", and not {listed(others)}" if others else ""
    selection.remarks.append(f"reading the sheet {name!r}{but}")
    if selection.rules.reads_every_word:
        rows = [_whole_characters(row, selection, number) for number, row in enumerate(rows, 1)]
    return _as_csv(rows)


def _opened(selection: Selection) -> Any:
    from openpyxl.cell.text import Text
    from openpyxl.reader.excel import ExcelReader
    from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
    from openpyxl.xml.functions import iterparse

    class Reader(ExcelReader):
        def read_strings(self) -> None:
            """Read the strings as stored. openpyxl undoes one escape, which may reveal another."""
            if (part := self.package.find(SHARED_STRINGS)) is not None:
                for _, node in iterparse(self.archive.open(part.PartName[1:])):
                    if node.tag == f"{{{SHEET_MAIN_NS}}}si":
                        self.shared_strings.append(Text.from_tree(node).content)
                        node.clear()

    kind = Reader if selection.rules.reads_every_word else ExcelReader
    reader = kind(package(selection.path), read_only=True, data_only=True)
    reader.read()
    return reader.wb


def _whole_characters(row: list[str], selection: Selection, number: int) -> list[str]:
    """Join the halves of each emoji. An escape holds 16 bits, so an emoji comes as two."""
    try:
        return [cell.encode("utf-16", "surrogatepass").decode("utf-16") for cell in row]
    except UnicodeError:
        raise UserError(
            f"{selection.path}, row {number}: half of a surrogate pair is not text; mend it"
        ) from None


def _choose_sheet(starts: dict[str, list[list[str]]], selection: Selection) -> str:
    """Choose the first sheet that has the text's column, or else the one with the most text."""
    wanted = [*selection.wanted, *selection.preferred, "text"]
    for column, (name, rows) in itertools.product(wanted, starts.items()):
        cells = itertools.chain(*rows[:TITLE_ROWS])
        if not column.isdigit() and any(same_name(cell, column) for cell in cells):
            return name
    return max(starts, key=lambda name: _characters(itertools.chain(*starts[name])))


def _characters(cells: Iterable[str]) -> int:
    return sum(1 if NUMBER.fullmatch(cell[:100]) else len(cell) for cell in cells)


def _rows(sheet: Any) -> Iterator[list[str]]:
    """Yield a sheet's rows, each without the empty cells at its end."""
    from openpyxl.utils.escape import unescape

    sheet.reset_dimensions()  # some programs state a size that is too small
    for values in sheet.iter_rows(values_only=True):
        row = [unescape(value) if isinstance(value, str) else _shown(value) for value in values]
        while row and not row[-1]:
            row.pop()
        yield row


def _shown(value: object) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    if isinstance(value, bool):
        return str(value).upper()
    return "" if value is None else str(value)


def _as_csv(rows: list[list[str]]) -> list[str]:
    """Return CSV lines, without the empty columns left of the table or the empty rows under it."""
    while rows and not rows[-1]:
        rows.pop()
    left = min((next(i for i, cell in enumerate(row) if cell) for row in rows if row), default=0)
    width = max(map(len, rows), default=0)
    out = io.StringIO(newline="")
    writer = csv.writer(out, lineterminator="\n", quoting=csv.QUOTE_ALL)
    writer.writerows(row[left:] + [""] * (width - max(len(row), left)) for row in rows)
    out.seek(0)
    return out.readlines()
