"""The text of each record of JSON, JSON Lines, Parquet and Arrow files."""

import itertools
import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from data_prep.errors import UserError
from data_prep.files.decoding import MAX_RECORD_CHARACTERS, Lines, too_large
from data_prep.rules import Rules
from data_prep.tables import chats
from data_prep.tables.columns import (
    ODD_PLACES_SHOWN,
    SAMPLE_ROWS,
    InputRow,
    Selection,
    is_under,
    same_name,
    size_of_text,
)

Values = Iterator[tuple[int, object, str | None]]  # each with its number and its line
Record = dict[str, object]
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
    """Read a list of records, an object around such a list, one record, or else JSON Lines."""
    if not selection.rules.reads_whole_json or _begins_as_json_lines(lines()):
        return json_lines(selection, lines)
    parts = []
    size = 0
    for chunk in chunks:
        parts.append(chunk)
        size += len(chunk)
        if size > MAX_JSON_CHARACTERS:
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
        names = file.schema_arrow.names
        needed = _needed(names, selection)
        batches = file.iter_batches(SAMPLE_ROWS, columns=None if needed == names else needed)
        return _numbered(row for batch in batches for row in batch.to_pylist())

    try:
        file = pyarrow.parquet.ParquetFile(selection.path, pre_buffer=False, buffer_size=1 << 20)
        yield from _texts(selection, values, "row")
    except (pyarrow.ArrowException, OSError, UnicodeError):
        raise UserError(
            f"{selection.path} is not a whole Parquet file: copy or download it again"
        ) from None


def arrow(selection: Selection) -> Iterator[InputRow]:
    """Read an Arrow stream, as Hugging Face's `datasets` writes, or a file, as Feather is."""
    import pyarrow
    import pyarrow.ipc

    def rows() -> Iterator[object]:
        with pyarrow.memory_map(str(selection.path)) as source:
            if source.read_at(6, 0) == b"ARROW1":
                file = pyarrow.ipc.open_file(source)
                batches = map(file.get_batch, range(file.num_record_batches))
            else:
                batches = pyarrow.ipc.open_stream(source)
            for batch in batches:
                batch.validate(full=True)  # a damaged offset would end the process
                batch = batch.select(_needed(batch.schema.names, selection))
                for start in range(0, len(batch), SAMPLE_ROWS):
                    yield from batch.slice(start, SAMPLE_ROWS).to_pylist()

    try:
        yield from _texts(selection, lambda: _numbered(rows()), "row")
    except (pyarrow.ArrowException, OSError, UnicodeError):
        raise UserError(
            f"{selection.path} is not a whole Arrow file: copy or download it again"
        ) from None


def _needed(fields: list[str], selection: Selection) -> list[str]:
    """Return the fields that must be read. Once the columns are chosen, no others are."""
    if selection.keeps_source or not selection.columns:
        return fields
    chosen = [*selection.columns, *selection.beside.values()]
    return [name for name in fields if _has_any(name, chosen)] or fields


def _numbered(records: Iterable[object]) -> Values:
    return ((number, record, None) for number, record in enumerate(records, 1))


def _cause(error: Exception) -> str:
    if not isinstance(error, json.JSONDecodeError):
        return "nested too deeply, or a number too long"
    return f"{error.msg}, column {error.colno}, by {error.doc[max(error.pos - 5, 0) :][:12]!r}"


def _begins_as_json_lines(lines: Iterator[str]) -> bool:
    try:
        first, _ = itertools.islice(filter(str.strip, lines), 2)
        json.loads(first)
    except (RecursionError, UserError, ValueError):  # reading it whole will say what is wrong
        return False
    return True


def _records_in(document: object, selection: Selection) -> list[Any]:
    """The list that makes up most of a JSON object, or else the object as the only record."""
    lists = dict(_lists(document))
    wanted = selection.wanted or ["text"]
    named = [name for name in lists if any(same_name(name, column) for column in wanted)]
    if named and not any(isinstance(item, dict) for item in lists[named[0]]):
        # Each list is a column.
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
    if inside:
        candidates = inside
    elif is_chat:
        candidates = [chats.MESSAGES]
    else:
        candidates = list(lists)
    name, *others = candidates
    if others:
        names = ", ".join(map(repr, candidates[:30]))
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
    """Whether any of the dotted `columns` is this field, or lies inside it."""
    return any(is_under(column, field) for column in columns)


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
    """Yield each record's text: its chosen fields, and the strings in a list, one to a line."""

    def records() -> Iterator[tuple[int, Record, str | None]]:
        for number, value, source in values():
            if value is not None and not isinstance(value, dict):
                value = {"text": value}
            yield number, value or {}, source

    def plain(record: Record) -> Record:
        return chats.with_turns_listed(record) if selection.rules.weighs_columns else record

    first = [plain(record) for _, record, _ in itertools.islice(records(), SAMPLE_ROWS)]
    if not first:
        return
    columns = _choose_columns(selection, first)
    for number, fields, source in records():
        record = plain(fields)
        place = f"{unit} {number}"
        beside = {
            use: _text(record, [name], selection, place) for use, name in selection.beside.items()
        }
        yield InputRow(_text(record, columns, selection, place), beside, fields, source)
    if odd := selection.odd_records:
        places = ", ".join(selection.odd_places[:ODD_PLACES_SHOWN])
        more = f" and {odd - ODD_PLACES_SHOWN:,} more" if odd > ODD_PLACES_SHOWN else ""
        selection.remarks.append(
            f"{odd:,} record(s) lack text in a column that is read, and have it taken as "
            f"empty: {places}{more}"
        )


