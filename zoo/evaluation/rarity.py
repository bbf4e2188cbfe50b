"""How rare a record's cost is among a run's validation records, allowing for its length.

A long record costs more than a short one, and varies less for each byte. So a record of n bytes
is judged by

    z = (nats - mean(n)) / deviation(n)

It is rare if its z is above all but a share of those of validation records of about its length.
That threshold is an order statistic, so it assumes nothing of the shape of their spread
(split conformal prediction).
"""

import bisect
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from data_prep.errors import UserError
from data_prep.progress import Progress
from data_prep.tokenizers.words import UNKNOWN_NAME
from zoo.evaluation.lines import LineScore, score_regions
from zoo.evaluation.methods import held_out
from zoo.store.model_source import ModelSource
from zoo.text_model import TextModel

# With this many records above a threshold, it flags from half to twice the share 4 times in 5.
_ABOVE_A_THRESHOLD = 4
_MOST_GROUPS = 6  # of records by length, each with a threshold of its own
_ENOUGH_ABOVE = 60  # records above the thresholds; past that, no more are scored
_FITTING_ROUNDS = 4
_LEAST_VARIANCE = 0.01  # in squared nats, for records that all cost the same
_ROUNDING = 1e-3  # of z: a record that ties with the threshold is not above it


def validation_texts(source: ModelSource, of_records: bool, progress: Progress) -> list[str]:
    """Returns the validation text's documents if `of_records`, or else its lines. None is blank."""
    if not (source.has_held_out_text or source.card.settings.get("data.corpus")):
        raise UserError(
            f"--rarer-than needs a run's validation text, and {source.name} holds none: name the "
            "run itself, or use --worst"
        )
    ids = held_out(source, "valid", progress).ids
    tokenizer = source.tokenizer
    parts = np.split(ids, np.flatnonzero(ids == tokenizer.end_id))
    documents = [tokenizer.decode(part[1:].tolist()) for part in parts]
    if not of_records or source.card.reading.documents == "stream":
        documents = [line for document in documents for line in document.split("\n")]
    return [text for text in documents if text.strip()]


class Rarity:
    """Thresholds on z, fitted to the scores of usual records, that tell which others are rare."""

    def __init__(self, usual: Sequence[LineScore], share: float, unknown_nats: float) -> None:
        """`unknown_nats` is added for each unknown word, which would otherwise come cheap."""
        self._unknown_nats = unknown_nats
        usual = sorted(usual, key=lambda line: line.bytes)
        sizes = np.array([line.bytes for line in usual], float)
        nats = np.array([*map(self._cost, usual)])
        self._mean, self._variance = _fit_mean_and_variance(sizes, nats)
        z = self._standardized(sizes, nats)
        groups = min(max(int(share * len(usual) / _ABOVE_A_THRESHOLD), 1), _MOST_GROUPS)
        self._thresholds = [_threshold(group, share) for group in np.array_split(z, groups)]
        # The most bytes in each group. The last has no limit.
        self._longest = [group[-1] for group in np.array_split(sizes, groups)[:-1]]

    @classmethod
    def measured(
        cls, model: TextModel, name: str, texts: Sequence[str], share: float, end: bool
    ) -> Self:
        """Scores as many of the validation `texts` as are needed, and fits thresholds to them."""
        if _allowed_above(len(texts), share) < 1:
            least = _rounded_up(100 / (len(texts) + 1))
            raise UserError(
                f"{name} has {len(texts):,} validation record(s), so the least that --rarer-than "
                f"can tell is {least}%: ask for that, or train with more validation text"
            )
        enough = math.ceil(_ENOUGH_ABOVE / share)
        places = np.linspace(0, len(texts) - 1, min(len(texts), enough)).round().astype(int)
        sentences = ([texts[at]] for at in places)
        scored = score_regions(model, sentences, by_token=False, end=end, worst_word=False)
        # An unknown word is taken to be one of as many again as are known.
        is_word_model = model.tokenizer.kind == "word"
        unknown_nats = math.log(model.tokenizer.vocab_size) if is_word_model else 0
        return cls([line for (line,) in scored], share, unknown_nats)

    def is_rare(self, line: LineScore) -> bool:
        threshold = self._thresholds[bisect.bisect_left(self._longest, line.bytes)]
        return bool(self._standardized(line.bytes, self._cost(line)) > threshold)

    def _cost(self, line: LineScore) -> float:
        # The validation text comes back from its tokens with <unk> for such words.
        return line.nats + self._unknown_nats * (line.lost + line.text.count(UNKNOWN_NAME))

    def _standardized(self, size: Any, nats: Any) -> Any:
        """Returns z, of one record or of arrays of them."""
        a, b = self._mean
        c, d, e = self._variance
        return (nats - a - b * size) / (_LEAST_VARIANCE + c + d * size + e * size**2) ** 0.5


def _fit_mean_and_variance(sizes: np.ndarray, nats: np.ndarray) -> tuple[list[float], list[float]]:
    """Fits mean(n) = a + b n, and variance(n) = c + d n + e n², by weighted least squares.

    The variance's terms are those of a record's ends, of each byte, and of its subject.
    """
    from scipy.optimize import nnls

    powers = sizes[:, None] ** [0, 1, 2]
    variances = sizes + 1
    for _ in range(_FITTING_ROUNDS):
        deviations = np.sqrt(variances)
        mean, _ = nnls(powers[:, :2] / deviations[:, None], nats / deviations)
        squares = (nats - powers[:, :2] @ mean) ** 2
        variance, _ = nnls(powers / variances[:, None], squares / variances)
        variances = powers @ variance + _LEAST_VARIANCE
    return mean.tolist(), variance.tolist()


def _allowed_above(records: int, share: float) -> int:
    """Returns k, the number of the records that may lie at or above the threshold.

    A new record is above the k-th highest of n with the probability k / (n + 1).
    """
    return math.floor(share * (records + 1) + 1e-9)


def _threshold(z: np.ndarray, share: float) -> float:
    rank = min(_allowed_above(len(z), share), len(z))
    return float(np.sort(z)[-rank]) + _ROUNDING


def _rounded_up(percent: float) -> str:
    """Returns the number rounded up to two significant digits."""
    decimals = max(1 - math.floor(math.log10(percent)), 0)
    return f"{math.ceil(percent * 10**decimals - 1e-9) / 10**decimals:.{decimals}f}"
