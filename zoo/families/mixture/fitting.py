"""Fitting a mixture: counts and an index of the training text, and a gate on validation text."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from data_prep.progress import Progress
from data_prep.tokens import Prepared
from zoo.contract import Predictor
from zoo.families.mixture import matches, recent
from zoo.families.mixture.gate import Evidence, Gate
from zoo.families.mixture.gate_fitting import Examples, fit_gate, fixed_gate
from zoo.families.mixture.model import (
    FOLDS,
    LEAST,
    STRETCHES,
    MixtureModel,
    fold_of,
    offers,
    opening_of,
)
from zoo.families.mixture.reader import Reader
from zoo.families.mixture.settings import Mixture
from zoo.families.ngram.settings import NGram

MOST_FITTED_TOKENS = 80_000
_MOST_TOKENS_FOR_5_GRAMS = 5_000_000  # counting them takes about 200 bytes a token
_ROWS = 8  # passages that are read side by side
_PASSAGE = 64  # tokens that are read from a cold start, as a prompt or a line scored alone is
_PASSAGE_SHARE = 0.08  # of the examples; and as many again with the recent text forgotten
_KEY_PASSAGES = 64


def fit_mixture(
    settings: Mixture,
    prepared: Prepared,
    members: Sequence[Predictor],
    seed: int,
    progress: Progress,
) -> tuple[dict[str, np.ndarray], dict[str, int]]:
    """The arrays to store, and the parameters by part."""
    train, size = prepared.streams["train"].ids, prepared.tokenizer.vocab_size
    valid = np.asarray(prepared.streams["valid"].ids[: MOST_FITTED_TOKENS + 1], np.int32)
    order = settings.order or (5 if len(train) <= _MOST_TOKENS_FOR_5_GRAMS else 3)
    counted, sizes, _ = NGram(order=order).count(prepared, progress)
    arrays = {f"counts/{key}": array for key, array in counted.items()}
    arrays |= matches.index_of(train, size, progress)
    counts = np.bincount(train, minlength=size)
    arrays["frequencies"] = np.log(counts / len(train) + 1e-6).astype(np.float32)
    if members and settings.recent:
        arrays |= recent.key_map(_predictions(members, train), counts)
    reader = MixtureModel.from_arrays(settings, arrays, members, prepared.boundary_id).reader
    examples, positions = _examples(reader, valid, prepared.boundary_id, progress)
    gates = _gates(examples, positions, len(valid) - 1, len(members) + 1, seed, progress)
    arrays |= {f"gate/{key}": np.stack([getattr(g, key) for g in gates]) for key in Gate._fields}
    arrays |= {"fitted_tokens": np.array(len(valid) - 1), "fitted_opening": opening_of(valid)}
    return arrays, sizes | {"text": len(train) - 1, "gate": sum(w.size for w in gates[-1])}


def _gates(
    examples: Examples,
    positions: np.ndarray,
    tokens: int,
    members: int,
    seed: int,
    progress: Progress,
) -> list[Gate]:
    """One without each fold, and one with all. The first `tokens` examples are the running text."""
    alone = -np.log(examples.p[:tokens, :members] + LEAST).sum(0)
    gates, nats, folds = [], 0.0, fold_of(positions, tokens)
    for fold in range(FOLDS + 1 if tokens >= STRETCHES else 0):
        progress.advance("fitting the gate", fold, FOLDS + 1)
        gates.append(fit_gate(examples, np.flatnonzero(folds != fold), members, seed))
        nats += examples.at(np.flatnonzero(folds[:tokens] == fold)).nats(gates[-1]).sum()
    if gates and nats < alone.min():
        return gates
    # There was too little text to fit on.
    return [fixed_gate(examples, int(alone.argmin()))] * (FOLDS + 1)


def _examples(
    reader: Reader, ids: np.ndarray, boundary: int, progress: Progress
) -> tuple[Examples, np.ndarray]:
    """Of the running text, and then of passages read alone; and the position of each in `ids`."""
    found, tokens = [], len(ids) - 1
    readings = [(reader, np.arange(tokens)[None])]
    starts = np.flatnonzero(ids[: max(tokens - _PASSAGE, 0)] == boundary)
    calls = round(min(_PASSAGE_SHARE * tokens / _PASSAGE, len(starts)) / _ROWS + 0.49)
    chosen = starts[np.linspace(0, len(starts) - 1, 2 * calls * _ROWS).astype(int)]
    for at, some in enumerate(chosen.reshape(_ROWS, -1).T):
        readings += [(replace(reader, forgets=at % 2 == 1), some[:, None] + np.arange(_PASSAGE))]
    total = sum(positions.size for _, positions in readings)
    for one, positions in readings:
        for example in _read(one, ids, positions):
            found.append(example)
            progress.advance("weighing", len(found) * MixtureModel.tokens_per_call, total)
    columns = zip(*((*evidence, p, at) for (evidence, p), at in found), strict=True)
    *evidence, p, places = map(np.concatenate, columns)
    return Examples(Evidence(*evidence), p), places


def _read(
    reader: Reader, ids: np.ndarray, positions: np.ndarray
) -> Iterator[tuple[Examples, np.ndarray]]:
    rows, length = positions.shape
    window = MixtureModel.tokens_per_call // rows
    state = reader.initial_state(rows)
    for start in range(0, length, window):
        at = positions[:, start : start + window]
        opinions, state = reader.read(ids[at], state)
        yield Examples(opinions.evidence, offers(opinions, ids[at + 1])), at.ravel()


def _predictions(members: Sequence[Predictor], ids: np.ndarray) -> np.ndarray:
    """[N, V]: the members' geometric mean, in passages from all over a text."""
    starts = np.linspace(0, len(ids) - 1, _KEY_PASSAGES).astype(int).reshape(-1, _ROWS, 1)
    found = []
    for some in starts:
        tokens = np.asarray(ids[(some + np.arange(32)) % len(ids)], np.int32)
        each = (one.probabilities(tokens, one.initial_state(_ROWS))[0] for one in members)
        found.append(np.exp(sum(np.log(p + LEAST) for p in each) / len(members)))
    return np.concatenate(found).reshape(-1, found[0].shape[-1])
