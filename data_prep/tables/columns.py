"""Which columns of a table, or fields of a JSON record, hold the text."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from data_prep.errors import UserError
from data_prep.rules import Rules

Samples = Mapping[str, Sequence[object]]  # each column's values in the first records
SAMPLE_ROWS = 200
ODD_PLACES_SHOWN = 5
NUMBER = re.compile(r"[\d\s.,:/%+\-eETZ]*\d[\d\s.,:/%+\-eETZ]*")  # dates and times too
LONGEST_NAME = 40  # of a column, or of a label in one
_MOST_LABELS = 30
_MOST_OFFERED = 30
_MOST_OF_THE_WORDS = 2 / 3  # which a column must have, to be taken for what it holds
_SLIVER = 1 / 10  # of another column's words: with less, not even the name `text` settles it
# The names of columns whose letters are no words: "c17", "3 May 2020".
_KEY = re.compile(r"(?i:(.*[\W_])?(id|uuid|guid|date|timestamp)|\w+ed_at)|.*[a-z](Id|ID|Date)")


class InputRow(NamedTuple):
    """One record. All but its text is there only if the `Selection` asks for it."""

    text: str
    beside: Mapping[str, str] = {}  # the text of other columns, by what each is for
    fields: Mapping[str, object] = {}
    source: str | None = None  # the record as the file has it, if that is a file of lines
    header: str = ""  # the table's header as the file has it


@dataclass
class Selection:
    """What was asked of one file of records, and what its reader then chose."""

    path: Path
    wanted: Sequence[str]  # names, or numbers from 1
    preferred: Sequence[str]  # taken if nothing is wanted and the file has them all
    header: bool | None
    rules: Rules
    beside: Mapping[str, str] = field(default_factory=dict)  # other columns, by what each is for
    keeps_source: bool = False  # whether rows come with their fields and their source
    may_lack_text: bool = False  # whether a record without the column is empty, and no fault
    is_scoring: bool = False  # then the user sees each record's text, beside its score
    odd_records: int = 0
    odd_places: list[str] = field(default_factory=list)  # of the first of them, and of the latest
    columns: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    def choose(
        self,
        samples: Samples,
        sizes: Mapping[str, int],
        nested: Collection[str] = (),
        turns: Mapping[str, str] = {},
    ) -> list[str]:
        """Choose the wanted columns, else the preferred ones, else `text`, else the one of text.

        `sizes` has each column's `size_of_text`. `turns` has the column of each list of turns
        that holds their words, and the name of that list.
        """
        names = list(samples)
        self.beside = {use: self._required_column(names, name) for use, name in self.beside.items()}
        samples = {name: samples[name] for name in names if name not in self.beside.values()}
        preferred = [_named([*samples], name) for name in self.preferred]
        if self.wanted:
            found = [_named(names, name) or _numbered(names, name) for name in self.wanted]
        elif preferred and all(preferred):
            found = preferred
        elif self.rules.weighs_columns:
            found = [self._column_with_most_words(samples, sizes, nested, turns)]
        else:
            found = [_named([*samples], "text") or self._only_text(samples, nested)]
        if None in found:
            problem = "has no single text column, other than numbers and repeated labels"
            if self.wanted:
                problem = f"has no column {self.wanted[found.index(None)]!r}"
            raise UserError(f"{self.path} {problem}: choose with --column from {_offers(names)}")
        self.columns = list(dict.fromkeys(filter(None, found)))
        noun = "column" if len(self.columns) == 1 else "columns"
        remark = f"reading the {noun} " + " and ".join(map(_quoted, self.columns))
        if self.beside:
            remark += ", with " + " and ".join(map(_quoted, self.beside.values()))
        self.remarks.append(remark)
        return self.columns

    def remark_once(self, remark: str) -> None:
        if remark not in self.remarks:
            self.remarks.append(remark)

    def note_odd_record(self, place: str, problem: str) -> None:
        """Count a record that lacks its text, or refuse it unless the file is being scored.

        Training stops, since the words may be in another field. Scoring shows each record, so it
        can go on.
        """
        if not self.is_scoring:
            raise UserError(f"{self.path}, {place}: {problem}")
        if place not in self.odd_places:
            self.odd_records += 1
            self.odd_places[ODD_PLACES_SHOWN:] = [place]

    def _required_column(self, names: list[str], wanted: str) -> str:
        found = _named(names, wanted) or _numbered(names, wanted)
        if not found:
            raise UserError(f"{self.path} has no column {wanted!r}: choose from {_offers(names)}")
        return found

    def _column_with_most_words(
        self,
        samples: Samples,
        sizes: Mapping[str, int],
        nested: Collection[str],
        turns: Mapping[str, str],
    ) -> str | None:
        """Return the text's column, or None if the other columns leave a doubt."""
        words = {name: size for name, size in sizes.items() if size and name in samples}
        words = {name: size for name, size in words.items() if not _KEY.fullmatch(name)}

        def size_under(outer: str) -> int:
            return sum(size for name, size in words.items() if is_under(name, outer))

        if named := _named([*samples], "text"):
            # It may be a title, say. Where it has no words to weigh, its name is all there is.
            largest = max(words, key=words.__getitem__, default=named)
            if not self.is_scoring and 0 < size_under(named) < _SLIVER * size_under(largest):
                raise UserError(
                    f"{self.path} has far more words in {_quoted(largest)} than in {named!r}: "
                    f"choose with --column from {_offers([*samples])}"
                )
            return named
        enough = _MOST_OF_THE_WORDS * sum(words.values())
        for column, outer in turns.items():
            if column in samples and size_under(outer) >= enough:
                return column
        only = self._only_text({name: samples[name] for name in words}, nested)
        return only if only and words[only] >= enough else None

    def _only_text(self, samples: Samples, nested: Collection[str]) -> str | None:
        texts = [name for name, values in samples.items() if holds_text(values)]
        if self.rules.skips_label_columns:
            texts = [name for name in texts if not holds_labels(samples[name])]
        else:
            texts = [name for name in texts if name not in nested]
        plain = [name for name in texts if name not in nested]
        # Tags and metadata are often nested beside a longer, plain column.
        lengths = {name: sum(len(str(value)) for value in samples[name]) for name in texts}
        if len(plain) == 1 and plain[0] == max(texts, key=lengths.__getitem__):
            return plain[0]
        return texts[0] if len(texts) == 1 else None


