"""Scoring each line or record of some files, by one model or several."""

import functools
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from data_prep.errors import UserError
from zoo.evaluation.input_files import Entry, InputFiles
from zoo.evaluation.items import items_of
from zoo.evaluation.lines import LineScore, score_regions
from zoo.text_model import TextModel

Item = list[tuple[int, Entry]]  # the rows of one sentence, each with its number
Scores = dict[str, list[list[LineScore]]]  # by run: of the regions of each sentence
ShareOut = Callable[[Iterator["Batch"]], Iterator[Scores]]  # as `score_batch` does, and in order
_MOST_ITEMS, _MOST_CHARACTERS = 2048, 1 << 17  # of a batch
_BATCHES_FOR_ONE_CORE = 4  # a file as short as this is over before workers would have started


@dataclass(frozen=True)
class ScoreOptions:
    """What to score in each record, and in what detail."""

    by_token: bool = False
    by_word: bool = False
    end: bool = True
    worst: bool = False  # whether to find each text's most surprising word
    context_column: str | None = None
    item_columns: Sequence[str] = ()  # rows that agree in these are the regions of one sentence
    pair_columns: tuple[str, str] | None = None  # the good sentence's, and the bad one's

    def applied_to(self, files: InputFiles) -> InputFiles:
        beside = {"context": self.context_column} if self.context_column else {}
        if self.pair_columns:
            good, beside["bad"] = self.pair_columns
            files = replace(files, column=good)
        return replace(files, beside=beside, whole=files.whole or bool(self.item_columns))


class Batch(NamedTuple):
    sentences: dict[str, list[list[str]]]  # by run: the regions of each
    is_awaited: bool  # whether the input pauses after it, so that it must be answered first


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
    share_out: ShareOut | None = None,
) -> Iterator[ScoredEntry]:
    """In the files' order. They are read once, however many runs there are, as a pipe must be."""
    files, tell = options.applied_to(files), functools.cache(tell)
    entries = files.entries(next(iter(models.values())).reading)
    items: Iterable[Item] = ([numbered] for numbered in enumerate(entries, 1))
    if options.item_columns:
        items = items_of(entries, options.item_columns)
    scored = _scored(models, items, options, share_out)
    # The rows of an item need not be next to each other.
    for one in sorted(scored, key=lambda one: one.number) if options.item_columns else scored:
        for choice in files.choices if one.number == 1 else []:
            tell(choice)
        yield one
    for choice in files.choices:  # the rest of the text may have added some
        tell(choice)


def score_batch(models: Mapping[str, TextModel], options: ScoreOptions, batch: Batch) -> Scores:
    how = {"by_word": options.by_word, "end": options.end, "worst": options.worst}
    how["is_awaited"] = batch.is_awaited
    return {
        name: [*score_regions(model, batch.sentences[name], options.by_token, **how)]
        for name, model in models.items()
    }


def _scored(
    models: Mapping[str, TextModel],
    items: Iterable[Item],
    options: ScoreOptions,
    share_out: ShareOut | None,
) -> Iterator[ScoredEntry]:
    sides, sent = ["text", "bad"] if options.pair_columns else ["text"], deque[list[Item]]()

    def batch_of(some: list[Item]) -> Batch:
        sent.append(some)
        sentences = {
            name: [_regions(item, side, model, options) for item in some for side in sides]
            for name, model in models.items()
        }
        return Batch(sentences, _ends_in_a_pause(some[-1]))

    def results(batches: Iterator[Batch]) -> Iterator[Scores]:
        in_a_row = 0  # batches since the input last paused
        for batch in batches:
            in_a_row = 0 if batch.is_awaited else in_a_row + 1
            if share_out and in_a_row > _BATCHES_FOR_ONE_CORE:
                yield from share_out(itertools.chain([batch], batches))
            else:
                yield score_batch(models, options, batch)

    for scores in results(map(batch_of, _batched(items))):
        for first, item in zip(itertools.count(0, len(sides)), sent.popleft()):
            for at, (number, entry) in enumerate(item, -len(item)):  # past any context
                own = ([one[at] for one in s[first : first + len(sides)]] for s in scores.values())
                yield ScoredEntry(number, entry, dict(zip(models, map(tuple, own), strict=True)))


def _batched(items: Iterable[Item]) -> Iterator[list[Item]]:
    some, characters = list[Item](), 0
    for item in items:
        some.append(item)
        characters += sum(len(entry.row.text) for _, entry in item)
        if len(some) == _MOST_ITEMS or characters >= _MOST_CHARACTERS or _ends_in_a_pause(item):
            yield some
            some, characters = [], 0
    if some:
        yield some


def _ends_in_a_pause(item: Item) -> bool:
    return item[-1][1].is_before_a_pause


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
