"""One text field from each record of JSON Lines, CSV, TSV and Parquet files."""

import csv
import itertools
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from data_prep.decoding import MAX_RECORD_CHARACTERS, too_large
from data_prep.errors import UserError

if TYPE_CHECKING:
    from _csv import Reader

Lines = Callable[[], Iterator[str]]
_SAMPLE_ROWS = 200
_TITLE_ROWS = 10
_NUMBER = re.compile(r"[\d\s.,:/%+\-eETZ]*\d[\d\s.,:/%+\-eETZ]*")  # dates and times too


def choose_column(path: Path, samples: Mapping[str, Sequence[object]], wanted: str | None) -> str:
    """The wanted column, else `text`, else the only one that holds text."""
    if wanted in samples:
        return str(wanted)
    matches = [name for name in samples if _same_name(name, wanted or "text")]
    if not matches and not wanted:
        matches = [name for name, values in samples.items() if _holds_text(values)]
    if len(matches) == 1:
        return matches[0]
    problem = f"has no column {wanted!r}" if wanted else "has no single text column"
    names = ", ".join(repr(name[:40]) for name in itertools.islice(samples, 30))
    raise UserError(f"{path} {problem}: choose with --column from {names}")


def json_lines(path: Path, lines: Lines, wanted: str | None) -> Iterator[str]:
    def records() -> Iterator[tuple[int, dict[str, object]]]:
        for number, line in enumerate(lines(), 1):
            if not line.strip():
                continue
            try:
                record = json.loads(line)
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", "nested too deeply")
                cause = "an array begins here" if line.strip() == "[" else cause
                raise UserError(
                    f"{path}, line {number}: not JSON Lines ({cause}); give one record a line"
                ) from None
            if not isinstance(record, dict | str):
                raise UserError(f"{path}, line {number}: each line must hold one JSON object")
            yield number, record if isinstance(record, dict) else {"text": record}

    samples: dict[str, list[object]] = {}
    for _, record in itertools.islice(records(), _SAMPLE_ROWS):
        for name, value in record.items():
            samples.setdefault(name, []).append(value[:100] if isinstance(value, str) else value)
    if not samples:
        return
    column = choose_column(path, samples, wanted)
    for number, record in records():
        if record and column not in record:
            raise UserError(f"{path}, line {number}: the record has no {column!r}; mend or drop it")
        yield _checked(path, f"line {number}", column, record.get(column))


def parquet(path: Path, wanted: str | None) -> Iterator[str]:
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20)
        head = next(file.iter_batches(_SAMPLE_ROWS), None)
        if head is None:
            return
        column = choose_column(path, head.to_pydict(), wanted)
        batches = file.iter_batches(256, columns=[column])
        values = (value for batch in batches for value in batch.column(0).to_pylist())
        for number, value in enumerate(values, 1):
            yield _checked(path, f"row {number}", column, value)
    except (pyarrow.ArrowException, OSError, UnicodeError):
        raise UserError(f"{path} is not a whole Parquet file: copy or download it again") from None


def table(path: Path, lines: Lines, wanted: str | None, usual_delimiter: str) -> Iterator[str]:
    """A column of a CSV or TSV file, whatever its delimiter and whatever title stands above it."""
    previous_limit = csv.field_size_limit(MAX_RECORD_CHARACTERS)
    try:
        # Spreadsheets quote TSV fields; most programs do not, and leave lone quotes in them.
        quoted = usual_delimiter != "\t" or _is_quoted_tsv(lines())
        head = list(itertools.islice(lines(), _SAMPLE_ROWS))
        delimiter, rows = _find_header(head, wanted or "text", usual_delimiter, quoted)
        if not rows:
            return
        (header_line, header), body = rows[0], [row for _, row in rows[1:]]
        names = [name.strip() for name in header]
        samples = {name: [r[i] for r in body if i < len(r)] for i, name in enumerate(names) if name}
        column = choose_column(path, samples, wanted)
        if names.count(column) > 1:
            raise UserError(f"{path} has several columns named {column!r}: rename all but one")
        index = names.index(column)
        below = itertools.islice(lines(), header_line - 1, None)
        reader = _reader(below, delimiter, quoted, strict=True)
        number = header_line
        try:
            next(reader)
            number = header_line + reader.line_num
            for row in reader:
                if any(cell.strip() for cell in row[len(header) :]):
                    raise csv.Error(f"{len(row)} fields under a header of {len(header)}")
                yield row[index] if index < len(row) else ""
                number = header_line + reader.line_num
        except csv.Error as error:
            if "field limit" in str(error):
                raise too_large(path, f"line {number}") from None
            raise UserError(
                f"{path}, line {number}: malformed record ({error}); check its quotes"
            ) from None
    finally:
        csv.field_size_limit(previous_limit)