def same_name(cell: str, name: str) -> bool:
    return cell.strip().casefold() == name.strip().casefold()


def is_under(column: str, outer: str) -> bool:
    """Whether a dotted name is `outer`, or that of a field inside it."""
    return f"{column}.".startswith(f"{outer}.")


def size_of_text(values: Sequence[object]) -> int:
    """The characters in a column's values, or 0 if those are numbers or labels."""
    if not holds_text(values) or holds_labels(values):
        return 0
    return sum(len(value) for value in values if isinstance(value, str))


def holds_text(values: Sequence[object]) -> bool:
    filled = [value for value in values if value is not None and value != ""]
    texts = [v for v in filled if isinstance(v, str) and not NUMBER.fullmatch(v[:100])]
    return 2 * len(texts) > len(filled)


def holds_labels(values: Sequence[object]) -> bool:
    filled = [value for value in values if isinstance(value, str) and value]
    kinds = set(filled)
    # Short sentences are sometimes repeated too, but seldom as often.
    repeats = 2 if all(len(kind.split()) <= 3 for kind in kinds) else 5
    is_few = len(kinds) <= min(_MOST_LABELS, len(filled) / repeats)
    return is_few and all(len(kind) <= LONGEST_NAME for kind in kinds)


def _named(names: list[str], wanted: str) -> str | None:
    matches = [wanted] if wanted in names else [name for name in names if same_name(name, wanted)]
    return matches[0] if len(matches) == 1 else None


def _numbered(names: list[str], wanted: str) -> str | None:
    return {str(number): name for number, name in enumerate(names, 1)}.get(wanted)


def _offers(names: list[str]) -> str:
    """List the columns for an error message, giving the number of any whose name is too long."""
    return ", ".join(
        repr(name) if len(name) <= LONGEST_NAME else f"{number} (which is {_quoted(name)})"
        for number, name in enumerate(names[:_MOST_OFFERED], 1)
    )


def _quoted(name: str) -> str:
    return repr(name if len(name) <= LONGEST_NAME else name[:LONGEST_NAME] + "…")
