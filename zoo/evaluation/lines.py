"""Scoring many short texts, each on its own: from a boundary, up to and including its end."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from data_prep.cleaning import END_BYTE, clean_entry
from data_prep.errors import UserError
from data_prep.tokens import Stream
from zoo.contract import Predictor, State
from zoo.evaluation.scorer import Score
from zoo.evaluation.words import WordReader, WordScore
from zoo.text_model import TextModel, checked

# tokens, targets, state -> one or more figures for each target, and the state
Measure = Callable[[np.ndarray, np.ndarray, State], tuple[np.ndarray, State]]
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

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "log_probability", -self.nats)


def score_lines(
    model: TextModel,
    lines: Iterable[str],
    by_token: bool = True,
    *,
    by_word: bool = False,
    contexts: Iterable[str] | None = None,
    end: bool = True,
) -> Iterator[LineScore]:
    """In the order given. Each line's context is read first, and is not scored.

    The lists by token and by word are empty unless asked for, as they are many times the text.
    """
    label, predictor = cache(model.tokenizer.label), model.predictor
    words = WordReader(model) if by_word else None
    cleaned = str if model.reading.exact else clean_entry
    for group in _groups(lines, contexts):
        texts, before = ([pair[side] and cleaned(pair[side]) for pair in group] for side in (0, 1))
        entries = [model.entry_bytes(_gap(c, t) + t) for c, t in zip(before, texts, strict=True)]
        read = [model.prompt_ids(context) if context else [model.boundary_id] for context in before]
        if words:
            pieces = list(map(words.pieces, entries))
            streams = [
                Stream(
                    np.concatenate([[0], *(p.ids for p in own)]), len(e), sum(p.lost for p in own)
                )
                for e, own in zip(entries, pieces, strict=True)
            ]
        else:
            streams = (
                list(map(model.continuing_stream, entries))
                if any(before)
                else _streams(model, entries)
            )
        rows = [
            np.concatenate([np.array(ids, s.ids.dtype), s.ids[1:]])
            for ids, s in zip(read, streams, strict=True)
        ]
        measured = _measured(predictor, words.measure if words else None, rows)
        for i, stream in enumerate(streams):
            own, count = measured[i][len(read[i]) - 1 :], stream.tokens - (not end)
            nats, ids = own[:count, 0], stream.ids[1 : count + 1]
            yield LineScore(
                float(nats.sum()),
                count,
                stream.bytes - (not end),
                stream.lost,
                model.tokenizer.folds,
                text=texts[i],
                by_token=[*zip(map(label, ids.tolist()), (-nats).tolist(), strict=True)]
                if by_token
                else [],
                by_word=list(words.scores(group[i][0], pieces[i], own)) if words else [],
            )


def _gap(context: str, text: str) -> str:
    return " " if context[-1:].strip() and text[:1].strip() else ""


def _groups(
    lines: Iterable[str], contexts: Iterable[str] | None
) -> Iterator[list[tuple[str, str]]]:
    group, characters, missing = [], 0, object()
    pairs = (
        ((line, "") for line in lines)
        if contexts is None
        else itertools.zip_longest(lines, contexts, fillvalue=missing)
    )
    for line, context in pairs:
        if line is missing or context is missing:
            raise UserError("the texts and their contexts differ in number: give one for each")
        group.append((checked(line), checked(context)))
        characters += sum(map(len, group[-1]))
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
    spans = zip(itertools.pairwise(ends[ends_before].tolist()), blocks, strict=True)
    return [Stream(whole.ids[start : end + 1], len(block), 0) for (start, end), block in spans]


def _measured(
    predictor: Predictor, measure: Measure | None, lines: list[np.ndarray]
) -> list[np.ndarray]:
    """For each line, [T, figures]. With no `measure`, the one figure is the nats."""
    by_length = sorted(range(len(lines)), key=lambda i: len(lines[i]))
    short = [i for i in by_length if len(lines[i]) <= _LONG_LINE]
    batches = [(short[first : first + _ROWS], _ROWS) for first in range(0, len(short), _ROWS)]
    batches += [([i], 1) for i in by_length[len(short) :]]
    found: dict[int, np.ndarray] = {}
    for chosen, rows in batches:
        results = _side_by_side(predictor, measure, [lines[i] for i in chosen], rows)
        found |= zip(chosen, results, strict=True)
    return [found[index] for index in range(len(lines))]


def _side_by_side(
    predictor: Predictor, measure: Measure | None, lines: list[np.ndarray], rows: int
) -> list[np.ndarray]:
    longest = max(map(len, lines)) - 1
    # A compiled model gets one shape whatever the neighbours are, so that they cannot change even
    # a score's rounding. One that takes more tokens at once gets no more than the lines hold.
    tokens_per_call = 0 if measure else min(predictor.tokens_per_call // 16, longest * rows)
    window = max(tokens_per_call, _LEAST_TOKENS_PER_CALL) // rows
    ids = np.zeros((rows, longest + window), np.int32)
    for row, line in enumerate(lines):
        ids[row, : len(line)] = line
    state, figures = predictor.initial_state(rows), np.empty(0)
    for start in range(0, longest, window):
        tokens, targets = (ids[:, at : at + window] for at in (start, start + 1))
        part, state = (measure or predictor.nats)(tokens, targets, state)
        part = part.reshape(rows, window, -1)
        figures = figures if start else np.empty((*ids.shape, part.shape[2]))
        figures[:, start : start + window] = part
    return [figures[row, : len(line) - 1] for row, line in enumerate(lines)]
