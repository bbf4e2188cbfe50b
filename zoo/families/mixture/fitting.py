"""Fitting a mixture: counts and an index of the training text, and a gate on validation text.

Under a deadline, the gate is fitted on fewer tokens and with fewer steps. Both are chosen from the
pace of the work so far, and leave the time that scoring the held-out text will take.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from data_prep.progress import Progress
from data_prep.tokens import Prepared
from zoo.contract import Predictor
from zoo.families.mixture import matches, neural_cache
from zoo.families.mixture.context_mixing.fitting import fit_mixer
from zoo.families.mixture.features import GATE
from zoo.families.mixture.gate import Evidence, Gate
from zoo.families.mixture.gate_fitting import LEAST_P, Examples, fit_gate, fixed_gate, useful_steps
from zoo.families.mixture.model import (
    FOLDS,
    STRETCHES,
    MixtureModel,
    fold_of,
    opening_digest,
    target_probabilities,
)
from zoo.families.mixture.reader import Reader
from zoo.families.mixture.settings import Mixture
from zoo.families.ngram.settings import NGram
from zoo.machine import timing
from zoo.machine.threads import one_blas_thread
from zoo.machine.timing import Deadline
from zoo.settings.model import under

WEIGHING, FITTING = "weighing", "fitting the gate"  # tasks, in tokens and in steps
FEWEST_GATE_TOKENS, FEWEST_GATE_STEPS = 4096, 60  # however short the time
_MOST_TOKENS_FOR_5_GRAMS = 5_000_000  # counting them takes about 200 bytes a token
_ROWS = 8  # passages that are read side by side
_PASSAGE = 64  # tokens that are read from a cold start, as a prompt or a line scored alone is
_PASSAGE_SHARE = 0.08  # of the examples; and as many again with the recent text forgotten
_KEY_PASSAGES = 64
EXAMPLES_A_TOKEN = 1 + 2 * _PASSAGE_SHARE
_SHARE_FOR_READING = 0.75  # of the time that scoring leaves; the rest is for the gates' steps
_SECONDS_FOR_A_PACE = 2  # the latest, since the load may change
_SCORING_SLOWNESS = 1.25  # it has more recent text to search, and may share its core
_TIMED_STEPS = 10
_FLOOR = 1e-3  # of the weight is kept for the members, which give every token some probability

PlacedExamples = tuple[Examples, np.ndarray]  # with each one's position in the validation text


def fit_mixture(
    settings: Mixture,
    prepared: Prepared,
    members: Sequence[Predictor],
    seed: int,
    arrays: dict[str, np.ndarray],
    deadline: Deadline,
    progress: Progress,
) -> dict[str, object]:
    """Add to `arrays` whatever they lack. Returns the settings that the deadline lowered."""
    if "fitted_tokens" in arrays:
        return {}
    add_text_arrays(settings, prepared, seed, arrays, progress)
    arrays["gate_features"] = np.array(GATE.names())
    train, boundary = prepared.streams["train"].ids, prepared.boundary_id
    valid = np.asarray(prepared.streams["valid"].ids[: settings.gate_tokens + 1], np.int32)
    # The cost of scoring the held-out text, in tokens at the pace of weighing.
    held_out = round(_SCORING_SLOWNESS * held_out_tokens(prepared))
    with one_blas_thread():
        if members and settings.recent:
            counts = np.bincount(train, minlength=prepared.tokenizer.vocab_size)
            arrays |= neural_cache.key_map(_predictions(members, train), counts)
        reader = MixtureModel.from_arrays(settings, arrays, members, boundary).reader
        found, seconds_a_token = _running_text(reader, valid, held_out, deadline, progress)
        tokens = sum(len(positions) for _, positions in found)
        found += _passages(reader, valid[: tokens + 1], boundary, progress)
        examples, positions = _joined(found)
        spare = deadline.seconds_left() - held_out * seconds_a_token
        member_count = len(members) + 1  # Kneser-Ney is a member too
        steps = _steps_within(spare, settings.gate_steps, examples, member_count)
        gates = _gates(examples, positions, tokens, member_count, seed, steps, progress)
    arrays |= {f"gate/{key}": np.stack([getattr(g, key) for g in gates]) for key in Gate._fields}
    arrays["fitted_tokens"] = np.array(tokens)
    arrays["fitted_opening"] = opening_digest(valid[: tokens + 1])
    lowered: dict[str, object] = {}
    if tokens < len(valid) - 1:
        lowered["gate_tokens"] = tokens
    if steps < min(settings.gate_steps, useful_steps(len(positions))):
        lowered["gate_steps"] = steps
    return lowered


def held_out_tokens(prepared: Prepared) -> int:
    return sum(stream.tokens for split, stream in prepared.streams.items() if split != "train")


def order_for(settings: Mixture, training_tokens: int) -> int:
    """The order of the mixture's Kneser-Ney model."""
    if settings.order:
        return settings.order
    return 5 if training_tokens < _MOST_TOKENS_FOR_5_GRAMS else 3


