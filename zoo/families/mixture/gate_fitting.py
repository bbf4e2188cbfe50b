"""Fitting a gate by AdamW, with its gradient written out, so that it needs no framework."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from zoo.families.mixture import arrays
from zoo.families.mixture.gate import Evidence, Gate
from zoo.mixing import mixture_weights

_UNITS = 32
_BATCH, _MOST_PASSES = 256, 16
_LEARNING_RATE = 0.015
_FLOOR = 1e-3  # kept for the members, which give every token some probability
_LEAST_SPREAD = 0.3  # standardising a feature that hardly varies would blow it up


class Examples(NamedTuple):
    evidence: Evidence
    p: np.ndarray  # [N, parts + candidates]: what each gives the token that came

    def at(self, rows: np.ndarray | slice) -> "Examples":
        return Examples(Evidence(*(array[rows] for array in self.evidence)), self.p[rows])

    def nats(self, gate: Gate) -> np.ndarray:
        return -np.log(np.vecdot(gate.weights(arrays, self.evidence), self.p) + 1e-37)


def useful_steps(examples: int) -> int:
    """More would only learn so many examples by heart."""
    return _MOST_PASSES * examples // _BATCH


def fit_gate(
    examples: Examples,
    rows: np.ndarray,
    members: int,
    seed: int,
    steps: int,
    after_step: Callable[[], object],
) -> Gate:
    """To the examples in `rows` alone. The first so many parts are `members`."""
    random = np.random.default_rng(seed)
    sample = examples.at(random.permutation(rows)[:4096])
    scales = _Scales.of(sample.evidence)
    gate = _first_gate(sample, members, random)
    learnt = gate[:-1]
    first, second = ([np.zeros_like(weight) for weight in learnt] for _ in range(2))
    decay = min(12_000 / len(rows), 3)  # few examples are soon learnt by heart
    for step in range(1, steps + 1):
        batch = examples.at(random.choice(rows, _BATCH))
        slopes = gradient(gate, Examples(scales.standardised(batch.evidence), batch.p))
        rate = _LEARNING_RATE * min(step / 20, 1 - (step - 1) / steps)
        for weight, slope, mean, square in zip(learnt, slopes, first, second, strict=True):
            mean += 0.1 * (slope - mean)
            square += 0.01 * (slope**2 - square)
            weight *= 1 - rate * decay * (weight.ndim > 1)
            size = np.sqrt(square / (1 - 0.99**step)) + 1e-8
            weight -= rate / (1 - 0.9**step) * mean / size
        after_step()
    return scales.folded_into(gate)


def gradient(gate: Gate, examples: Examples) -> list[np.ndarray]:
    """Of the mean loss, for each of the gate's arrays but its floor."""
    (context, candidates, _), p = examples
    hidden, own, weights = gate.layers(arrays, examples.evidence)
    gated = weights * (1 - gate.floor.sum())
    expected = np.vecdot(weights, p)[:, None]
    scores = gated * (expected - p) / (len(p) * (np.vecdot(gated + gate.floor, p)[:, None] + 1e-30))
    wholes, copies = np.split(scores, [gate.parts.shape[1]], 1)
    flat, own, each = (x.reshape(copies.size, -1) for x in (candidates, own, copies))
    to_own = (own > 0) * gate.candidate_out.T
    to_own *= each
    to_shared = np.concatenate(
        [
            (wholes @ gate.parts.T) * (hidden > 0),
            to_own.reshape(*copies.shape, -1).sum(1),
            wholes,
            copies.sum(1, keepdims=True),
        ],
        1,
    )
    of_context = [context.T @ to_shared, to_shared.sum(0), hidden.T @ wholes]
    return [*of_context, flat.T @ to_own, own.T @ each, flat.T @ each]


def fixed_gate(examples: Examples, part: int) -> Gate:
    """One that gives all the weight to one part."""
    like = _first_gate(examples, 1, np.random.default_rng(0))
    return like._replace(floor=np.eye(len(like.floor), dtype=np.float32)[part])


def _first_gate(sample: Examples, members: int, random: np.random.Generator) -> Gate:
    """It starts as the best fixed weights, whatever the context."""
    (context, candidates, is_open), p = sample
    count, features = candidates.shape[1:]
    parts = p.shape[1] - count
    copied = p[:, parts:].sum(1) / np.maximum(is_open[:, parts:].sum(1), 1)
    shares = mixture_weights(-np.log(np.column_stack([p[:, :parts], copied]).T + 1e-30))
    shares[-1] /= count

    def drawn(inputs: int, outputs: int) -> np.ndarray:
        return random.normal(0, inputs**-0.5, (inputs, outputs))

    gate = Gate(
        context=np.pad(drawn(context.shape[1], 2 * _UNITS), [(0, 0), (0, parts + 1)]),
        context_bias=np.concatenate([np.zeros(2 * _UNITS), np.log(shares + 1e-3)]),
        parts=np.zeros((_UNITS, parts)),
        candidate=drawn(features, _UNITS),
        candidate_out=np.zeros((_UNITS, 1)),
        candidate_skip=np.zeros((features, 1)),
        floor=(np.arange(p.shape[1]) < members) * _FLOOR / members,
    )
    return Gate(*(array.astype(np.float32) for array in gate))


class _Scales(NamedTuple):
    """Each feature's mean, and 1 over its spread."""

    context: tuple[np.ndarray, np.ndarray]
    candidate: tuple[np.ndarray, np.ndarray]

    @classmethod
    def of(cls, evidence: Evidence) -> "_Scales":
        context, candidates, is_open = evidence
        real = candidates[is_open[:, -candidates.shape[1] :] > 0]
        rows = context, real if len(real) else candidates[0]
        return cls(*((x.mean(0), 1 / np.maximum(x.std(0), _LEAST_SPREAD)) for x in rows))

    def standardised(self, evidence: Evidence) -> Evidence:
        context, candidates = (
            (x - mean) * by for x, (mean, by) in zip(evidence, self, strict=False)
        )
        return Evidence(context, candidates, evidence.is_open)

    def folded_into(self, gate: Gate) -> Gate:
        """The gate that does the same on features as they come."""
        (context_mean, context_by), (mean, by) = self
        context = gate.context * context_by[:, None]
        candidate, skip = (x * by[:, None] for x in (gate.candidate, gate.candidate_skip))
        bias = gate.context_bias - context_mean @ context
        bias[_UNITS : 2 * _UNITS] -= mean @ candidate
        bias[-1:] -= mean @ skip
        changes = {"context_bias": bias, "candidate": candidate, "candidate_skip": skip}
        return gate._replace(context=context, **changes)
