"""Scoring many short texts, each on its own: from a boundary, up to and including its end."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from data_prep.cleaning import END_BYTE, clean_entry
from data_prep.tokens import Stream, encode_stream
from zoo.evaluation.scorer import Score, summed, token_nats
from zoo.models.contract import Predictor
from zoo.models.text_model import TextModel, checked

# One shape whatever the neighbours are, so that they cannot change even a score's rounding.
_ROWS, _WINDOW = 32, 8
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
        streams = [_stream(model, text) for text in texts]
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


def _stream(model: TextModel, text: str) -> Stream:
    block = text.encode() + (b"\n" if model.reading.documents == "stream" else END_BYTE)
    if model.reading.documents == "lines":
        block = block.replace(b"\n", END_BYTE)
    chunks = (block[at : at + _BYTES_AT_ONCE] for at in range(0, len(block), _BYTES_AT_ONCE))
    return encode_stream(chunks, model.tokenizer, model.reading)


def _nats(predictor: Predictor, lines: list[np.ndarray]) -> list[np.ndarray]:
    nats = {
        i: token_nats(predictor, ids, 1) for i, ids in enumerate(lines) if len(ids) > _LONG_LINE
    }
    short = sorted(set(range(len(lines))) - nats.keys(), key=lambda i: len(lines[i]))
    for first in range(0, len(short), _ROWS):
        chosen = short[first : first + _ROWS]
        longest = len(lines[chosen[-1]]) - 1
        ids = np.zeros((_ROWS, longest + _WINDOW), np.int32)
        for row, index in enumerate(chosen):
            ids[row, : len(lines[index])] = lines[index]
        state, windows = predictor.initial_state(_ROWS), []
        for start in range(0, longest, _WINDOW):
            tokens, targets = (ids[:, at : at + _WINDOW] for at in (start, start + 1))
            window, state = predictor.nats(tokens, targets, state)
            windows.append(window)
        whole = np.concatenate(windows, axis=1)
        nats |= {index: whole[row, : len(lines[index]) - 1] for row, index in enumerate(chosen)}
    return [nats[index] for index in range(len(lines))]