def as_counts(kneser_ney: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A Kneser-Ney model's arrays, under the names that they have in a mixture."""
    return {f"counts/{key}": array for key, array in kneser_ney.items()}


def add_text_arrays(
    settings: Mixture,
    prepared: Prepared,
    seed: int,
    arrays: dict[str, np.ndarray],
    progress: Progress,
) -> None:
    """Add the arrays that follow from the training text alone, unless they are there."""
    train, size = prepared.streams["train"].ids, prepared.tokenizer.vocab_size
    if not under("counts/", arrays):
        counted, _, _ = NGram(order=order_for(settings, len(train) - 1)).count(prepared, progress)
        arrays |= as_counts(counted)
    if "frequencies" not in arrays:
        arrays |= matches.index_of(train, size, progress)
        counts = np.bincount(train, minlength=size)
        arrays["frequencies"] = np.log(counts / len(train) + 1e-6).astype(np.float32)
    if settings.context_steps and "mixer/index" not in arrays:
        spellings = prepared.tokenizer.spellings
        with one_blas_thread():
            arrays |= fit_mixer(arrays, spellings, settings.context_steps, seed, progress)


def parameters_by_part(arrays: Mapping[str, np.ndarray]) -> dict[str, int]:
    sizes = {f"{n}-grams": len(keys) for n, keys in under("counts/keys_", arrays).items()}
    gate = sum(folds[-1].size for folds in under("gate/", arrays).values())
    sizes |= {"text": len(arrays["text_places"]), "gate": gate}
    mixer = sum(weights.size for weights in under("mixer/gate/", arrays).values())
    if mixer:
        sizes["context mixing"] = mixer
    return sizes


def _running_text(
    reader: Reader, ids: np.ndarray, held_out: int, deadline: Deadline, progress: Progress
) -> tuple[list[PlacedExamples], float]:
    """Read `ids` from its start, for as long as there is time.

    Returns the examples, and the seconds that a token took.
    """
    found = []
    tokens = 0
    most = len(ids) - 1
    laps = [(timing.now(), tokens)]  # a time, and the tokens that had been read by then
    progress.advance(WEIGHING, 0, most)
    for examples, positions in _read(reader, ids, np.arange(most)[None]):
        found.append((examples, positions))
        now = timing.now()
        tokens = tokens + len(positions)
        # The pace is that of the latest laps, and not of the first, which may compile a member.
        while len(laps) > 1 and (laps[0][1] == 0 or now - laps[1][0] >= _SECONDS_FOR_A_PACE):
            del laps[0]
        then, tokens_then = laps[0]
        seconds_a_token = max(now - then, 1e-9) / (tokens - tokens_then)
        laps.append((now, tokens))
        spare = deadline.seconds_left() / seconds_a_token - held_out  # in tokens
        examples_in_all = _SHARE_FOR_READING * (tokens + spare)
        affordable = (examples_in_all - 2 * _ROWS * _PASSAGE) / EXAMPLES_A_TOKEN
        planned = int(min(max(affordable, FEWEST_GATE_TOKENS, tokens), most))
        progress.advance(WEIGHING, tokens, planned)
        if tokens == planned:
            break
    return found, seconds_a_token


def _passages(
    reader: Reader, ids: np.ndarray, boundary: int, progress: Progress
) -> list[PlacedExamples]:
    """Examples from passages of `ids` that are read alone."""
    tokens = len(ids) - 1
    starts = np.flatnonzero(ids[: max(tokens - _PASSAGE, 0)] == boundary)
    # An even number, since every second call forgets the recent text.
    calls = 2 * round(min(_PASSAGE_SHARE * tokens / _PASSAGE, len(starts)) / _ROWS + 0.49)
    chosen = starts[np.linspace(0, len(starts) - 1, calls * _ROWS).astype(int)]
    found: list[PlacedExamples] = []
    for call, some in enumerate(chosen.reshape(_ROWS, -1).T):
        progress.advance("weighing passages", call, calls)
        positions = some[:, None] + np.arange(_PASSAGE)
        found += _read(replace(reader, forgets=call % 2 == 1), ids, positions)
    return found


def _joined(found: list[PlacedExamples]) -> PlacedExamples:
    by_field = zip(*(examples.evidence for examples, _ in found), strict=True)
    evidence = Evidence(*map(np.concatenate, by_field))
    p = np.concatenate([examples.p for examples, _ in found])
    positions = np.concatenate([at for _, at in found])
    return Examples(evidence, p, importance=np.ones(len(p), np.float32)), positions


def _steps_within(seconds: float, most: int, examples: Examples, members: int) -> int:
    """How many steps each gate can take in the time, judging by a few that are timed."""
    if seconds == math.inf or most <= FEWEST_GATE_STEPS:
        return most
    times = [timing.now()]

    def after_step() -> None:
        times.append(timing.now())

    rows = np.arange(len(examples.p))
    fit_gate(examples.at, rows, _floor(members), 0, _TIMED_STEPS, after_step)
    setting_up = times[1] - times[0]
    a_step = (times[-1] - times[1]) / (_TIMED_STEPS - 1)
    affordable = (seconds / (FOLDS + 1) - setting_up) / max(a_step, 1e-9)
    return int(min(max(affordable, FEWEST_GATE_STEPS), most))


def _gates(
    examples: Examples,
    positions: np.ndarray,
    tokens: int,
    members: int,
    seed: int,
    most_steps: int,
    progress: Progress,
) -> list[Gate]:
    """Fit one gate without each fold, and a last one on all the examples.

    The first `tokens` examples are the running text. If the gates do no better on it than the best
    member alone, they all give that member the whole weight.
    """
    alone = -np.log(examples.p[:tokens, :members] + LEAST_P).sum(0)  # each member's nats
    fixed = [fixed_gate(examples, int(alone.argmin()))] * (FOLDS + 1)
    if tokens < STRETCHES:
        return fixed
    folds = fold_of(positions, tokens)
    rows = [np.flatnonzero(folds != fold) for fold in range(FOLDS + 1)]
    steps = [min(most_steps, useful_steps(len(own))) for own in rows]
    done = itertools.count(1)

    def after_step() -> None:
        progress.advance(FITTING, next(done), sum(steps))

    gates = []
    nats = 0.0
    floor = _floor(members)
    for fold in range(FOLDS + 1):
        gates.append(fit_gate(examples.at, rows[fold], floor, seed, steps[fold], after_step))
        nats += examples.at(np.flatnonzero(folds[:tokens] == fold)).nats(gates[-1]).sum()
    return gates if nats < alone.min() else fixed  # or there was too little text to fit on


def _floor(members: int) -> np.ndarray:
    """The least weight of each member."""
    return np.full(members, _FLOOR / members)


def _read(reader: Reader, ids: np.ndarray, positions: np.ndarray) -> Iterator[PlacedExamples]:
    """Read `ids` at `positions` [B, T] from a cold start, and yield each window's examples."""
    rows, length = positions.shape
    window = MixtureModel.tokens_per_call // rows
    state = reader.first_state.flat(reader.xp).repeat(rows, 0)
    for start in range(0, length, window):
        at = positions[:, start : start + window]
        predictions, state = reader.read_flat(ids[at], state)
        p = target_probabilities(predictions, ids[at + 1])
        yield Examples(predictions.evidence, p, np.ones(len(p), np.float32)), at.ravel()


def _predictions(members: Sequence[Predictor], ids: np.ndarray) -> np.ndarray:
    """[N, V]: the members' geometric mean, in passages from all over a text."""
    starts = np.linspace(0, len(ids) - 1, _KEY_PASSAGES).astype(int).reshape(-1, _ROWS, 1)
    found = []
    for some in starts:
        tokens = np.asarray(ids[(some + np.arange(32)) % len(ids)], np.int32)
        each = (one.probabilities(tokens, one.initial_state(_ROWS))[0] for one in members)
        found.append(np.exp(sum(np.log(p + LEAST_P) for p in each) / len(members)))
    return np.concatenate(found).reshape(-1, found[0].shape[-1])
