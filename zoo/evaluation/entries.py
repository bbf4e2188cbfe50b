"""Scoring each line or record of some files, by one model or several."""

import functools
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from data_prep.errors import UserError
from zoo.evaluation.input_files import Entry, InputFiles
from zoo.evaluation.items import Item, items_of
from zoo.evaluation.lines import LineScore, score_regions
from zoo.text_model import TextModel

Scores = dict[str, list[list[LineScore]]]  # indexed by run, then by sentence, then by region
# Does what `score_batch` does, but in other processes. The batches' order is kept.
ParallelScorer = Callable[[Iterator["Batch"]], Iterator[Scores]]
_MOST_ITEMS = 2048  # in a batch
_MOST_CHARACTERS = 1 << 17  # in a batch
_BATCHES_FOR_ONE_CORE = 4  # a file as short as this is over before workers would have started


@dataclass(frozen=True)
class ScoreOptions:
    """What to score in each record, and in what detail."""

    by_token: bool = False
    by_word: bool = False
    end: bool = True  # whether the end of the text is scored too
    worst_word: bool = False  # whether to find each text's most surprising word
    context_column: str | None = None
    item_columns: Sequence[str] = ()  # rows that agree in these are the regions of one sentence
    pair_columns: tuple[str, str] | None = None  # the good sentence's, and the bad one's

    def applied_to(self, files: InputFiles) -> InputFiles:
        """Returns the same files, set to read every column that these options need."""
        other_columns = {}
        if self.context_column:
            other_columns["context"] = self.context_column
        if self.pair_columns:
            good, bad = self.pair_columns
            other_columns["bad"] = bad
            files = replace(files, column=good)
        keep_fields = files.keep_fields or bool(self.item_columns)
        return replace(files, other_columns=other_columns, keep_fields=keep_fields)


class Batch(NamedTuple):
    """Sentences that are scored together, in this process or by one worker."""

    sentences: dict[str, list[list[str]]]  # indexed by run, then by sentence, then by region
    ends_at_a_pause: bool  # whether the input pauses after it, so that it must be answered first


class ScoredEntry(NamedTuple):
    """One line or record, with what each run made of it."""

    number: int  # among all the files' entries
    entry: Entry
    by_run: dict[str, tuple[LineScore, ...]]  # one score, or a pair's two

    @property
    def position(self) -> dict[str, object]:
        """The output's columns that say where the entry stands in the input."""
        if not self.entry.file:
            return {"line": self.number}
        return {"line": self.number, "file": self.entry.file, "line_in_file": self.entry.number}


def score_entries(
    models: Mapping[str, TextModel],
    files: InputFiles,
    options: ScoreOptions,
    tell: Callable[[str], None],
    parallel_scorer: ParallelScorer | None = None,
) -> Iterator[ScoredEntry]:
    """Yields every entry with its scores, in the files' order.

    The files are read only once, however many runs there are, because a pipe cannot be read twice.
    """
    files = options.applied_to(files)
    tell_once = functools.cache(tell)
    first_model = next(iter(models.values()))
    entries = files.entries(first_model.reading)
    items: Iterable[Item]
    if options.item_columns:
        items = items_of(entries, options.item_columns)
    else:
        items = ([numbered] for numbered in enumerate(entries, 1))
    scored: Iterable[ScoredEntry] = _score_items(models, items, options, parallel_scorer)
    if options.item_columns:  # the rows of an item need not be next to each other
        scored = sorted(scored, key=lambda one: one.number)
    for one in scored:
        if one.number == 1:
            for note in files.reading_notes:
                tell_once(note)
        yield one
    for note in files.reading_notes:  # the rest of the text may have added some
        tell_once(note)


def score_batch(models: Mapping[str, TextModel], options: ScoreOptions, batch: Batch) -> Scores:
    scores: Scores = {}
    for name, model in models.items():
        by_sentence = score_regions(
            model,
            batch.sentences[name],
            by_token=options.by_token,
            by_word=options.by_word,
            end=options.end,
            worst_word=options.worst_word,
            ends_at_a_pause=batch.ends_at_a_pause,
        )
        scores[name] = list(by_sentence)
    return scores


def _score_items(
    models: Mapping[str, TextModel],
    items: Iterable[Item],
    options: ScoreOptions,
    parallel_scorer: ParallelScorer | None,
) -> Iterator[ScoredEntry]:
    """Scores the items in batches, and hands each row its own region's scores."""
    sides = ["text", "bad"] if options.pair_columns else ["text"]  # an item's sentences
    unanswered: deque[list[Item]] = deque()  # the items of each batch that is being scored

    def batch_of(some: list[Item]) -> Batch:
        unanswered.append(some)
        sentences = {
            name: [_regions(item, side, model, options) for item in some for side in sides]
            for name, model in models.items()
        }
        return Batch(sentences, ends_at_a_pause=_ends_in_a_pause(some[-1]))

    def score_batches(batches: Iterator[Batch]) -> Iterator[Scores]:
        in_a_row = 0  # batches since the input last paused
        for batch in batches:
            in_a_row = 0 if batch.ends_at_a_pause else in_a_row + 1
            if parallel_scorer and in_a_row > _BATCHES_FOR_ONE_CORE:
                yield from parallel_scorer(itertools.chain([batch], batches))
            else:
                yield score_batch(models, options, batch)

    for scores in score_batches(map(batch_of, _batched(items))):
        for index, item in enumerate(unanswered.popleft()):
            own_sentences = slice(index * len(sides), (index + 1) * len(sides))
            # Regions are counted from the end, because a context may stand before the first row's.
            for region, (number, entry) in enumerate(item, -len(item)):
                by_run = {
                    name: tuple([sentence[region] for sentence in sentences[own_sentences]])
                    for name, sentences in scores.items()
                }
                yield ScoredEntry(number, entry, by_run)


def _batched(items: Iterable[Item]) -> Iterator[list[Item]]:
    some: list[Item] = []
    characters = 0
    for item in items:
        some.append(item)
        characters += sum(len(entry.row.text) for _, entry in item)
        if len(some) == _MOST_ITEMS or characters >= _MOST_CHARACTERS or _ends_in_a_pause(item):
            yield some
            some = []
            characters = 0
    if some:
        yield some


def _ends_in_a_pause(item: Item) -> bool:
    _, last = item[-1]
    return last.is_before_a_pause


def _regions(item: Item, side: str, model: TextModel, options: ScoreOptions) -> list[str]:
    """Returns the regions of one of an item's sentences: its context, if any, and then its rows."""
    regions = [entry.row.beside.get(side, entry.row.text) for _, entry in item]
    _, first = item[0]
    if options.pair_columns and not regions[0].strip():
        raise UserError(
            f"{first.location}: a sentence of the pair is empty; fill it in or drop the pair"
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