def _find_header(
    head: list[str], name: str, usual_delimiter: str, quoted: bool
) -> tuple[str, list[tuple[int, list[str]]]]:
    """The likeliest delimiter, and the filled rows from the header on with their line numbers."""
    candidates = []
    for delimiter in dict.fromkeys([usual_delimiter, ",", ";", "\t"]):
        reader = _reader(head, delimiter, quoted, strict=False)
        rows, number = [], 1
        for row in reader:
            if any(cell.strip() for cell in row):
                rows.append((number, row))
            number = reader.line_num + 1
        if not rows:
            return delimiter, []
        width, count = Counter(len(row) for _, row in rows).most_common(1)[0]
        named = [i for i, (_, row) in enumerate(rows) if any(_same_name(c, name) for c in row)]
        # Lower down, the name may be a value, as in a column of message types.
        if named and (named[0] == 0 or (named[0] < _TITLE_ROWS and _is_header(rows, named))):
            candidates.append(((2, len(rows[named[0]][1])), delimiter, rows[named[0] :]))
        elif width > 1 and 2 * count > len(rows):
            full = (
                i
                for i, (_, row) in enumerate(rows[:_TITLE_ROWS])
                if len(row) == width and sum(bool(cell.strip()) for cell in row) > 1
            )
            candidates.append(((1, count), delimiter, rows[next(full, 0) :]))
        else:
            candidates.append(((0, 0), delimiter, rows))
    _, delimiter, rows = max(candidates, key=lambda candidate: candidate[0])
    return delimiter, rows


def _is_header(rows: list[tuple[int, list[str]]], named: list[int]) -> bool:
    cells = rows[named[0]][1]
    return len(named) == 1 and all(len(c) < 40 and not _NUMBER.fullmatch(c) for c in cells)


def _reader(lines: Iterable[str], delimiter: str, quoted: bool, strict: bool) -> "Reader":
    return csv.reader(
        lines,
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        strict=strict,
        skipinitialspace=True,
    )


def _is_quoted_tsv(lines: Iterator[str]) -> bool:
    try:
        rows = _reader(lines, "\t", quoted=True, strict=True)
        # A field with both a tab and a line break is two lone quotes swallowing the rows between.
        return not any("\t" in cell and "\n" in cell for row in rows for cell in row)
    except csv.Error:
        return False


def _same_name(cell: str, name: str) -> bool:
    return cell.strip().casefold() == name.strip().casefold()


def _holds_text(values: Sequence[object]) -> bool:
    filled = [value for value in values if value is not None and value != ""]
    texts = [v for v in filled if isinstance(v, str) and not _NUMBER.fullmatch(v[:100])]
    return 2 * len(texts) > len(filled)


def _checked(path: Path, place: str, column: str, value: object) -> str:
    if value is None:
        return ""
    if not isinstance(value, str):
        raise UserError(f"{path}, {place}: {column!r} is not text; choose another with --column")
    if len(value) > MAX_RECORD_CHARACTERS:
        raise too_large(path, place)
    try:
        value.encode()
    except UnicodeEncodeError:
        raise UserError(f"{path}, {place}: half of a surrogate pair is not text; mend it") from None
    return value
