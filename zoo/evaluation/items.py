"""Grouping the rows of a table into items: the rows of an item are the regions of one sentence."""

import json
from collections.abc import Iterable, Sequence

from data_prep.errors import UserError, listed
from data_prep.tables.columns import same_name
from zoo.evaluation.input_files import Entry

Item = list[tuple[int, Entry]]  # the rows of one sentence, each with its number among all, from 1


def items_of(entries: Iterable[Entry], columns: Sequence[str]) -> list[Item]:
    """Groups the rows that are in the same file and agree in `columns`."""
    items: dict[tuple[str, ...], Item] = {}
    for number, entry in enumerate(entries, 1):
        key = (entry.source, *(_value(entry, name) for name in columns))
        item = items.setdefault(key, [])
        if item:
            _, previous = item[-1]
            _check_order(previous, entry)
        item.append((number, entry))
    return list(items.values())


def _value(entry: Entry, column: str) -> str:
    """Returns the text in a column, which is given by its name or by its number from 1."""
    fields = entry.row.fields
    numbered = {str(number): name for number, name in enumerate(fields, 1)}
    named = column if column in fields else next((n for n in fields if same_name(n, column)), None)
    name = named or numbered.get(column)
    if name is None:
        offers = listed(map(repr, fields), 30)
        raise UserError(f"{entry.location} has no column {column!r}: choose from {offers}")
    value = fields[name]
    text = value.strip() if isinstance(value, str) else json.dumps(value, default=str)
    if value is None or not text:
        raise UserError(
            f"{entry.location}: {name!r} is empty, so the row is of no item; fill it in"
        )
    return text


def _check_order(earlier: Entry, entry: Entry) -> None:
    """Refuses a region number that falls, since two conditions would make one sentence."""
    for name in entry.row.fields:
        if "region" not in name.casefold():
            continue
        before, now = (str(one.row.fields.get(name)).strip()[:9] for one in (earlier, entry))
        if before.isdecimal() and now.isdecimal() and int(now) < int(before):
            raise UserError(
                f"{entry.location}: {name} {now} follows {before} in one item; add an "
                "--item-column for what tells its sentences apart, such as a condition, or else "
                "sort the rows"
            )
