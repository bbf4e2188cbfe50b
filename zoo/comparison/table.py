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
    return None if value is None else Cell(value, format(value, form) + suffix)


@dataclass(frozen=True)
class Table:
    """A cell is a `Cell` or a plain value. None is an empty one."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]

    @classmethod
    def of_records(cls, records: Sequence[Mapping[str, object]]) -> Self:
        """A column that would be empty is left out."""
        names = dict.fromkeys(name for record in records for name in record)
        header = [name for name in names if any(_shown(record.get(name)) for record in records)]
        return cls(header, [[record.get(name) for name in header] for record in records])

    def only(self, names: Iterable[str]) -> "Table":
        kept = [self.header.index(name) for name in names if name in self.header]
        return Table([self.header[i] for i in kept], [[row[i] for i in kept] for row in self.rows])

    def sideways(self) -> "Table":
        header, *rows = zip(self.header, *self.rows, strict=True)
        return Table([*map(_shown, header)], rows)

    def text(self) -> str:
        """Never wrapped or cut to the terminal's width, so that it can be piped."""
        columns = []
        for column, is_figures in zip(
            zip(*self._texts(), strict=True), self._figures(), strict=True
        ):
            width = max(map(cell_len, column))
            padded = ((cell, " " * (width - cell_len(cell))) for cell in column)
            columns.append([gap + cell if is_figures else cell + gap for cell, gap in padded])
        return "".join("  ".join(line).rstrip() + "\n" for line in zip(*columns, strict=True))

    def markdown(self) -> str:
        header, *rows = ([markdown(cell) for cell in row] for row in self._texts())
        return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))

    def latex(self) -> str:
        header, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in self._texts())
        sides = "".join("r" if is_figures else "l" for is_figures in self._figures())
        return "\n".join(
            [rf"\begin{{tabular}}{{{sides}}}", header, r"\hline", *rows, "\\end{tabular}\n"]
        )

    def html(self) -> str:
        sides = ["" if is_figures else ' class="words"' for is_figures in self._figures()]
        lines = []
        for number, row in enumerate(self._texts()):
            tag, cells = "td" if number else "th", zip(sides, map(html.escape, row), strict=True)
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

    def _figures(self) -> list[bool]:
        """For each column, whether it holds only numbers."""
        return [
            all(_is_number(_value(row[column])) or not _shown(row[column]) for row in self.rows)
            for column in range(len(self.header))
        ]


def csv_line(cells: Iterable[object]) -> str:
    """Numbers are given in full, and no text is run as a formula."""
    line = io.StringIO()
    values = (_value(c) if _is_number(_value(c)) else spreadsheet_cell(_shown(c)) for c in cells)
    csv.writer(line, lineterminator="\n").writerow(values)
    return line.getvalue()


def _value(cell: Any) -> Any:
    return cell.value if isinstance(cell, Cell) else cell


def _shown(cell: object) -> str:
    return cell.shown if isinstance(cell, Cell) else "" if cell is None else str(cell)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _latex(text: str) -> str:
    return re.sub(
        r"[\\~^<>|†\[*&%$#_{}]", lambda found: _LATEX.get(found[0], "\\" + found[0]), text
    )
