"""Scoring many short texts, each on its own: from a boundary, up to and including its end."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from data_prep.cleaning import END_BYTE, clean_entry
from data_prep.tokens import Stream
from zoo.evaluation.scorer import Score, summed, token_nats
from zoo.models.contract import Predictor
from zoo.models.text_model import TextModel, checked

# One shape whatever the neighbours are, so that they cannot change even a score's rounding.
_ROWS, _WINDOW = 32, 8
_LONG_LINE = 512  # tokens, past which a line is scored in a row of its own
_SORTED_TOGETHER = 4096


@dataclass(frozen=True, kw_only=True)
class LineScore(Score):
    text: str
    by_token: list[tuple[str, float]]  # each token and its log-probability

    @property
    def log_probability(self) -> float:
        return -self.nats


def score_lines(model: TextModel, lines: Iterable[str]) -> Iterator[LineScore]:
    """In the order given."""
    remaining = iter(lines)
    while group := [checked(line) for line in itertools.islice(remaining, _SORTED_TOGETHER)]:
        texts = group if model.reading.exact else [clean_entry(line) for line in group]
        streams = _streams(model, texts)
        scored = _nats(model.predictor, [stream.ids for stream in streams])
        for text, stream, nats in zip(texts, streams, scored, strict=True):
            labels = map(model.tokenizer.label, stream.ids[1:].tolist())
            by_token = list(zip(labels, (-nats).tolist(), strict=True))
            yield LineScore(**vars(summed(nats, stream)), text=text, by_token=by_token)


def _streams(model: TextModel, texts: list[str]) -> list[Stream]:
    ending = b"\n" if model.reading.documents == "stream" else END_BYTE
    streams = []
    for text in texts:
        block = text.encode() + ending
        if model.reading.documents == "lines":
            block = block.replace(b"\n", END_BYTE)
        ids, lost = model.tokenizer.encode_block(block)
        streams.append(Stream(np.append(model.boundary_id, ids), len(block), lost))
    return streams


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
