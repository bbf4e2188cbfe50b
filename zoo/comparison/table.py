"""The one table, as terminal text, CSV, Markdown, LaTeX, HTML or a data frame.

Values stay typed until then, and whatever a cell holds is shown as text.
"""

import csv
import html
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from rich.cells import cell_len

from zoo.terminal.formatting import escape_controls, markdown, spreadsheet_cell

if TYPE_CHECKING:
    import pandas as pd

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "†": r"\dag{}"}
_LATEX |= {"[": "{[}", "*": "{*}"}  # which would continue the \\ before them


@dataclass(frozen=True)
class Cell:
    """A value for programs, with how people should see it."""

    value: object
    shown: str


def figure(value: float | None, form: str, suffix: str = "") -> Cell | None:
    """Returns a number's cell, shown in the format `form`, or None if there is no number."""
    return None if value is None else Cell(value, format(value, form) + suffix)


@dataclass(frozen=True)
class Table:
    """A header and rows. Each cell is a `Cell`, a plain value, or None if it is empty."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]

    @classmethod
    def of_records(cls, records: Sequence[Mapping[str, object]]) -> Self:
        """Makes a table with a row for each record. A column that would be empty is left out."""
        names = dict.fromkeys(name for record in records for name in record)
        header = [name for name in names if any(_shown(record.get(name)) for record in records)]
        return cls(header, [[record.get(name) for name in header] for record in records])

    def only(self, names: Iterable[str]) -> "Table":
        """Returns the table with only those of these columns that it has, in this order."""
        kept = [self.header.index(name) for name in names if name in self.header]
        return Table([self.header[i] for i in kept], [[row[i] for i in kept] for row in self.rows])

    def sideways(self) -> "Table":
        header, *rows = zip(self.header, *self.rows, strict=True)
        return Table([*map(_shown, header)], rows)

    def text(self) -> str:
        """Returns aligned columns. They are never wrapped or cut, so that they can be piped."""
        columns = zip(*self._texts(), strict=True)
        padded = []
        for column, is_numeric in zip(columns, self._numeric_columns(), strict=True):
            width = max(map(cell_len, column))
            padded.append([_padded(cell, width, is_numeric) for cell in column])
        return "".join("  ".join(line).rstrip() + "\n" for line in zip(*padded, strict=True))

    def markdown(self) -> str:
        header, *rows = ([markdown(cell) for cell in row] for row in self._texts())
        return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))

    def latex(self) -> str:
        header, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in self._texts())
        sides = "".join("r" if is_numeric else "l" for is_numeric in self._numeric_columns())
        return "\n".join(
            [rf"\begin{{tabular}}{{{sides}}}", header, r"\hline", *rows, "\\end{tabular}\n"]
        )

    def html(self) -> str:
        sides = ["" if is_numeric else ' class="words"' for is_numeric in self._numeric_columns()]
        lines = []
        for number, row in enumerate(self._texts()):
            tag = "th" if number == 0 else "td"
            cells = zip(sides, map(html.escape, row), strict=True)
            lines.append("".join(f"<{tag}{side}><bdi>{cell}</bdi></{tag}>" for side, cell in cells))
        body = "".join(f"<tr>{line}</tr>" for line in lines)
        return f'<div class="wide"><table class="figures">{body}</table></div>'

    def csv(self) -> str:
        return "".join(map(csv_line, [self.header, *self.rows]))

    def frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame([[*map(_value, row)] for row in self.rows], columns=[*self.header])

    def _texts(self) -> list[list[str]]:
        return [[escape_controls(_shown(c)) for c in row] for row in (self.header, *self.rows)]

    def _numeric_columns(self) -> list[bool]:
        """For each column, whether it holds only numbers."""
        return [
            all(_is_number(_value(row[column])) or not _shown(row[column]) for row in self.rows)
            for column in range(len(self.header))
        ]


def csv_line(cells: Iterable[object]) -> str:
    """Returns one line of CSV, with numbers in full and no text that would run as a formula."""
    line = io.StringIO()
    values = (_value(c) if _is_number(_value(c)) else spreadsheet_cell(_shown(c)) for c in cells)
    csv.writer(line, lineterminator="\n").writerow(values)
    return line.getvalue()


def _padded(text: str, width: int, aligns_right: bool) -> str:
    gap = " " * (width - cell_len(text))  # a wide character takes two places
    return gap + text if aligns_right else text + gap


def _value(cell: Any) -> Any:
    return cell.value if isinstance(cell, Cell) else cell


def _shown(cell: object) -> str:
    if isinstance(cell, Cell):
        return cell.shown
    return "" if cell is None else str(cell)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _latex(text: str) -> str:
    return re.sub(
        r"[\\~^<>|†\[*&%$#_{}]", lambda found: _LATEX.get(found[0], "\\" + found[0]), text
    )
