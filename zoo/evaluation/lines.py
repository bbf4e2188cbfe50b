"""Scoring many short texts, each on its own: from a boundary, up to and including its end."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from data_prep.cleaning import END_BYTE, clean_entry
from data_prep.tokens import Stream, encode_stream
from zoo.contract import Predictor
from zoo.evaluation.scorer import Score, summed
from zoo.text_model import TextModel, checked

_ROWS = 32
_LEAST_TOKENS_PER_CALL = Predictor.tokens_per_call // 4  # a quarter, to pad less
_LONG_LINE = 512  # tokens, past which a line is scored in a row of its own
_MOST_LINES, _MOST_CHARACTERS = 4096, 1 << 20  # held at once, to be sorted by length
_BYTES_AT_ONCE = 1 << 18  # of one line, given to the tokenizer


@dataclass(frozen=True, kw_only=True)
class LineScore(Score):
    text: str
    by_token: list[tuple[str, float]]  # each token and its log-probability

    @property
    def log_probability(self) -> float:
        return -self.nats


def score_lines(
    model: TextModel, lines: Iterable[str], by_token: bool = True
) -> Iterator[LineScore]:
    """In the order given. Without `by_token` that list is empty, as it is many times the text."""
    label = cache(model.tokenizer.label)
    for group in _groups(lines):
        texts = group if model.reading.exact else [clean_entry(line) for line in group]
        streams = _streams(model, [model.entry_bytes(text) for text in texts])
        scored = _nats(model.predictor, [stream.ids for stream in streams])
        for text, stream, nats in zip(texts, streams, scored, strict=True):
            ids, scores = (stream.ids[1:].tolist(), (-nats).tolist()) if by_token else ([], [])
            tokens = list(zip(map(label, ids), scores, strict=True))
            yield LineScore(**vars(summed(nats, stream)), text=text, by_token=tokens)


def _groups(lines: Iterable[str]) -> Iterator[list[str]]:
    if isinstance(lines, bytes) or not isinstance(lines, Iterable):
        lines = [lines]  # to be refused as any other non-string is
    group, characters = [], 0
    for line in lines:
        group.append(checked(line))
        characters += len(line)
        if len(group) == _MOST_LINES or characters >= _MOST_CHARACTERS:
            yield group
            group, characters = [], 0
    yield group


def _streams(model: TextModel, blocks: list[bytes]) -> list[Stream]:
    """Tokenized together, which is several times faster, and then cut at the lines' ends."""
    whole = _stream(model, b"".join(blocks))
    if len(blocks) == 1:
        return [whole]
    ends = np.flatnonzero(np.isin(whole.ids, [model.tokenizer.newline_id, model.tokenizer.end_id]))
    ends_before = np.cumsum([0, *(block.count(b"\n") + block.count(END_BYTE) for block in blocks)])
    # Only a line alone tells which one lost a word, or spelled out <eos>.
    if whole.lost or len(ends) != ends_before[-1] + 1:
        return [_stream(model, block) for block in blocks]
    spans = zip(itertools.pairwise(ends[ends_before].tolist()), blocks, strict=True)
    return [Stream(whole.ids[start : end + 1], len(block), 0) for (start, end), block in spans]


def _stream(model: TextModel, block: bytes) -> Stream:
    chunks = (block[at : at + _BYTES_AT_ONCE] for at in range(0, len(block), _BYTES_AT_ONCE))
    return encode_stream(chunks, model.tokenizer, model.reading)


def _nats(predictor: Predictor, lines: list[np.ndarray]) -> list[np.ndarray]:
    by_length = sorted(range(len(lines)), key=lambda i: len(lines[i]))
    short = [i for i in by_length if len(lines[i]) <= _LONG_LINE]
    batches = [(short[first : first + _ROWS], _ROWS) for first in range(0, len(short), _ROWS)]
    batches += [([i], 1) for i in by_length[len(short) :]]
    nats: dict[int, np.ndarray] = {}
    for chosen, rows in batches:
        nats |= zip(chosen, _side_by_side(predictor, [lines[i] for i in chosen], rows), strict=True)
    return [nats[index] for index in range(len(lines))]


def _side_by_side(predictor: Predictor, lines: list[np.ndarray], rows: int) -> list[np.ndarray]:
    longest = max(map(len, lines)) - 1
    # A compiled model gets one shape whatever the neighbours are, so that they cannot change even
    # a score's rounding. One that takes more tokens at once gets no more than the lines hold.
    tokens_per_call = min(predictor.tokens_per_call // 16, longest * rows)
    window = max(tokens_per_call, _LEAST_TOKENS_PER_CALL) // rows
    ids = np.zeros((rows, longest + window), np.int32)
    for row, line in enumerate(lines):
        ids[row, : len(line)] = line
    state, nats = predictor.initial_state(rows), np.empty(ids.shape)
    for start in range(0, longest, window):
        tokens, targets = (ids[:, at : at + window] for at in (start, start + 1))
        nats[:, start : start + window], state = predictor.nats(tokens, targets, state)
    return [nats[row, : len(line) - 1] for row, line in enumerate(lines)]