def _choose_columns(selection: Selection, first: list[Record]) -> list[str]:
    """Have the selection choose the text's columns from the first records, and return them."""
    rules = selection.rules
    whole: dict[str, list[object]] = {}
    nested = set()
    for record in first:
        for name, leaf in _leaves(record):
            whole.setdefault(name, []).append(leaf)
            if record.get(name) is not leaf and leaf is not None:
                nested.add(name)
    samples = {
        name: [leaf[:100] if isinstance(leaf, str) else leaf for leaf in leaves]
        for name, leaves in whole.items()
    }
    turns = chats.columns_of_turns(first, rules) if rules.weighs_columns else {}
    expected = [*selection.wanted, *selection.preferred, *selection.beside.values(), "text"]
    for column in [*expected, *turns]:
        # A list of turns or of spans is text, though it is no plain value.
        is_above = column not in samples and any(_has_any(column, [name]) for name in samples)
        found = (value for record in first for _, value in _values(record, column, rules))
        if is_above and rules.reads_chats and any(chats.text_of(value, rules) for value in found):
            samples[column] = []
    sizes = {name: size_of_text(leaves) for name, leaves in whole.items()}
    return selection.choose(samples, sizes, nested, turns)


def _text(record: Record, columns: list[str], selection: Selection, place: str) -> str:
    path = selection.path
    value = record.get(columns[0])
    if len(columns) == 1 and isinstance(value, str):
        text = value
    else:
        found = [list(_strings(record, column, selection, place)) for column in columns]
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
    record: Record, column: str, selection: Selection, place: str
) -> Iterator[tuple[Position, str]]:
    value = record.get(column)
    if isinstance(value, str):
        yield (), value
        return
    has_field = any(_has_any(name, [column]) for name in record)
    if record and not has_field and not selection.may_lack_text:
        selection.note_odd_record(place, f"the record has no {column!r}; mend or drop it")
    for position, value in _values(record, column, selection.rules):
        text = value if isinstance(value, str) else chats.text_of(value, selection.rules)
        if text is not None:
            yield position, text
        elif not all(_is_missing(leaf) for _, leaf in _leaves(value)):
            problem = f"{column!r} is not text; choose another with --column"
            selection.note_odd_record(place, problem)


def _is_missing(value: object) -> bool:
    """Whether a value is None or NaN. pandas has NaN for a missing text, and `json` writes it."""
    return value is None or (isinstance(value, float) and math.isnan(value))


def _values(record: Record, column: str, rules: Rules) -> Iterator[tuple[Position, object]]:
    """Yield the values under a dotted name, in order. A list that is not one text gives items."""
    pending: list[tuple[str, Position, object]] = [("", (), record)]
    while pending:
        name, position, value = pending.pop()
        if isinstance(value, list) and (name != column or chats.text_of(value, rules) is None):
            items = reversed([*enumerate(value)])
            pending += [(name, (*position, (name, i)), item) for i, item in items]
        elif name == column:
            yield position, value
        elif isinstance(value, dict):
            inner = ((f"{name}.{k}" if name else k, v) for k, v in reversed(value.items()))
            pending += [(k, position, v) for k, v in inner if _has_any(k, [column])]


def _by_turn(columns: list[list[tuple[Position, str]]]) -> Iterator[tuple[Position, str]]:
    """Yield the columns' strings in order, but interleave those that lie in one list."""
    lists: dict[str | int, list[tuple[Position, str]]] = {}
    for number, strings in enumerate(columns):
        for position, string in strings:
            outermost_list = position[0][0] if position else number
            lists.setdefault(outermost_list, []).append((position, string))
    for strings in lists.values():
        depth = min(len(position) for position, _ in strings)
        yield from sorted(strings, key=lambda found: [i for _, i in found[0][:depth]])
