"""Scoring each line or record of some files, by one model or several."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from data_prep.errors import UserError
from zoo.evaluation.input_files import Entry, InputFiles
from zoo.evaluation.items import items_of
from zoo.evaluation.lines import LineScore, score_regions
from zoo.text_model import TextModel

Item = list[tuple[int, Entry]]  # the rows of one sentence, each with its number


@dataclass(frozen=True)
class ScoreOptions:
    """What to score in each record, and in what detail."""

    by_token: bool = False
    by_word: bool = False
    end: bool = True
    context_column: str | None = None
    item_columns: Sequence[str] = ()  # rows that agree in these are the regions of one sentence
    pair_columns: tuple[str, str] | None = None  # the good sentence's, and the bad one's

    def applied_to(self, files: InputFiles) -> InputFiles:
        beside = {"context": self.context_column} if self.context_column else {}
        if self.pair_columns:
            good, beside["bad"] = self.pair_columns
            files = replace(files, column=good)
        return replace(files, beside=beside, whole=files.whole or bool(self.item_columns))


class ScoredEntry(NamedTuple):
    number: int  # among all the files' entries
    entry: Entry
    by_run: dict[str, tuple[LineScore, ...]]  # one score, or a pair's two

    @property
    def place(self) -> dict[str, object]:
        in_file = {"file": self.entry.file, "line_in_file": self.entry.number}
        return {"line": self.number, **(in_file if self.entry.file else {})}


def score_entries(
    models: Mapping[str, TextModel],
    files: InputFiles,
    options: ScoreOptions,
    tell: Callable[[str], None],
) -> Iterator[ScoredEntry]:
    """In the files' order. They are read once, however many runs there are, as a pipe must be."""
    files, tell = options.applied_to(files), functools.cache(tell)
    entries = files.entries(next(iter(models.values())).reading)
    items: Iterable[Item] = ([numbered] for numbered in enumerate(entries, 1))
    if options.item_columns:
        items = items_of(entries, options.item_columns)
    scored = _scored(models, items, options)
    # The rows of an item need not be next to each other.
    for one in sorted(scored, key=lambda one: one.number) if options.item_columns else scored:
        for choice in files.choices if one.number == 1 else []:
            tell(choice)
        yield one
    for choice in files.choices:  # the rest of the text may have added some
        tell(choice)


def _scored(
    models: Mapping[str, TextModel], items: Iterable[Item], options: ScoreOptions
) -> Iterator[ScoredEntry]:
    sides = ["text", "bad"] if options.pair_columns else ["text"]

    def scores_of(model: TextModel, own: Iterable[Item]) -> Iterator[tuple[list[LineScore], ...]]:
        sentences = (_regions(item, side, model, options) for item in own for side in sides)
        scores = score_regions(
            model, sentences, options.by_token, by_word=options.by_word, end=options.end
        )
        return zip(*[scores] * len(sides), strict=True)

    items, *copies = itertools.tee(items, 1 + len(models))
    for *results, item in zip(*map(scores_of, models.values(), copies), items, strict=True):
        for at, (number, entry) in enumerate(item, -len(item)):  # from the end, past any context
            lines = (tuple(regions[at] for regions in result) for result in results)
            yield ScoredEntry(number, entry, dict(zip(models, lines, strict=True)))


def _regions(item: Item, side: str, model: TextModel, options: ScoreOptions) -> list[str]:
    regions = [entry.row.beside.get(side, entry.row.text) for _, entry in item]
    first = item[0][1]
    if options.pair_columns and not regions[0].strip():
        raise UserError(
            f"{first.place}: a sentence of the pair is empty; fill it in or drop the pair"
        )
    if context := first.row.beside.get("context"):
        regions.insert(0, context)
    # No spreadsheet shows a space before a cell's text. Several lines may be indented on purpose.
    if first.is_record and not model.reading.exact:
        for at, region in enumerate(regions):
            regions[at] = region if "\n" in region.strip() else region.lstrip()
            if regions[at]:
                break
    return regions
