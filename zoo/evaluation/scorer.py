"""The one measure: every token scored once, from a boundary, with state carried and dropout off."""

import math
from dataclasses import dataclass, field

import numpy as np

from data_prep.progress import Progress
from data_prep.tokens import Stream
from zoo.contract import Predictor

EXACT_UP_TO = 300_000  # tokens that are scored in one row unless rows are asked for
WARM_UP = 256  # tokens that a later row reads, unscored, before its own
_LARGEST_EXPONENT = 700.0


@dataclass(frozen=True)
class Score:
    """What a text cost a model: its total -ln p in nats, and its size in tokens and in bytes."""

    nats: float
    tokens: int
    bytes: int
    lost: int = 0  # tokens that do not give their text back, such as words outside the vocabulary
    folded: bool = False  # whether the tokenizer drops the case, or the spaces at punctuation
    # Fields, and not properties, so that a data frame of scores has them too.
    perplexity: float = field(init=False)
    bpb: float = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "perplexity", perplexity(self.nats / max(self.tokens, 1)))
        object.__setattr__(self, "bpb", self.nats / math.log(2) / max(self.bytes, 1))

    @property
    def is_lossy(self) -> bool:
        return bool(self.lost) or self.folded

    def figures(self, prefix: str = "") -> dict[str, float]:
        """Returns the perplexity and the bits per byte, by their metrics' names.

        Lost text is cheap to predict, so a lossy score's bits per byte go under a key of their own.
        """
        figures = {"perplexity": self.perplexity}
        if self.is_lossy:
            figures |= {"bpb_lossy": self.bpb, "unknown_rate": self.lost / max(self.tokens, 1)}
        else:
            figures["bpb"] = self.bpb
        return {prefix + key: value for key, value in figures.items()}


def perplexity(loss: float) -> float:
    return math.exp(min(loss, _LARGEST_EXPONENT))


def score(predictor: Predictor, stream: Stream, rows: int | None = None) -> Score:
    return summed(token_nats(predictor, stream.ids, rows), stream)


def summed(nats: np.ndarray, stream: Stream) -> Score:
    """Adds up the nats of each of a stream's tokens into its score."""
    total = float(nats.sum(dtype=np.float64))
    return Score(total, stream.tokens, stream.bytes, stream.lost, stream.folded)


def quick_rows(tokens: int) -> int:
    """Returns as many rows as keep the warm-up a small part of the work."""
    return min(max(tokens // (8 * WARM_UP), 1), Predictor.most_rows)


def token_nats(
    predictor: Predictor, ids: np.ndarray, rows: int | None = None, progress: Progress | None = None
) -> np.ndarray:
    """Returns -ln p of each of ids[1:]. One row is exact; more are faster, and within 0.1%."""
    count = len(ids) - 1
    predictor = predictor.for_text(ids)
    if predictor.needs_one_row:
        rows = 1
    elif not rows:
        rows = 1 if count <= EXACT_UP_TO else predictor.most_rows
    rows = min(rows, max(count // (2 * WARM_UP), 1))
    # Row r reads from r * stride on. Its first WARM_UP tokens are the last of the row before.
    overlap = WARM_UP if rows > 1 else 0
    stride = math.ceil((count - overlap) / rows)
    window = max(predictor.tokens_per_call // rows, 1)
    row = np.arange(rows)[:, None]
    nats = np.empty(count, np.float32)
    state = predictor.initial_state(rows)
    for start in range(0, stride + overlap, window):
        if progress:
            progress.advance("scoring", start, stride + overlap)
        offsets = start + np.arange(window)
        positions = row * stride + offsets
        inside = np.minimum(positions, count - 1)  # padding keeps one shape, and is not counted
        tokens = np.asarray(ids[inside], np.int32)
        targets = np.asarray(ids[inside + 1], np.int32)
        window_nats, state = predictor.nats(tokens, targets, state)
        is_warm = (offsets >= overlap) | (row == 0)
        counted = is_warm & (positions < count) & (offsets < stride + overlap)
        nats[positions[counted]] = window_nats[counted]
    return nats
