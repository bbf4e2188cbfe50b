"""Scoring many short texts, each on its own: from a boundary, up to and including its end."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise, zip_longest
from typing import Any

import numpy as np

from data_prep.errors import UserError
from data_prep.files.cleaning import END_BYTE
from data_prep.tokens import Stream
from zoo.contract import Measure, Predictor
from zoo.evaluation.regions import Sentence
from zoo.evaluation.scorer import Score
from zoo.evaluation.words import WordReader, WordScore, WorstWords
from zoo.text_model import TextModel, checked

_ROWS = 32
_LEAST_TOKENS_PER_CALL = Predictor.tokens_per_call // 4  # a quarter, to pad less
_LONG_LINE = 512  # tokens, past which a line is scored in a row of its own
_MOST_LINES, _MOST_CHARACTERS = 4096, 1 << 20  # held at once, to be sorted by length


@dataclass(frozen=True, kw_only=True)
class LineScore(Score):
    text: str
    log_probability: float = field(init=False)
    by_token: list[tuple[str, float]]  # each token and its log-probability
    by_word: list[WordScore] = field(default_factory=list)
    worst_word: str = ""  # the one whose tokens cost most
    worst_word_bits: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "log_probability", -self.nats)

    def worst(self) -> dict[str, object]:
        found = {"worst_word": self.worst_word, "worst_word_bits": self.worst_word_bits}
        return found if self.worst_word else dict.fromkeys(found)

    def totals(self) -> dict[str, float]:
        return {"log_probability": self.log_probability, "tokens": self.tokens, "bytes": self.bytes}


def score_lines(
    model: TextModel,
    lines: Iterable[str],
    by_token: bool = True,
    *,
    by_word: bool = False,
    contexts: Iterable[str] | None = None,
    end: bool = True,
) -> Iterator[LineScore]:
    """In the order given. Each line's context is read first, and is not scored."""
    sentences = ([line] for line in lines) if contexts is None else _after(contexts, lines)
    scored = score_regions(model, sentences, by_token, by_word=by_word, end=end)
    return (regions[-1] for regions in scored)


def score_regions(
    model: TextModel,
    sentences: Iterable[Sequence[str]],
    by_token: bool = True,
    *,
    by_word: bool = False,
    end: bool = True,
    worst: bool = True,
    is_awaited: bool = False,
) -> Iterator[list[LineScore]]:
    """Each sentence is scored whole, and its regions divide that score. The end is the last one's.

    The lists by token and by word are empty unless asked for, as they are many times the text.
    If someone waits for the answer, no time goes on padding, which may change a score's rounding.
    """
    label = cache(model.tokenizer.label)
    words, worst_words = WordReader.of(model) if by_word else None, WorstWords(model)
    stream_of = words.stream if words else model.stream
    is_padded = model.predictor.needs_a_framework or not is_awaited
    for group in _groups(model, sentences):
        entries = [sentence.entry for sentence in group]
        streams = list(map(stream_of, entries)) if words else _streams(model, entries)
        rows = [stream.ids for stream in streams]
        plain = Measure(model.predictor.nats, model.predictor.tokens_per_call)
        measured = _measured(model.predictor, words.measure if words else plain, rows, is_padded)
        for sentence, stream, figures in zip(group, streams, measured, strict=True):
            ids, scores = stream.ids[1:], []
            edges = sentence.edges(ids, lambda text: stream_of(text).ids[1:])
            edges.append((stream.bytes - (not end), stream.tokens - (not end)))
            by_region = words and words.scores(sentence.entry, figures, sentence.regions, edges)
            for at, ((first_byte, first), (last_byte, last)) in enumerate(pairwise(edges)):
                nats, lost = figures[first:last, 0], stream.lost
                if lost and len(edges) > 2:
                    lost = stream_of(sentence.entry[first_byte:last_byte]).lost
                own = ids[first:last]
                tokens = zip(own.tolist(), nats.tolist(), strict=True) if by_token else ()
                word, bits = worst_words.of(sentence.texts[at], own, nats) if worst else ("", 0)
                line = LineScore(
                    float(nats.sum()),
                    last - first,
                    last_byte - first_byte,
                    lost,
                    model.tokenizer.folds,
                    text=sentence.texts[at],
                    by_token=[(label(token), -cost) for token, cost in tokens],
                    by_word=by_region[at] if by_region else [],
                    worst_word=word,
                    worst_word_bits=bits,
                )
                scores.append(line)
            yield scores


