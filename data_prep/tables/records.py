"""The text of each record of JSON, JSON Lines and Parquet files."""

import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from data_prep.errors import UserError
from data_prep.files.decoding import MAX_RECORD_CHARACTERS, Lines, too_large
from data_prep.tables import chats
from data_prep.tables.columns import SAMPLE_ROWS, InputRow, Selection, same_name

Values = Iterator[tuple[int, object, str | None]]  # each with its number and its line
Position = tuple[tuple[str, int], ...]  # each list that a value lies in, and its place there
MAX_JSON_CHARACTERS = 100_000_000  # a JSON file is parsed whole, in memory


def json_lines(selection: Selection, lines: Lines) -> Iterator[InputRow]:
    def values() -> Values:
        for number, line in enumerate(lines(), 1):
            try:
                if line.strip():
                    yield number, json.loads(line), line
            except (ValueError, RecursionError) as error:
                raise UserError(
                    f"{selection.path}, line {number}: not JSON Lines ({_cause(error)}); give one "
                    "record a line, or --format json if the whole file is one JSON value"
                ) from None

    return _texts(selection, values, "line")


def json_file(selection: Selection, lines: Lines, chunks: Iterable[str]) -> Iterator[InputRow]:
    """A list of records, an object around such a list, one record, or else JSON Lines."""
    if not selection.rules.reads_whole_json or _begins_as_json_lines(lines()):
        return json_lines(selection, lines)
    parts, size = [], 0
    for chunk in chunks:
        parts.append(chunk)
        if (size := size + len(chunk)) > MAX_JSON_CHARACTERS:
            raise UserError(
                f"{selection.path} is over the limit of {MAX_JSON_CHARACTERS:,} characters for "
                "JSON: save it as JSON Lines, one record a line, which may be of any size"
            )
    try:
        document = json.loads("".join(parts).removeprefix("\ufeff").rstrip() or "[]")
        records = document if isinstance(document, list) else _records_in(document, selection)
    except (ValueError, RecursionError) as error:
        place = f", line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise UserError(f"{selection.path}{place}: not JSON ({_cause(error)}); mend it") from None
    return _texts(selection, lambda: _numbered(records), "record")


def parquet(selection: Selection) -> Iterator[InputRow]:
    import pyarrow
    import pyarrow.parquet

    def values() -> Values:
        # Once the columns have been chosen, no others are read.
        chosen = [*selection.columns, *selection.beside.values()] if selection.columns else []
        needed = [name for name in file.schema_arrow.names if _has_any(name, chosen)]
        batches = file.iter_batches(
            SAMPLE_ROWS, columns=None if selection.whole else needed or None
        )
        return _numbered(row for batch in batches for row in batch.to_pylist())

    try:
        file = pyarrow.parquet.ParquetFile(selection.path, pre_buffer=False, buffer_size=1 << 20)
        yield from _texts(selection, values, "row")
    except (pyarrow.ArrowException, OSError, UnicodeError):
        raise UserError(
            f"{selection.path} is not a whole Parquet file: copy or download it again"
        ) from None


def _numbered(records: Iterable[object]) -> Values:
    return ((number, record, None) for number, record in enumerate(records, 1))


def _cause(error: Exception) -> str:
    return getattr(error, "msg", "nested too deeply, or a number too long")


def _begins_as_json_lines(lines: Iterator[str]) -> bool:
    try:
        first, _ = itertools.islice(filter(str.strip, lines), 2)
        json.loads(first)
    except (RecursionError, UserError, ValueError):  # reading it whole will say what is wrong
        return False
    return True


def _records_in(document: object, selection: Selection) -> list[Any]:
    """The list that makes up most of a JSON object, or else the object as the only record."""
    lists, wanted = dict(_lists(document)), selection.wanted or ["text"]
    named = [name for name in lists if any(same_name(name, column) for column in wanted)]
    if named and not any(isinstance(item, dict) for item in lists[named[0]]):  # a list a column
        rows = itertools.zip_longest(*(lists[name] for name in named))
        return [dict(zip(named, row, strict=True)) for row in rows]
    inside = [name for name in lists if _has_any(name, selection.wanted)]
    if not inside and (
        not isinstance(document, dict)
        or any(same_name(name, column) for name in document for column in wanted)
        or 2 * sum(len(str(items)) for items in lists.values()) < len(str(document))
    ):
        return [document]
    is_chat = selection.rules.reads_chats and chats.MESSAGES in lists
    name, *others = inside or ([chats.MESSAGES] if is_chat else lists)
    if others:
        names = ", ".join(map(repr, [name, *others][:30]))
        raise UserError(f"{selection.path} holds several lists: choose with --column from {names}")
    selection.remarks.append(f"the records are the list {name!r}")
    selection.wanted = [c.removeprefix(f"{name}.") for c in selection.wanted if c != name]
    items = [item if isinstance(item, dict) else {name: item} for item in lists[name]]
    if is_chat and name == chats.MESSAGES:
        selection.wanted = selection.wanted or chats.text_field(items)
        selection.may_lack_text = True  # as a message that is only a picture does
    return items


