"""The table of `zoo score --csv`, in long form: each row has its input's columns, then ours."""

import json
import math
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping

from data_prep.errors import listed
from zoo.evaluation import pairs
from zoo.evaluation.entries import ScoredEntry, ScoreOptions
from zoo.evaluation.lines import LineScore
from zoo.terminal.formatting import is_formula

Cells = dict[str, object]


def long_rows(
    scored: Iterable[ScoredEntry], options: ScoreOptions, tell: Callable[[str], None]
) -> Iterator[list[object]]:
    """Yields the header, then a row for each entry and run, or for each of its words or tokens."""
    return joined_rows(_rows(scored, options), tell)


def joined_rows(
    rows: Iterable[tuple[Mapping[str, object], Cells]], tell: Callable[[str], None]
) -> Iterator[list[object]]:
    """Yields a header and then the rows, each made of an input's fields and our cells for it."""
    # These are sets that keep their order.
    input_columns: dict[str, None] = {}
    our_columns: dict[str, None] = {}
    formulas = 0
    # The rows wait on the disk, since the last of them may bring a new column.
    with tempfile.TemporaryFile("w+") as waiting:
        for fields, cells in rows:
            input_columns |= dict.fromkeys(fields)
            our_columns |= dict.fromkeys(cells)
            print(json.dumps([fields, cells], default=str), file=waiting)
        waiting.seek(0)
        names = [_unused_name(name, input_columns) for name in our_columns]
        yield [*input_columns, *names]
        for fields, cells in map(json.loads, waiting):
            values = [*map(fields.get, input_columns), *map(cells.get, our_columns)]
            row = [_as_cell(value) for value in values]
            formulas += sum(isinstance(cell, str) and is_formula(cell) for cell in row)
            yield row
    if renamed := [name for name in names if name not in our_columns]:
        tell(f"Your columns keep their names, so ours are called {listed(renamed, 8)}.")
    if formulas:
        tell(
            f"{formulas:,} cell(s) that a spreadsheet would run as a formula begin with an "
            "apostrophe. --json gives the exact text."
        )


def as_json(value: object) -> str:
    """Returns a record or a cell as JSON, with null for NaN and for infinity."""
    return json.dumps(_finite(value), ensure_ascii=False, default=str)


def _rows(
    scored: Iterable[ScoredEntry], options: ScoreOptions
) -> Iterator[tuple[Mapping[str, object], Cells]]:
    for one in scored:
        for name, lines in one.by_run.items():
            rows = [_pair_cells(*lines)] if len(lines) > 1 else _line_rows(lines[0], options)
            for cells in rows:
                yield one.entry.row.fields, one.position | {"run": name} | cells


def _line_rows(line: LineScore, options: ScoreOptions) -> list[Cells]:
    """Returns our cells for one text: a row for each word or token, or else one in all.

    A text with no word or token still gets an empty row, so that no item goes missing.
    """
    if options.by_word:
        if not line.by_word:
            return [dict.fromkeys(["position", "word", "surprisal", "unknown"])]
        return [vars(word) for word in line.by_word]
    if options.by_token:
        if not line.by_token:
            return [dict.fromkeys(["position", "token", "log_probability"])]
        return [
            {"position": position, "token": token, "log_probability": log_probability}
            for position, (token, log_probability) in enumerate(line.by_token, 1)
        ]
    figures = {"perplexity": line.perplexity, "bpb": line.bpb}
    lost = {"unknown_tokens": line.lost, "lossy": line.is_lossy}
    return [{**line.totals(), **figures, **lost, **line.worst()}]


def _pair_cells(*lines: LineScore) -> Cells:
    good, bad = (line.log_probability for line in lines)
    both = {"log_probability_good": good, "log_probability_bad": bad}
    return {**both, "outcome": pairs.outcome(good, bad)}


def _as_cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).upper()  # which R, pandas and spreadsheets all take as such
    if isinstance(value, float) and math.isnan(value):
        return None
    return as_json(value) if isinstance(value, dict | list) else value


def _finite(value: object) -> object:
    """Returns the value with None in place of each NaN or infinity, however deep it lies."""
    if isinstance(value, Mapping):
        return {key: _finite(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _unused_name(name: str, taken: Mapping[str, None]) -> str:
    while name in taken:
        name = f"zoo_{name}"
    return name
