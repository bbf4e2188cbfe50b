"""Drawing text from any model, one compiled step a token."""

from collections.abc import Iterable, Iterator
from typing import Annotated

import numpy as np
from pydantic import Field

from data_prep.tokenizers import StreamDecoder
from zoo.contract import Predictor, State, log_softmax
from zoo.inference.healing import cuts_of
from zoo.settings.base import Count, Settings
from zoo.text_model import TextModel, check_count

_PROMPT_WINDOW = 64


class Sampling(Settings):
    """The settings of generating: how much to write, and how each token is drawn."""

    tokens: Annotated[int, Field(ge=0)] = 200
    samples: Annotated[int, Field(ge=1, le=1024)] = 1
    temperature: Annotated[float, Field(ge=0)] = 1.0  # 0 is greedy
    top_k: Count | None = None
    top_p: Annotated[float, Field(gt=0, le=1)] | None = None
    seed: Annotated[int, Field(ge=0)] | None = None
    stop_at_end: bool = False
    allow_unknown: bool = True


def odds(logits: np.ndarray, sampling: Sampling) -> np.ndarray:
    """logits [B, V] -> what to draw in proportion to: after temperature, top-k and then top-p."""
    top_k = sampling.top_k if sampling.temperature else 1
    shifted = np.subtract(logits, logits.max(-1, keepdims=True), dtype=np.float64)
    if sampling.temperature not in (0, 1):
        with np.errstate(over="ignore"):
            p = np.exp(shifted / sampling.temperature)
    else:
        p = np.exp(shifted)
    if top_k or sampling.top_p:
        order = np.argsort(-shifted, axis=-1, kind="stable")
        ranked = np.take_along_axis(p, order, -1)
        if top_k:
            ranked[:, top_k:] = 0
        if sampling.top_p:  # the fewest tokens that together reach top_p
            before = np.cumsum(ranked, -1) - ranked
            enough = (sampling.top_p - 1e-7) * ranked.sum(-1, keepdims=True)
            ranked[before >= enough] = 0
            ranked[:, 0] = 1
        np.put_along_axis(p, order, ranked, -1)
    return p


class _FirstTokens:
    """Every token that could be the first to go past a prompt, over all the prompt's cuts."""

    def __init__(self, model: TextModel, prompt: str, state: State) -> None:
        self.cuts = cuts_of(model, prompt)
        log_p, states = read_texts(model.predictor, [cut.ids for cut in self.cuts], state)
        self.states = np.concatenate(states)
        self.tokens = np.concatenate([cut.allowed for cut in self.cuts])
        self.cut_of = np.repeat(range(len(self.cuts)), [len(cut.allowed) for cut in self.cuts])
        rows = zip(log_p, self.cuts, strict=True)
        self.logits = np.concatenate([row[cut.allowed] for row, cut in rows])


def draw_tokens(
    model: TextModel, prompt: str, sampling: Sampling
) -> tuple[list[str], Iterator[np.ndarray]]:
    """Returns the end of the prompt that each sample's first token repeats, and the draws.

    The draws never end. Each is an array with the next token of every sample.
    """
    random = np.random.default_rng(sampling.seed)
    start = _FirstTokens(model, prompt, model.predictor.writing_state())
    # A lossless tokenizer's <unk> stands for no text at all.
    bars_unknown = model.tokenizer.kind in ("bpe", "unigram") or not sampling.allow_unknown
    barred = np.zeros(model.tokenizer.vocab_size, np.float32)
    if bars_unknown and model.tokenizer.unknown_id is not None:
        barred[model.tokenizer.unknown_id] = -np.inf

    def draw(rows: Iterable[np.ndarray]) -> list[int]:
        """Draw a token from each row, which holds running sums of odds.

        It makes few NumPy calls, since together they cost as much as a model's step.
        """
        return [row.searchsorted(random.random() * row[-1], "right") for row in rows]

    def keep_drawing(tokens: np.ndarray, state: State) -> Iterator[np.ndarray]:
        while True:
            yield tokens
            logits, state = model.predictor.step(tokens[:, None], state)
            next_odds = odds(logits[:, 0] + barred, sampling)
            tokens = np.array(draw(next_odds.cumsum(-1)), np.int32)

    first_odds = odds(start.logits[None] + barred[start.tokens], sampling)
    first = draw([*first_odds.cumsum(-1)] * sampling.samples)
    cuts = start.cut_of[first]
    repeated = [start.cuts[cut].taken_back for cut in cuts]
    return repeated, keep_drawing(start.tokens[first].astype(np.int32), start.states[cuts])