def _lists(value: object, name: str = "") -> Iterator[tuple[str, list[Any]]]:
    """The lists of strings or records in a JSON object, under dotted names."""
    if isinstance(value, dict) and value and all(map(str.isdigit, value)):  # as pandas writes one
        value = list(value.values())
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _lists(inner, f"{name}.{key}" if name else key)
    elif isinstance(value, list) and any(isinstance(item, dict | list | str) for item in value):
        yield name, value


def _has_any(field: str, columns: Sequence[str]) -> bool:
    return any(f"{column}.".startswith(f"{field}.") for column in columns)


def _leaves(value: object, name: str = "") -> Iterator[tuple[str, object]]:
    """Each plain value inside `value`, under its dotted name."""
    pending = [(name, value)]
    while pending:
        name, value = pending.pop()
        if isinstance(value, dict):
            pending += [(f"{name}.{k}" if name else k, v) for k, v in reversed(value.items())]
        elif isinstance(value, list) and value:
            pending += [(name, item) for item in reversed(value)]
        else:
            yield name, None if value == [] else value


def _texts(selection: Selection, values: Callable[[], Values], unit: str) -> Iterator[InputRow]:
    """Each record's text: its chosen fields, and the strings in a list, one to a line."""

    def records() -> Iterator[tuple[int, dict[str, object], str | None]]:
        for number, value, source in values():
            if value is not None and not isinstance(value, dict):
                value = {"text": value}
            yield number, value or {}, source

    if next(records(), None) is None:
        return
    samples: dict[str, list[object]] = {}
    nested = set()
    for _, record, _ in itertools.islice(records(), SAMPLE_ROWS):
        for name, leaf in _leaves(record):
            samples.setdefault(name, []).append(leaf[:100] if isinstance(leaf, str) else leaf)
            if record.get(name) is not leaf and leaf is not None:
                nested.add(name)
    for column in [*selection.wanted, *selection.preferred, *selection.beside.values(), "text"]:
        # A list of turns or of spans is text, though it is no plain value.
        is_above = column not in samples and any(_has_any(column, [name]) for name in samples)
        if is_above and selection.rules.reads_chats:
            first = itertools.islice(records(), SAMPLE_ROWS)
            if any(chats.text_of(v) for _, r, _ in first for _, v in _values(r, column)):
                samples[column] = []
    columns = selection.choose(samples, nested)
    for number, record, source in records():
        where = selection, f"{unit} {number}"
        beside = {use: _text(record, [name], *where) for use, name in selection.beside.items()}
        yield InputRow(_text(record, columns, *where), beside, record, source)


def _text(record: dict[str, object], columns: list[str], selection: Selection, place: str) -> str:
    path = selection.path
    if len(columns) == 1 and isinstance(value := record.get(columns[0]), str):
        text = value
    else:
        found = [list(_strings(record, c, selection, f"{path}, {place}")) for c in columns]
        parts = _by_turn(found) if selection.rules.reads_chats else itertools.chain(*found)
        text = "\n".join(string for _, string in parts if string)
    if len(text) > MAX_RECORD_CHARACTERS:
        raise too_large(path, place)
    try:
        text.encode()
    except UnicodeEncodeError:
        raise UserError(f"{path}, {place}: half of a surrogate pair is not text; mend it") from None
    return text


def _strings(
    record: dict[str, object], column: str, selection: Selection, place: str
) -> Iterator[tuple[Position, str]]:
    if isinstance(value := record.get(column), str):
        yield (), value
        return
    has_field = any(_has_any(name, [column]) for name in record)
    if record and not has_field and not selection.may_lack_text:
        raise UserError(f"{place}: the record has no {column!r}; mend or drop it")
    for position, value in _values(record, column):
        if (text := value if isinstance(value, str) else chats.text_of(value)) is not None:
            yield position, text
        elif any(leaf is not None for _, leaf in _leaves(value)):
            raise UserError(f"{place}: {column!r} is not text; choose another with --column")


def _values(record: dict[str, object], column: str) -> Iterator[tuple[Position, object]]:
    """What stands under a dotted name, in order: of a list that is not one text, each item."""
    pending: list[tuple[str, Position, object]] = [("", (), record)]
    while pending:
        name, position, value = pending.pop()
        if isinstance(value, list) and not (name == column and chats.text_of(value) is not None):
            items = reversed([*enumerate(value)])
            pending += [(name, (*position, (name, i)), item) for i, item in items]
        elif name == column:
            yield position, value
        elif isinstance(value, dict):
            inner = ((f"{name}.{k}" if name else k, v) for k, v in reversed(value.items()))
            pending += [(k, position, v) for k, v in inner if _has_any(k, [column])]


def _by_turn(columns: list[list[tuple[Position, str]]]) -> Iterator[tuple[Position, str]]:
    """The columns in their order, but those that lie in one list go item by item."""
    lists: dict[str | int, list[tuple[Position, str]]] = {}
    for number, strings in enumerate(columns):
        for position, string in strings:
            lists.setdefault(position[0][0] if position else number, []).append((position, string))
    for strings in lists.values():
        depth = min(len(position) for position, _ in strings)
        yield from sorted(strings, key=lambda found: [i for _, i in found[0][:depth]])
