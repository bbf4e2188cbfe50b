"""Scores as one table in long form: each row has its input's columns, and then ours."""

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
    """The header, then a row for each entry and model, or for each of its words or tokens."""
    return joined_rows(_rows(scored, options), tell)


def joined_rows(
    rows: Iterable[tuple[Mapping[str, object], Cells]], tell: Callable[[str], None]
) -> Iterator[list[object]]:
    """The header and the rows of one table, from each row's input fields and our cells."""
    theirs: dict[str, None] = {}
    ours: dict[str, None] = {}
    formulas = 0
    # The rows wait on the disk, since the last of them may bring a new column.
    with tempfile.TemporaryFile("w+") as waiting:
        for given, found in rows:
            theirs |= dict.fromkeys(given)
            ours |= dict.fromkeys(found)
            print(json.dumps([given, found], default=str), file=waiting)
        waiting.seek(0)
        names = [_free(name, theirs) for name in ours]
        yield [*theirs, *names]
        for given, found in map(json.loads, waiting):
            row = [*map(_plain, [*map(given.get, theirs), *map(found.get, ours)])]
            formulas += sum(isinstance(cell, str) and is_formula(cell) for cell in row)
            yield row
    if renamed := [name for name in names if name not in ours]:
        tell(f"Your columns keep their names, so ours are called {listed(renamed, 8)}.")
    if formulas:
        tell(
            f"{formulas:,} cell(s) that a spreadsheet would run as a formula begin with an "
            "apostrophe. --json gives the exact text."
        )


def as_json(value: object) -> str:
    """A record or a cell as JSON, which has null for NaN and for infinity."""
    return json.dumps(_finite(value), ensure_ascii=False, default=str)


def _rows(
    scored: Iterable[ScoredEntry], options: ScoreOptions
) -> Iterator[tuple[Mapping[str, object], Cells]]:
    for one in scored:
        for name, lines in one.by_run.items():
            for cells in [_pair_cells(*lines)] if len(lines) > 1 else _cells(lines[0], options):
                yield one.entry.row.fields, one.place | {"run": name} | cells


def _cells(line: LineScore, options: ScoreOptions) -> list[Cells]:
    """A text with no word still has its row, so that no item goes missing."""
    if options.by_word:
        empty = dict.fromkeys(["position", "word", "surprisal", "unknown"])
        return list(map(vars, line.by_word)) or [empty]
    if options.by_token:
        names = "position", "token", "log_probability"
        rows = ((position, *pair) for position, pair in enumerate(line.by_token, 1))
        return [dict(zip(names, row, strict=True)) for row in rows] or [dict.fromkeys(names)]
    figures = {"perplexity": line.perplexity, "bpb": line.bpb}
    lost = {"unknown_tokens": line.lost, "lossy": line.is_lossy}
    return [{**line.totals(), **figures, **lost, **line.worst()}]


def _pair_cells(*lines: LineScore) -> Cells:
    good, bad = (line.log_probability for line in lines)
    both = {"log_probability_good": good, "log_probability_bad": bad}
    return {**both, "outcome": pairs.outcome(good, bad)}


def _plain(value: object) -> object:
    if isinstance(value, bool):
        return str(value).upper()  # which R, pandas and spreadsheets all take as such
    if isinstance(value, float) and math.isnan(value):
        return None
    return as_json(value) if isinstance(value, dict | list) else value


def _finite(value: object) -> object:
    if isinstance(value, Mapping):
        return {key: _finite(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _free(name: str, taken: Mapping[str, None]) -> str:
    return _free(f"zoo_{name}", taken) if name in taken else name
