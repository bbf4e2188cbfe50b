"""Results on standard output. Whatever a cell holds, it is shown as text."""

import csv
import json
import re
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len

from zoo.formatting import escape_controls, markdown, spreadsheet_cell

if TYPE_CHECKING:
    from zoo.comparison.ranking import Contender

Table = Sequence[Sequence[Any]]  # the first row is the header
_FIGURE = re.compile(r"[-+]?[\d,.]+(e[-+]\d+)?( ?(\*|%|s|min|h|MB|bytes))?†?|")


def say(text: str = "") -> None:
    print(escape_controls(text, keep="\n\t"))


def warn(text: str) -> None:
    print(escape_controls(text), file=sys.stderr)


def print_json(value: object) -> None:
    print(json.dumps(value), flush=True)


def print_table(table: Table, style: str = "table") -> None:
    """Never wrapped or cut to the terminal's width, so that it can be piped."""
    if style == "csv":
        rows = ([spreadsheet_cell(c) if isinstance(c, str) else c for c in row] for row in table)
        csv.writer(sys.stdout, lineterminator="\n").writerows(rows)
        return
    escape = markdown if style == "markdown" else escape_controls
    cells = [[escape(str(cell)) for cell in row] for row in table]
    if style == "markdown":
        for row in (cells[0], ["---"] * len(cells[0]), *cells[1:]):
            print(f"| {' | '.join(row)} |")
        return
    columns = []
    for column in zip(*cells, strict=True):
        width, is_figures = max(map(cell_len, column)), all(map(_FIGURE.fullmatch, column[1:]))
        gaps = (" " * (width - cell_len(cell)) for cell in column)
        columns.append([g + c if is_figures else c + g for c, g in zip(column, gaps, strict=True)])
    for line in zip(*columns, strict=True):
        print("  ".join(line).rstrip())


def leaderboard(found: Sequence["Contender"]) -> list[list[str]]:
    """One row a contender. A column that would be empty is left out."""
    groups = _group_cells([contender.mean for contender in found])
    cells = [_cells(contender, group) for contender, group in zip(found, groups, strict=True)]
    names = [name for name in cells[0] if any(row[name] for row in cells)]
    return [names, *([row[name] for name in names] for row in cells)]


def _group_cells(summaries: Sequence[dict[str, Any]]) -> list[dict[str, str]]:
    """Letters that say whose scores compare. They are empty, and not shown, where all do."""
    from zoo.comparison.comparability import letters

    groups = [summary["group"] for summary in summaries]
    tests = [summary["test_group"] for summary in summaries]
    valid_letters, test_letters = letters(filter(None, groups)), letters(filter(None, tests))
    is_mixed = len(summaries) > 1 and (len(valid_letters) > 1 or None in groups)
    tested = {(group, test) for group, test in zip(groups, tests, strict=True) if test}
    are_tests_mixed = len(tested) > len(dict(tested))
    return [
        {
            "valid": valid_letters.get(group, "-") * is_mixed,
            "test": test_letters.get(test, "") * are_tests_mixed,
        }
        for group, test in zip(groups, tests, strict=True)
    ]


def _cells(contender: "Contender", groups: dict[str, str]) -> dict[str, str]:
    from zoo.comparison.ranking import cost_cells, rank_text, status_text

    metrics = contender.mean["metrics"]
    cells = {"run": contender.label, "experiment": contender.mean["experiment"]}
    for split, heading in (("valid", "group"), ("test", "test group")):
        cells[heading] = groups[split]
        mark = "*" if f"{split}/bpb_lossy" in metrics else ""
        bpb = metrics.get(f"{split}/bpb_lossy" if mark else f"{split}/bpb")
        perplexity = metrics.get(f"{split}/perplexity")
        cells[f"{split} bpb"] = "" if bpb is None else f"{bpb:.4f}{mark}{contender.mark}"
        cells.setdefault("spread", "" if contender.spread is None else f"{contender.spread:.4f}")
        cells[f"{split} ppl"] = "" if perplexity is None else perplexity_text(perplexity) + mark
    speed = metrics.get("train/tokens_per_second")
    return cells | {
        "rank": rank_text(contender) * contender.has_rivals,
        **cost_cells(contender),
        "tokens/s": f"{speed:,.0f}" if speed else "",
        "status": status_text(contender),
        "runs": ", ".join(run.name for run in contender.runs) * (len(contender.runs) > 1),
    }


def perplexity_text(value: float) -> str:
    return f"{value:,.2f}" if value < 1e7 else f"{value:.2e}"
