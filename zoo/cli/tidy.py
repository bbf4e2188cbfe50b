"""Scores as one CSV table, in which every row has its input's columns and then ours."""

import csv
import io
import json
import re
import sys
import tempfile
from collections.abc import Iterable, Mapping

from data_prep.errors import listed
from zoo.cli.output import warn
from zoo.formatting import escape_controls

Row = tuple[Mapping[str, object], Mapping[str, object]]  # the input's columns, and ours
_FORMULA = re.compile(r"\s*[=+@-].*\w", re.DOTALL)
_NUMBER = re.compile(r"\s*[-+](\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?%?\s*")


def print_tidy(rows: Iterable[Row]) -> None:
    """The rows wait on the disk, since the last of them may bring a new column."""
    theirs: dict[str, None] = {}
    ours: dict[str, None] = {}
    with tempfile.TemporaryFile("w+") as waiting:
        for row in rows:
            theirs |= dict.fromkeys(row[0])
            ours |= dict.fromkeys(row[1])
            print(json.dumps(row, default=str), file=waiting)
        waiting.seek(0)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", newline="")
        names, table = [_free(name, theirs) for name in ours], _Table()
        table.write([*theirs, *names])
        for given, found in map(json.loads, waiting):
            table.write([*map(given.get, theirs), *map(found.get, ours)])
    if renamed := [name for name in names if name not in ours]:
        warn(f"Your columns keep their names, so ours are called {listed(renamed, 8)}.")
    if table.formulas:
        warn(
            f"{table.formulas:,} cell(s) that a spreadsheet would run as a formula begin with an "
            "apostrophe. --json gives the exact text."
        )


def _free(name: str, taken: Mapping[str, None]) -> str:
    return _free(f"zoo_{name}", taken) if name in taken else name


class _Table:
    def __init__(self) -> None:
        self.formulas = 0
        self._writer = csv.writer(sys.stdout, lineterminator="\n")

    def write(self, cells: list[object]) -> None:
        self._writer.writerow(map(self._cell, cells))

    def _cell(self, value: object) -> object:
        if isinstance(value, bool):
            return str(value).upper()  # which R, pandas and spreadsheets all take as such
        if isinstance(value, dict | list):
            value = json.dumps(value, ensure_ascii=False)
        if not isinstance(value, str):
            return value
        is_formula = bool(_FORMULA.match(value)) and not _NUMBER.fullmatch(value)
        self.formulas += is_formula
        return "'" * is_formula + escape_controls(value.replace("\r\n", "\n"), keep="\n\t")
