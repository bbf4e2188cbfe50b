"""Which rows of a table are the regions of one sentence."""

import json
from collections.abc import Iterable, Sequence

from data_prep.errors import UserError, listed
from data_prep.tables.columns import same_name
from zoo.evaluation.input_files import Entry


def items_of(entries: Iterable[Entry], columns: Sequence[str]) -> list[list[tuple[int, Entry]]]:
    """The rows of each file that agree in `columns`, each with its number among all, from 1."""
    items: dict[tuple[str, ...], list[tuple[int, Entry]]] = {}
    for number, entry in enumerate(entries, 1):
        rows = items.setdefault((entry.source, *(_value(entry, name) for name in columns)), [])
        if rows:
            _check_order(rows[-1][1], entry)
        rows.append((number, entry))
    return list(items.values())


def _value(entry: Entry, column: str) -> str:
    fields = entry.row.fields
    numbered = {str(number): name for number, name in enumerate(fields, 1)}
    named = column if column in fields else next((n for n in fields if same_name(n, column)), None)
    if (name := named or numbered.get(column)) is None:
        offers = listed(map(repr, fields), 30)
        raise UserError(f"{entry.place} has no column {column!r}: choose from {offers}")
    value = fields[name]
    text = value.strip() if isinstance(value, str) else json.dumps(value, default=str)
    if value is None or not text:
        raise UserError(f"{entry.place}: {name!r} is empty, so the row is of no item; fill it in")
    return text


def _check_order(earlier: Entry, entry: Entry) -> None:
    """Regions that are numbered show where two conditions of an item would make one sentence."""
    for name in (name for name in entry.row.fields if "region" in name.casefold()):
        before, now = (str(one.row.fields.get(name)).strip()[:9] for one in (earlier, entry))
        if before.isdecimal() and now.isdecimal() and int(now) < int(before):
            raise UserError(
                f"{entry.place}: {name} {now} follows {before} in one item; add an --item-column "
                "for what tells its sentences apart, such as a condition, or else sort the rows"
            )