def _after(contexts: Iterable[str], lines: Iterable[str]) -> Iterator[list[str]]:
    missing: Any = object()
    for context, line in zip_longest(contexts, lines, fillvalue=missing):
        if line is missing or context is missing:
            raise UserError("the texts and their contexts differ in number: give one for each")
        yield [context, line] if checked(context) else [line]


def _groups(model: TextModel, sentences: Iterable[Sequence[str]]) -> Iterator[list[Sentence]]:
    group, characters = [], 0
    for regions in sentences:
        group.append(Sentence(model, list(map(checked, regions))))
        characters += sum(map(len, regions))
        if len(group) == _MOST_LINES or characters >= _MOST_CHARACTERS:
            yield group
            group, characters = [], 0
    yield group


def _streams(model: TextModel, blocks: list[bytes]) -> list[Stream]:
    """Tokenized together, which is several times faster, and then cut at the lines' ends."""
    whole = model.stream(b"".join(blocks))
    if len(blocks) == 1:
        return [whole]
    ends = np.flatnonzero(np.isin(whole.ids, [model.tokenizer.newline_id, model.tokenizer.end_id]))
    ends_before = np.cumsum([0, *(block.count(b"\n") + block.count(END_BYTE) for block in blocks)])
    # Only a line alone tells which one lost a word, or spelled out <eos>.
    if whole.lost or len(ends) != ends_before[-1] + 1:
        return list(map(model.stream, blocks))
    spans = zip(pairwise(ends[ends_before].tolist()), blocks, strict=True)
    return [Stream(whole.ids[start : end + 1], len(block), 0) for (start, end), block in spans]


def _measured(
    predictor: Predictor, measure: Measure, lines: list[np.ndarray], is_padded: bool
) -> list[np.ndarray]:
    """For each line, [T, figures]."""
    by_length = sorted(range(len(lines)), key=lambda i: len(lines[i]))
    short = [i for i in by_length if len(lines[i]) <= _LONG_LINE]
    batches = [(short[first : first + _ROWS], _ROWS) for first in range(0, len(short), _ROWS)]
    batches += [([i], 1) for i in by_length[len(short) :]]
    found: dict[int, np.ndarray] = {}
    for chosen, rows in batches:
        some = [lines[i] for i in chosen]
        results = _side_by_side(predictor, measure, some, rows if is_padded else None)
        found |= zip(chosen, results, strict=True)
    return [found[index] for index in range(len(lines))]


def _side_by_side(
    predictor: Predictor, measure: Measure, lines: list[np.ndarray], padded_rows: int | None
) -> list[np.ndarray]:
    longest, rows = max(map(len, lines)) - 1, padded_rows or len(lines)
    # A compiled model gets one shape whatever the neighbours are, so that they cannot change even
    # a score's rounding. One that takes more tokens at once gets no more than the lines hold.
    tokens_per_call = min(measure.tokens_per_call // 16, longest * rows)
    window = max(tokens_per_call, _LEAST_TOKENS_PER_CALL) // rows
    window = window if padded_rows else min(window, longest)
    ids = np.zeros((rows, longest + window), np.int32)
    for row, line in enumerate(lines):
        ids[row, : len(line)] = line
    state, figures = predictor.initial_state(rows), np.empty(0)
    for start in range(0, longest, window):
        tokens, targets = (ids[:, at : at + window] for at in (start, start + 1))
        part, state = measure.of(tokens, targets, state)
        part = part.reshape(rows, window, -1)
        figures = figures if start else np.empty((*ids.shape, part.shape[2]))
        figures[:, start : start + window] = part
    return [figures[row, : len(line) - 1] for row, line in enumerate(lines)]
