"""Drawing text from any model, one compiled step a token."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
from pydantic import Field

from data_prep.tokenizers import StreamDecoder
from zoo.models.contract import Predictor, State, log_softmax
from zoo.models.text_model import TextModel
from zoo.settings.base import Count, Settings

_PROMPT_WINDOW = 64


class Sampling(Settings):
    tokens: Annotated[int, Field(ge=0)] = 200
    samples: Annotated[int, Field(ge=1, le=1024)] = 1
    temperature: Annotated[float, Field(ge=0)] = 1.0  # 0 is greedy
    top_k: Count | None = None
    top_p: Annotated[float, Field(gt=0, le=1)] | None = None
    seed: Annotated[int, Field(ge=0)] | None = None
    stop_at_end: bool = False
    allow_unknown: bool = True


def probabilities(logits: np.ndarray, sampling: Sampling) -> np.ndarray:
    """logits [B, V] -> what to draw from: after temperature, then top-k, then top-p."""
    top_k = sampling.top_k if sampling.temperature else 1
    shifted = logits.astype(np.float64) - logits.max(-1, keepdims=True)
    with np.errstate(over="ignore"):
        p = np.exp(shifted / (sampling.temperature or 1))
    if top_k or sampling.top_p:
        order = np.argsort(-shifted, axis=-1, kind="stable")
        ranked = np.take_along_axis(p, order, -1)
        ranked[:, top_k or p.shape[1] :] = 0
        if sampling.top_p:  # the fewest tokens that together reach top_p
            before = np.cumsum(ranked, -1) - ranked
            ranked[before >= (sampling.top_p - 1e-7) * ranked.sum(-1, keepdims=True)] *= 0
            ranked[:, 0] = 1
        np.put_along_axis(p, order, ranked, -1)
    return p / p.sum(-1, keepdims=True)


def draw_tokens(model: TextModel, prompt: list[int], sampling: Sampling) -> Iterator[np.ndarray]:
    """One id for each sample, again and again."""
    random = np.random.default_rng(sampling.seed)
    logits, state = _read(model.predictor, prompt, sampling.samples)
    while True:
        cumulative = np.cumsum(probabilities(_allowed(model, logits, sampling), sampling), -1)
        lots = random.random((sampling.samples, 1)) * cumulative[:, -1:]
        tokens = (cumulative <= lots).sum(-1, dtype=np.int32)
        yield tokens
        logits, state = model.predictor.step(tokens[:, None], state)
        logits = logits[:, 0]


def generate(model: TextModel, prompt: str, sampling: Sampling) -> Iterator[list[str]]:
    """The continuation in pieces, one for each sample at a time, all whole characters."""
    ids = model.prompt_ids(prompt)
    # A word's token brings its own space, unless the prompt already ends in one.
    no_space = not prompt or prompt[-1].isspace()
    decoders = [StreamDecoder(model.tokenizer, no_space) for _ in range(sampling.samples)]
    ended = np.zeros(sampling.samples, bool)
    for _, tokens in zip(range(sampling.tokens), draw_tokens(model, ids, sampling), strict=False):
        ended |= sampling.stop_at_end & (tokens == model.boundary_id)
        if ended.all():
            return
        steps = zip(decoders, tokens.tolist(), ended, strict=True)
        yield ["" if done else decoder.push(token) for decoder, token, done in steps]


def continuations(model: TextModel, prompt: str, sampling: Sampling) -> list[str]:
    pieces = [[""] * sampling.samples, *generate(model, prompt, sampling)]
    return ["".join(sample) for sample in zip(*pieces, strict=True)]


def likeliest(model: TextModel, prompt: str, count: int) -> list[tuple[str, float]]:
    logits, _ = _read(model.predictor, model.prompt_ids(prompt), 1)
    p = np.exp(log_softmax(logits[0].astype(np.float64)))
    return [(model.tokenizer.label(i), float(p[i])) for i in np.argsort(-p, kind="stable")[:count]]


def _read(predictor: Predictor, ids: list[int], rows: int) -> tuple[np.ndarray, State]:
    """The logits [rows, V] after `ids`. Only two shapes are ever compiled, whatever its length."""
    tokens, state, start = (
        np.tile(np.array(ids, np.int32), (rows, 1)),
        predictor.initial_state(rows),
        0,
    )
    while len(ids) - start > _PROMPT_WINDOW:
        window = tokens[:, start : start + _PROMPT_WINDOW]
        _, state = predictor.nats(window, window, state)
        start += _PROMPT_WINDOW
    for position in range(start, len(ids)):
        logits, state = predictor.step(tokens[:, position : position + 1], state)
    return logits[:, 0], state


def _allowed(model: TextModel, logits: np.ndarray, sampling: Sampling) -> np.ndarray:
    tokenizer = model.tokenizer
    # A lossless tokenizer's <unk> stands for no text at all.
    meaningless = tokenizer.kind in ("bpe", "unigram")
    if tokenizer.unknown_id is not None and (meaningless or not sampling.allow_unknown):
        logits = logits.copy()
        logits[:, tokenizer.unknown_id] = -np.inf
    return logits