def generate(model: TextModel, prompt: str, sampling: Sampling) -> Iterator[list[str]]:
    """Yields the next piece of every sample, a token at a time. A piece is whole characters."""
    repeated, draws = draw_tokens(model, prompt, sampling)
    # A word's token brings its own space, unless the prompt already ends in one.
    no_space = not prompt or prompt[-1].isspace()
    decoders = [StreamDecoder(model.tokenizer, no_space and not text) for text in repeated]
    ended = [False] * sampling.samples
    end = model.boundary_id
    for _, tokens in zip(range(sampling.tokens), map(np.ndarray.tolist, draws), strict=False):
        if sampling.stop_at_end:
            ended = [done or token == end for done, token in zip(ended, tokens, strict=True)]
            if all(ended):
                return
        steps = zip(decoders, tokens, repeated, ended, strict=True)
        yield ["" if done else d.push(token).removeprefix(text) for d, token, text, done in steps]
        repeated = [""] * sampling.samples


def continuations(model: TextModel, prompt: str, sampling: Sampling) -> list[str]:
    """The whole text that each sample adds to the prompt."""
    pieces = [[""] * sampling.samples, *generate(model, prompt, sampling)]
    return ["".join(sample) for sample in zip(*pieces, strict=True)]


def next_tokens(model: TextModel, prompt: str, count: int) -> list[tuple[str, float, str]]:
    """The likeliest tokens, each with its probability and the end of the prompt that it repeats."""
    check_count(count)
    start = _FirstTokens(model, prompt, model.predictor.initial_state(1))
    shares = np.exp(log_softmax(start.logits))
    p = np.bincount(start.tokens, shares)  # a token that several cuts allow is listed once
    by_share = np.argsort(shares)
    cut_of = dict(zip(start.tokens[by_share].tolist(), start.cut_of[by_share], strict=True))
    ranked = [i for i in np.argsort(-p, kind="stable").tolist() if i in cut_of][:count]
    label = model.tokenizer.label
    return [(label(i), float(p[i]), start.cuts[cut_of[i]].taken_back) for i in ranked]


def read_texts(
    predictor: Predictor, texts: list[list[int]], state: State
) -> tuple[list[np.ndarray], list[State]]:
    """Read each text from `state`. Returns a row of log-probabilities and a state for each.

    A row [V] holds ln p of the text followed by each token. What the texts share is read once, and
    its probability left out. Only two shapes are ever compiled, whatever the texts' length.
    """
    columns = list(zip(*texts, strict=False))
    differing = (at for at, ids in enumerate(columns) if len(set(ids)) > 1)
    # The last shared token is read again for each text, which may end with it.
    shared = next(differing, len(columns)) - 1
    start = shared - shared % _PROMPT_WINDOW
    for window in np.array(texts[0][:start], np.int32).reshape(-1, 1, _PROMPT_WINDOW):
        _, state = predictor.nats(window, window, state)
    for token in texts[0][start:shared]:
        _, state = predictor.step(np.array([[token]], np.int32), state)
    results, states = [], []
    for text in texts:
        log_p = np.zeros(max(text) + 1)  # the first of these tokens is shared, and costs nothing
        own = state
        for token in text[shared:]:
            logits, own = predictor.step(np.array([[token]], np.int32), own)
            log_p = log_p[token] + log_softmax(logits[0, 0].astype(np.float64))
        results.append(log_p)
        states.append(own)
    return results, states
